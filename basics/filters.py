"""Conditions on a record, as `skipWhen`, an event's `filter` and a rule's `when` write them."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, Self
from unicodedata import normalize

from pydantic import Field, model_validator

from basics import paths
from basics.documents import Document

Operator = Literal[
    "EQUALS",
    "NOT_EQUALS",
    "CONTAINS",
    "NOT_CONTAINS",
    "STARTS_WITH",
    "ENDS_WITH",
    "IN",
    "GREATER_THAN",
    "LESS_THAN",
    "EXISTS",
    "IS_EMPTY",
]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_DAY = len("2026-01-31")
_YES_OR_NO = {"yes": True, "no": False}


class NotComparable(ValueError):
    """The record's value is missing, or not of a kind that the condition can compare."""


class Condition(Document):
    path: str = Field(min_length=1, max_length=200)
    operator: Operator
    value: Any = None

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        if self.operator in ("EXISTS", "IS_EMPTY"):
            return self
        if self.value is None:
            raise ValueError(f"{self.operator} needs a value.")
        if self.operator == "IN" and not isinstance(self.value, list):
            raise ValueError("IN needs a list of values.")
        if self.operator in ("GREATER_THAN", "LESS_THAN") and _number(self.value) is None and not _date(self.value):
            raise ValueError(f"{self.operator} needs a number, or a date such as 2026-01-31.")
        return self

    def holds(self, record: Any, *, strict: bool = False) -> bool:
        """With `strict`, a value that cannot be compared raises `NotComparable` instead of simply not matching."""
        found = paths.read(record, self.path)
        if self.operator == "EXISTS":
            return found is not None
        if self.operator == "IS_EMPTY":
            return paths.is_blank(found)
        try:
            return self._compare(found)
        except NotComparable:
            if strict:
                raise
            return self.operator.startswith("NOT_")

    def _compare(self, found: Any) -> bool:
        if found is None:
            raise NotComparable(f"{self.path} is missing")
        match self.operator:
            case "EQUALS" | "NOT_EQUALS":
                self._require_same_kind(found)
                return _equal(found, self.value) == (self.operator == "EQUALS")
            case "IN":
                if self.value and not any(_is_of_its_kind(found, option) for option in self.value):
                    raise NotComparable(f"{self.path} is not of the same kind as any value in the list")
                return any(_equal(found, option) for option in self.value)
            case "CONTAINS" | "NOT_CONTAINS":
                return _contains(found, self.value) == (self.operator == "CONTAINS")
            case "STARTS_WITH":
                return _text(found).startswith(_text(self.value))
            case "ENDS_WITH":
                return _text(found).endswith(_text(self.value))
        day = _date(self.value)
        read = _number if not day else _instant if len(day) > _DAY and _instant(day) else _date
        left: Any = read(found)
        if left is None or (read is _date and not _instant(left[:_DAY])):
            raise NotComparable(f"{self.path} is not a {'number' if read is _number else 'date'}")
        right = read(self.value)
        return bool(left > right if self.operator == "GREATER_THAN" else left < right)

    def _require_same_kind(self, found: Any) -> None:
        if not _is_of_its_kind(found, self.value):
            what = "neither true nor false" if isinstance(self.value, bool) else "not a number"
            raise NotComparable(f"{self.path} is {what}")


class Filter(Document):
    match: Literal["ALL", "ANY"] = "ALL"
    conditions: tuple[Condition, ...] = Field(default=(), max_length=100)

    def matches(self, record: Any, *, strict: bool = False) -> bool:
        """A filter with no conditions matches nothing, so an unfinished one skips no record."""
        combine = all if self.match == "ALL" else any
        return bool(self.conditions) and combine(each.holds(record, strict=strict) for each in self.conditions)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # Nobody can see that an accent is a character of its own, or that a space is a no-break one.
    return normalize("NFC", text).replace("\xa0", " ").strip().casefold()


def _number(value: Any) -> Decimal | None:
    """Table cells are text, so `"12.50"` counts. `"1,234"` does not: it could mean two things."""
    text = _text(value)
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def _date(value: Any) -> str | None:
    return value.strip() if isinstance(value, str) and _ISO_DATE.fullmatch(value.strip()) else None


def _instant(value: Any) -> datetime | None:
    """A date is its midnight, and a time without a zone counts as UTC."""
    try:
        moment = datetime.fromisoformat(_date(value) or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _is_of_its_kind(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, bool):
        return _text(found) in ("true", "false")
    return not isinstance(wanted, int | float) or _number(found) is not None


def _equal(found: Any, wanted: Any) -> bool:
    # A person is asked for yes or no, so that is what a rule on the answer says.
    if isinstance(found, bool) and _text(wanted) in _YES_OR_NO:
        return found is _YES_OR_NO[_text(wanted)]
    # Two texts compare as text, so that the code 007 is not the code 7.
    if not (isinstance(found, str) and isinstance(wanted, str)) and _number(wanted) is not None:
        return _number(found) == _number(wanted)
    return _text(found) == _text(wanted)


def _contains(found: Any, wanted: Any) -> bool:
    if isinstance(found, list):
        return any(_equal(member, wanted) for member in found)
    return _text(wanted) in _text(found)
