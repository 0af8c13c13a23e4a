"""A cursor for statements that run many times a second."""

from typing import Any, Self

import psycopg
from django.db.backends.utils import CursorWrapper


class _BinaryCursor(psycopg.Cursor[Any]):
    """Django's cursors bind values, and read times and JSON, in Python. This leaves all that to compiled code."""

    def execute(self, query: Any, params: Any = None, **_: Any) -> Self:
        return super().execute(query, params, prepare=True, binary=True)


def quick_cursor(database: Any) -> CursorWrapper:
    """PostgreSQL plans each of its statements once, for any values. `basics.plans` keeps those plans good ones."""
    if database.vendor != "postgresql":
        return database.cursor()
    # As `database.cursor()` does, but making Django's own cursor would take longer than most of these statements.
    database.close_if_health_check_failed()
    database.ensure_connection()
    with database.wrap_database_errors:
        cursor = _BinaryCursor(database.connection)
    return database._prepare_cursor(cursor)
