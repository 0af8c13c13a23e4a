"""Queries that are compiled once, for code that runs many times a second.

Building and compiling a queryset takes several times longer than the database takes to answer it.

    _DUE = Prepared(Ledger.objects.filter(due_at__lte=Given("now")).values_list("id", flat=True))
    _DUE.all(now=timezone.now())
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar
from uuid import UUID

import psycopg
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, F, Field, JSONField, Lookup, QuerySet
from django.db.models.query import FlatValuesListIterable, ModelIterable
from pydantic_core import to_json

T = TypeVar("T")


class Given(Expression):
    """Stands for a value that each call gives by this name. It cannot be None."""

    def __init__(self, name: str) -> None:
        super().__init__(output_field=Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class Among(Lookup):
    """`column__in`, for a collection of ids or texts that each call gives by this name."""

    def __init__(self, column: str, name: str) -> None:
        super().__init__(F(column), Given(name))

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        column, params = self.process_lhs(compiler, connection)
        test = "= ANY(%s)" if connection.vendor == "postgresql" else "IN (SELECT value FROM json_each(%s))"
        return f"{column} {test}", (*params, self.rhs)


class _Compiled(NamedTuple):
    sql: str
    params: Sequence[Any]
    converters: list[tuple[int, Any, Any]]
    names: list[str]
    """Of the model's attributes, if the rows are models."""


class Prepared(Generic[T]):
    """Takes a queryset of models, without related ones, or of `values_list` rows.

    With `plan_once`, PostgreSQL keeps its plan too. That is for tables that grow slowly: a plan made for a few rows
    stands until the table is next analysed.
    """

    def __init__(self, queryset: QuerySet[Any, T], *, plan_once: bool = False) -> None:
        self._queryset, self._plan_once = queryset, plan_once

    def all(self, **given: Any) -> list[T]:
        return self._fetch("", given)

    def first(self, most: int, /, **given: Any) -> list[T]:
        return self._fetch(f" LIMIT {most:d}", given)

    def _fetch(self, limit: str, given: dict[str, Any]) -> list[Any]:
        database, (sql, params, converters, names) = connections["default"], self._compiled
        bound = [_adapt(database, given[each.name]) if isinstance(each, Given) else each for each in params]
        with _cursor(database, plan_once=self._plan_once) as cursor:
            cursor.execute(sql + limit, bound)
            rows = cursor.fetchall()
        if converters and rows:
            columns: list[Any] = list(zip(*rows, strict=True))
            for position, convert, column in converters:
                columns[position] = [convert(cell, column, database) for cell in columns[position]]
            rows = list(zip(*columns, strict=True))
        if names:
            return [self._queryset.model.from_db("default", names, row) for row in rows]
        return [row[0] for row in rows] if self._queryset._iterable_class is FlatValuesListIterable else rows

    @cached_property
    def _compiled(self) -> _Compiled:
        compiler: Any = self._queryset.query.clone().get_compiler("default")
        sql, params = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        converters = [
            (position, convert, column)
            for position, (converts, column) in compiler.get_converters(columns).items()
            for convert in converts
            if not (compiler.connection.vendor == "postgresql" and isinstance(column.output_field, JSONField))
        ]
        of_models = self._queryset._iterable_class is ModelIterable
        return _Compiled(sql, params, converters, [column.target.attname for column in columns] if of_models else [])


class _BinaryCursor(psycopg.Cursor[Any]):
    """Django's cursors bind values, and read times and JSON, in Python. This leaves all that to compiled code."""

    plan_once = False

    def execute(self, query: Any, params: Any = None, **_: Any) -> Self:
        return super().execute(query, params, prepare=self.plan_once, binary=True)


def _cursor(database: BaseDatabaseWrapper, *, plan_once: bool) -> CursorWrapper:
    wrapper: CursorWrapper = database.cursor()
    if database.vendor == "postgresql":
        wrapper.cursor = _BinaryCursor(database.connection)
        wrapper.cursor.plan_once = plan_once
    return wrapper


def _adapt(database: BaseDatabaseWrapper, value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    if isinstance(value, datetime):
        return database.ops.adapt_datetimefield_value(value)
    if isinstance(value, Collection) and not isinstance(value, str):
        members = [each.hex if isinstance(each, UUID) else each for each in value]
        return members if database.vendor == "postgresql" else to_json(members).decode()
    return value
