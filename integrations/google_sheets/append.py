"""The `append_row` tool."""

import json
from typing import Any

from openpyxl.utils import get_column_letter
from pydantic import Field

from basics.documents import Document
from integrations.base import Link
from integrations.errors import NotApplied, OutcomeUnknown, Unreachable
from integrations.files.headings import by_name, name_of
from integrations.google_sheets.client import Spreadsheet
from integrations.tools import Call, Tool, ToolResult


class RowArguments(Document):
    spreadsheet: str = Field(max_length=500, description="Its id, or its whole address.")
    sheet: str = Field(default="", max_length=100, description="Needed when several sheets have the row's columns.")
    row: dict[str, Any] = Field(min_length=1, description="Each value under its column's name.")


class AppendRow(Tool):
    id = "append_row"
    description = "Add one row to the end of a Google sheet."
    arguments = RowArguments
    action_type = "REVERSIBLE"
    must_fix = ("spreadsheet",)
    unoffered = ("sheet",)

    @property
    def destination(self) -> tuple[str, ...]:
        return "spreadsheet", "sheet"

    async def call(self, link: Link, arguments: RowArguments, call: Call) -> ToolResult:
        if arguments.sheet:
            call.require_fixed("sheet")
        named = by_name(arguments.row)
        spreadsheet = Spreadsheet(link, arguments.spreadsheet)
        try:
            found = await spreadsheet.find(arguments.sheet.strip(), list(arguments.row))
        except OutcomeUnknown as error:
            raise Unreachable(f"The sheet's header could not be read, so nothing was added. {error}") from None
        if found is None:
            raise NotApplied(f"The sheet is empty. Give it a header with {', '.join(arguments.row)}.")
        title, header = found
        # Google writes from the first column of the table that it finds at the given cell.
        names = [name_of(heading) for heading in header.row.cells]
        first = next(index for index, name in enumerate(names) if name)
        corner = f"{get_column_letter(first + 1)}{header.index + 1}"
        landed = await spreadsheet.append(title, corner, [_cell(named.get(name)) for name in names[first:]])
        return ToolResult({"appendedTo": landed}, landed)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else value
