"""What reaches the database."""

from contextlib import contextmanager

from django.db import connection


@contextmanager
def statements():
    """Each one's SQL and values. Django's own record lacks the text of those whose values the server binds."""
    sent = []

    def note(execute, sql, params, many, context):
        sent.append((sql, params))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(note):
        yield sent
