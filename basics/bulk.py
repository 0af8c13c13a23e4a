"""Writing many rows in one statement.

`bulk_create` and `bulk_update` compile SQL for every value, which takes several times longer than the database
takes to store it. These send the values as JSON, and a column that is the same in every row only once.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from pydantic_core import to_json

Row = Mapping[str, Any]
Model = type[models.Model]

MOST_CHARACTERS = 32_000_000
"""In one statement. PostgreSQL refuses a `jsonb` over 256 MB, which can be six times the size of its text."""
SMALL_CHARACTERS = 1_000_000

_held_back: ContextVar[list[tuple[str, Sequence[Any]]] | None] = ContextVar("held_back", default=None)


@contextmanager
def together() -> Iterator[None]:
    """This module's small writes go to PostgreSQL in one round trip, at the end. So none may depend on another."""
    database, statements = connections["default"], list[tuple[str, Sequence[Any]]]()
    token = _held_back.set(statements if database.vendor == "postgresql" else None)
    try:
        yield
    finally:
        _held_back.reset(token)
    if statements:
        _execute(database, "; ".join(sql for sql, _ in statements), [each for _, some in statements for each in some])


def insert(model: Model, rows: Sequence[Row]) -> None:
    """Rows are keyed by column, and all name the same columns. The others get the database's default."""
    if rows:
        _insert(model, tuple(rows[0]), rows)


def create(instances: Sequence[models.Model], *, skip_existing: bool = False) -> None:
    """Insert model instances that already have their primary key."""
    if instances:
        model, rows = type(instances[0]), [vars(each) for each in instances]
        _insert(model, tuple(_fields(model)), rows, "ON CONFLICT DO NOTHING" if skip_existing else "")


def add(model: Model, keys: Sequence[str], rows: Sequence[Row]) -> None:
    """Add each row's numbers to the stored row with the same `keys`, which is created if there is none."""
    if rows:
        table, columns = model._meta.db_table, tuple(rows[0])
        sums = ", ".join(f'"{each}" = {table}."{each}" + excluded."{each}"' for each in columns if each not in keys)
        _insert(model, columns, rows, f"ON CONFLICT ({_names(keys)}) DO UPDATE SET {sums}")


def increase(model: Model, row_id: Any, amounts: Mapping[str, int]) -> None:
    """Add to the numbers of one row."""
    if amounts:
        database = connections["default"]
        sums = ", ".join(f'"{column}" = "{column}" + %s' for column in amounts)
        params = [*amounts.values(), _fields(model)["id"].get_db_prep_save(row_id, database)]
        _execute(database, f"UPDATE {model._meta.db_table} SET {sums} WHERE id = %s", params)


def update(instances: Sequence[models.Model], columns: Sequence[str]) -> None:
    if not instances:
        return
    model, database = type(instances[0]), connections["default"]
    table = model._meta.db_table
    for rows, sent in _in_parts(database, model, (*columns, "id"), [vars(each) for each in instances]):
        changes = ", ".join(f'"{column}" = {value}' for column, value in zip(columns, sent.values, strict=False))
        sql, params = f"UPDATE {table} SET {changes} {sent.source} WHERE {table}.id = {sent.values[-1]}", sent.params
        if sent.source and database.vendor == "postgresql":
            # The list of ids keeps the planner on the index while the table's statistics are stale.
            sql += f" AND {table}.id = ANY(%s)"
            params.append("{" + to_json([row["id"] for row in rows]).decode()[1:-1] + "}")
        _execute(database, sql, params)


def _insert(model: Model, columns: tuple[str, ...], rows: Sequence[Row], on_conflict: str = "") -> None:
    database, table = connections["default"], model._meta.db_table
    for _, sent in _in_parts(database, model, columns, rows):
        # Without a WHERE, SQLite takes the ON of a conflict clause for a join's.
        selected = f"SELECT {', '.join(sent.values)} {sent.source} WHERE true"
        _execute(database, f"INSERT INTO {table} ({_names(columns)}) {selected} {on_conflict}", sent.params)


def _execute(database: BaseDatabaseWrapper, sql: str, params: Sequence[Any]) -> None:
    if (held_back := _held_back.get()) is not None and _size(params) <= SMALL_CHARACTERS:
        held_back.append((sql, params))
        return
    with database.cursor() as cursor:
        cursor.execute(sql, params)


def _size(params: Sequence[Any]) -> int:
    return sum(len(each) for each in params if isinstance(each, str))


class _Sent(NamedTuple):
    values: list[str]
    """The SQL that gives each column's value."""
    source: str
    """The FROM clause that those read, if there are several rows."""
    params: list[Any]


def _in_parts(
    database: BaseDatabaseWrapper, model: Model, columns: Sequence[str], rows: Sequence[Row]
) -> Iterator[tuple[Sequence[Row], _Sent]]:
    """One part, unless the rows are huge. The database's refusal of those would look like an outage, and be retried."""
    sent = _send(database, model, columns, rows)
    size = _size(sent.params)
    if size <= MOST_CHARACTERS or len(rows) == 1:
        yield rows, sent
        return
    at_once = max(len(rows) * MOST_CHARACTERS // size, 1)
    for start in range(0, len(rows), at_once):
        yield from _in_parts(database, model, columns, rows[start : start + at_once])


def _send(database: BaseDatabaseWrapper, model: Model, columns: Sequence[str], rows: Sequence[Row]) -> _Sent:
    fields, on_postgres = _fields(model), database.vendor == "postgresql"
    values, params = [], []
    varying: list[tuple[Any, Sequence[Any]]] = []
    for column, cells in zip(columns, zip(*map(itemgetter(*columns), rows), strict=True), strict=True):
        field = fields[column]
        # Something must vary, or there would be one row where several were given.
        is_last_chance = column == columns[-1] and not varying
        if len(cells) == 1 or (_is_uniform(field, cells) and not is_last_chance):
            values.append("%s")
            params.append(field.get_db_prep_save(cells[0], database))
        else:
            values.append((_cell_on_postgres if on_postgres else _cell_on_sqlite)(field, len(varying)))
            varying.append((field, cells))
    if not varying:
        return _Sent(values, "", params)
    if on_postgres:
        arrays = ", ".join(_array_on_postgres(field) for field, _ in varying)
        source = f"FROM ROWS FROM ({arrays}) AS sent({', '.join(f'c{n}' for n in range(len(varying)))})"
        return _Sent(values, source, params + [to_json(cells).decode() for _, cells in varying])
    stored = [_as_on_sqlite(database, field, cells) for field, cells in varying]
    return _Sent(values, "FROM json_each(%s) AS sent", [*params, to_json(list(zip(*stored, strict=True))).decode()])


def _is_uniform(field: Any, cells: Sequence[Any]) -> bool:
    first = cells[0]
    # To Python, {"paid": 1} equals {"paid": true}.
    if isinstance(field, models.JSONField) and first not in (None, [], {}):
        return False
    return bool(first == cells[-1] and cells.count(first) == len(cells))


def _array_on_postgres(field: Any) -> str:
    return "jsonb_array_elements(%s)" if isinstance(field, models.JSONField) else "json_array_elements_text(%s)"


@cache
def _cell_on_postgres(field: Any, position: int) -> str:
    if isinstance(field, models.JSONField):
        return f"NULLIF(sent.c{position}, 'null')"
    # A cast to varchar would cut long text short, where the column refuses it.
    kind = "text" if isinstance(field, models.CharField) else field.cast_db_type(connections["default"])
    return f"sent.c{position}::{kind}"


def _cell_on_sqlite(field: Any, position: int) -> str:
    return f"json_extract(sent.value, '$[{position}]')"


def _as_on_sqlite(database: BaseDatabaseWrapper, field: Any, cells: Sequence[Any]) -> Sequence[Any]:
    if isinstance(field, models.CharField | models.TextField | models.IntegerField):
        return cells
    adapt: Callable[[Any], Any] = json.dumps if isinstance(field, models.JSONField) else _preparer(database, field)
    return [None if cell is None else adapt(cell) for cell in cells]


def _preparer(database: BaseDatabaseWrapper, field: Any) -> Callable[[Any], Any]:
    if isinstance(field.target_field if field.is_relation else field, models.UUIDField):
        return attrgetter("hex")
    return cache(lambda value: field.get_db_prep_save(value, database))


@cache
def _fields(model: Model) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields}


def _names(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)
