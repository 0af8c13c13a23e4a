from typing import TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet
from uuid_utils.compat import uuid7

from basics.errors import Missing

M = TypeVar("M", bound=Model)

NO_ID = UUID(int=0)
"""Matches no row, for a look-up whose id may be absent."""


def new_id() -> UUID:
    """Time-ordered, so indexes grow at one end. Commits can land out of order: never use one as a watermark."""
    return uuid7()


def as_uuid(text: object) -> UUID | None:
    try:
        return UUID(str(text))
    except ValueError:
        return None


def find_by_id(rows: QuerySet[M], wanted: object, *, otherwise: str) -> M:
    """`wanted` comes from outside, so what is no id at all is `Missing` too."""
    found = rows.filter(pk=as_uuid(wanted) or NO_ID).first()
    if found is None:
        raise Missing(otherwise)
    return found
