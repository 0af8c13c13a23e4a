"""Finding a table's header among the titles and empty rows at its top."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from unicodedata import normalize

from basics.paths import column_name
from basics.values import shorten
from integrations import keys
from integrations.base import Record
from integrations.errors import NotApplied, ServiceError

TOP_ROWS = 100
"""How many rows are looked through for the header."""


class Row(NamedTuple):
    position: str
    cells: Sequence[str]


Entry = tuple[str, Any] | Record
"""A position with the values found there, or a record that cannot be read."""


@dataclass(frozen=True)
class Header:
    index: int
    row: Row
    fit: int
    """How well the rows bear it out. Of several ways to read one file, the best fit wins."""


def name_of(heading: str) -> str:
    """A heading of signs alone, such as `#`, keeps them."""
    return column_name(normalize("NFC", heading)) or heading.strip().replace(".", "")


def by_name(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row that is to be added, with each heading in its one spelling."""
    named = {name_of(heading): value for heading, value in row.items()}
    if len(named) < len(row) or "" in named:
        raise NotApplied("Each of the row's values needs a column name of its own.")
    return named


def find(top: Sequence[Row], wanted: Sequence[str]) -> Header | None:
    """The widest row that has every wanted column. With none wanted, the first row as wide as the table."""
    if not wanted:
        return _by_shape(top)
    names = set(map(name_of, wanted))
    found = [Header(i, row, _filled(row)) for i, row in enumerate(top) if names <= set(map(name_of, row.cells))]
    unshadowed = (later for n, later in enumerate(found) if not any(_heads(each, later) for each in found[:n]))
    return max(unshadowed, key=lambda header: header.fit, default=None)


def _heads(earlier: Header, later: Header) -> bool:
    """A row of data can hold a heading's word too, and is the wider one where the header has a gap."""
    return earlier.fit > max(later.fit / 2, 1) and any(cell.strip()[:1].isdigit() for cell in later.row.cells)


def _by_shape(top: Sequence[Row]) -> Header | None:
    widths = Counter(len(row.cells) for row in top if _filled(row))
    if not widths:
        return None
    # A title can be padded with empty cells, and a title with a comma in it is not a table.
    usual = max(widths, key=lambda width: (widths[width], width))
    widest = max(map(_extent, (row for row in top if len(row.cells) == usual)))
    for index, row in enumerate(top):
        if _filled(row) < min(2, widest):
            continue
        if _extent(row) >= widest:
            return Header(index, row, widths[usual] if widest > 1 else 0)
        if index + 1 < len(top) and _filled(top[index + 1]):
            return None  # It could be a title, or a header that lacks its last heading.
    return None


def not_found(tops: Iterable[Sequence[Row]], wanted: Sequence[str]) -> ServiceError:
    if not wanted:
        return ServiceError(
            "It is not clear which of the first lines is the header. "
            "Give every column a heading, or name one of them in labelColumn."
        )
    widest = max((row for top in tops for row in top), key=_filled)
    headings = shorten(", ".join(cell.strip() for cell in widest.cells if cell.strip()), 300)
    missing = [each for each in wanted if name_of(each) not in set(map(name_of, widest.cells))]
    return ServiceError(
        f"No header has the column {' or '.join(map(repr, missing))}: {widest.position} has {headings}. "
        "Correct idColumn or labelColumn, or put a header above the rows."
    )


def entries(header: Row, rows: Iterable[Row | Record]) -> Iterator[Entry]:
    """Each row below the header, by column name. Empty rows and repeats of the header are passed over."""
    names = _names(header)
    width = len(names)
    unheaded = [name for name, heading in zip(names, header.cells, strict=True) if not name_of(heading)]
    for row in rows:
        if isinstance(row, Record):
            yield row
            continue
        position, cells = row
        if not "".join(cells).strip() or cells == header.cells:
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            why = (
                f"{position.capitalize()} has {_extent(row)} cells, but the header has {width}. "
                "Put quotes around a cell that holds the separator, or add the missing heading."
            )
            yield keys.unreadable(" | ".join(cells), position, why)
            continue
        values = dict(zip(names, cells if len(cells) >= width else [*cells, *[""] * width], strict=False))
        for name in unheaded:
            if not values[name].strip():
                del values[name]
        yield position, values


def is_empty(top: Sequence[Row]) -> bool:
    return not any(map(_filled, top))


def _names(header: Row) -> list[str]:
    names = [name_of(heading) or f"column_{number}" for number, heading in enumerate(header.cells, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            twins = " and ".join(repr(cell) for cell, each in zip(header.cells, names, strict=True) if each == name)
            raise ServiceError(
                f"The headings {shorten(twins, 200)} in {header.position} name the same column. Rename one."
            )
    return names


def _filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell.strip())


def _extent(row: Row) -> int:
    return max((number for number, cell in enumerate(row.cells, 1) if cell.strip()), default=0)
