"""The source `file_rows`: each row of a table file is a record, known by its id and never by its position."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import PurePath
from typing import IO, Any

from basics import paths
from basics.errors import Invalid
from integrations import keys
from integrations.base import MAX_TABLE_BYTES, PAGE_SIZE, Link, Listing, Page, Record, Source, SourceField
from integrations.errors import ServiceError
from integrations.files import places, text, workbook
from integrations.files.headings import Entry, name_of

WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLE_FIELDS = (
    SourceField(
        name="idColumn",
        label="Id column",
        required=True,
        placeholder="number",
        help_text="What tells one row from another. Separate several with commas, or give * for the whole row.",
    ),
    SourceField(name="labelColumn", label="Label column", help_text="Shown beside the id in lists."),
    SourceField(name="sheet", label="Sheet", help_text="Needed when several sheets have the id column."),
)
_TOTALS = ("total", "totals", "grand_total", "sum")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


class FileRows(Source):
    id = "file_rows"
    display_name = "Rows of a file"
    description = "Each row of a CSV, TSV, Excel or JSON Lines file."
    lists_cheaply = True
    fields = (
        SourceField(name="file", label="File", required=True, placeholder="invoices.csv"),
        *TABLE_FIELDS,
        SourceField(name="encoding", label="Encoding", placeholder="windows-1252", help_text="Needed unless UTF-8."),
    )

    def check(self, listing: Listing) -> None:
        name = PurePath(listing.query.strip())
        if ".." in name.parts:
            raise Invalid.at("query", "Name a file inside the connection's folder.")
        if name.suffix.lower() in _OTHER_SPREADSHEETS:
            raise Invalid.at("query", f"A {name.suffix} file cannot be read. Save it as .xlsx or CSV.")
        check_id_columns(listing)
        try:
            io.TextIOWrapper(io.BytesIO(), listing.answer("encoding") or "utf-8")
        except (LookupError, ValueError):
            raise Invalid.at("parameters.encoding", "This is not a known encoding, such as windows-1252.") from None

    def key_paths(self, listing: Listing) -> Sequence[str]:
        named = named_columns(listing)
        return named if _suffix(listing) in JSON_LINES else [name_of(each) for each in named]

    def pages(self, link: Link, listing: Listing) -> Iterator[Page]:
        name = listing.query.strip()
        try:
            self.check(listing)
            with places.open_file(link, name) as file:
                yield from pages_of(_entries(file, listing), listing)
        except (ServiceError, Invalid) as error:
            raise ServiceError(f"{name}: {error}") from None
        except OSError as error:
            raise ServiceError(f"{name}: It cannot be read: {error.strerror}.") from None


def check_id_columns(listing: Listing) -> None:
    columns = _id_columns(listing)
    if "*" in columns or not all(columns):
        raise Invalid.at("parameters.idColumn", "Name one column, several with commas between, or * alone.")


def pages_of(entries: Iterator[Entry], listing: Listing) -> Iterator[Page]:
    """Any table's rows, keyed by `idColumn`."""
    with keys.SeenKeys() as seen:
        records = _without_totals(_records(entries, listing), listing)
        while page := list(islice(records, PAGE_SIZE)):
            yield Page(seen.marking_repeats(page))


def _entries(file: IO[bytes], listing: Listing) -> Iterator[Entry]:
    if file.seek(0, io.SEEK_END) > MAX_TABLE_BYTES:
        raise ServiceError("It is larger than 1 GB. Split it into smaller files.")
    file.seek(0)
    if _suffix(listing) in WORKBOOKS:
        return workbook.entries(file, listing.answer("sheet"), named_columns(listing))
    lines = text.Lines(file, listing.answer("encoding"))
    return text.json_lines(lines) if _suffix(listing) in JSON_LINES else text.separated(lines, named_columns(listing))


def _records(entries: Iterator[Entry], listing: Listing) -> Iterator[Record]:
    ids = [(each, name_of(each)) for each in _id_columns(listing)]
    label = listing.answer("labelColumn")
    label_name = name_of(label)
    for entry in entries:
        if isinstance(entry, Record):
            yield entry
            continue
        position, values = entry
        key = _joined([_read(values, *each) for each in ids]) if ids else _hash(values)
        shown = _read(values, label, label_name) if label else ""
        yield Record(key, values, shown, position)


def _without_totals(records: Iterator[Record], listing: Listing) -> Iterator[Record]:
    """A closing row with "Total" for an id, and gaps, is no record. With no key it is reported and not admitted."""
    if (last := next(records, None)) is None:
        return
    for record in records:
        yield last
        last = record
    cells = list(last.data.values())
    word = last.key if _id_columns(listing) else next(filter(None, cells), "")
    yield replace(last, key=None) if "" in cells and name_of(str(word)) in _TOTALS else last


def _read(values: dict[str, Any], path: str, name: str) -> str:
    """A table's names are in one spelling already. JSON keeps its own, and can nest."""
    value = values[path] if path in values else values.get(name)
    if value is None:
        value = paths.read(values, path)
    if value is None:
        value = next((member for key, member in values.items() if name_of(key) == name), None)
    return keys.as_text(value)


def _joined(parts: list[str]) -> str | None:
    if not all(parts):
        return None
    return parts[0] if len(parts) == 1 else "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)


def _hash(values: dict[str, Any]) -> str:
    """The same whatever the order of the columns, their padding and line ends, and any that are empty."""
    tidy = {name: " ".join(value.split()) if isinstance(value, str) else value for name, value in values.items()}
    return keys.fingerprint({name: value for name, value in tidy.items() if value not in ("", None)})


def _id_columns(listing: Listing) -> list[str]:
    answer = listing.answer("idColumn")
    return [] if answer == "*" else [each.strip() for each in answer.split(",")]


def named_columns(listing: Listing) -> list[str]:
    return [each for each in (*_id_columns(listing), listing.answer("labelColumn")) if each]


def _suffix(listing: Listing) -> str:
    return PurePath(listing.query.strip()).suffix.lower()
