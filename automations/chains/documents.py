"""What a chain adds to an automation's definition."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from basics.documents import Document

Label = Annotated[str, Field(min_length=1, max_length=200)]
Surface = Literal["automation_library", "agents_page", "acfm"]

LIBRARY: Surface = "automation_library"
TOOLS: Surface = "agents_page"
POWER_STRIP: Surface = "acfm"
GLOBAL = "global"
SURFACES = {LIBRARY: "Library", TOOLS: "Tools", POWER_STRIP: "Power Strip"}


def _scope(text: str) -> str:
    if not re.fullmatch("global|project:.+", text):
        raise ValueError("Give global, or project: and the project's name.")
    return text


def _iso_time(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Give a time as ISO text, such as 2026-01-31T09:00:00Z.") from None
    return text


def is_file_name(text: str) -> bool:
    return text.isprintable() and not text.startswith(".") and not {"/", "\\"} & set(text)


def _script_id(text: str) -> str:
    if not is_file_name(text):
        raise ValueError("An id names a file, so it cannot start with a dot or hold a slash.")
    return text


IsoTime = Annotated[str, Field(max_length=64), AfterValidator(_iso_time)]
ScriptId = Annotated[Label, AfterValidator(_script_id)]
Scope = Annotated[str, Field(max_length=200, description="global, or project:{name}."), AfterValidator(_scope)]


class Input(Document):
    type: Literal["file", "folder"]
    path: str = Field(min_length=1, max_length=4096, description="On the worker's machine. It is kept as written.")


class Edge(Document):
    source_id: Label
    target_id: Label
    type: Literal["chain"] = "chain"


class Chain(Document):
    """How the steps are connected, and where the chain is placed. None of it changes what a run does."""

    edges: tuple[Edge, ...] = Field(default=(), max_length=200, description="Only shown. The bindings' order runs.")
    deployed_at: IsoTime | None = None
    script_id: ScriptId | None = Field(default=None, description="The id of the script that it was imported from.")
    source_view_id: Label | None = None
    source_automation_id: Label | None = Field(default=None, description="The script id of a placement's original.")
    scope_id: Scope = GLOBAL
    host_surface: Surface = LIBRARY
    host_slot_ref: Label | None = None

    @property
    def is_placement(self) -> bool:
        return self.host_surface != LIBRARY
