"""The keys of a definition that only bound agents use. Under a work shape they are kept, and do nothing."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_snake

from basics.documents import Document, Slug
from basics.money import MAX_USD


class OutputCaps(Document):
    """How often one run may do each. The keys are the outputs' own names."""

    model_config = ConfigDict(alias_generator=None)

    notify: int = Field(default=1, ge=0, le=100)
    create_work_item: int = Field(default=0, ge=0, le=1000)
    open_pull_request: int = Field(default=0, ge=0, le=3)
    needs_attention: int = Field(default=1, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _in_either_case(cls, data: Any) -> Any:
        return {to_snake(str(key)): cap for key, cap in data.items()} if isinstance(data, dict) else data


class Destination(Document):
    kind: Literal["INBOX", "EMAIL", "SLACK", "TEAMS", "NTFY"]
    connection: Slug | None = None
    channel: str = Field(default="", max_length=200, description="Or an ntfy topic. Empty is the connection's own.")
    to: tuple[str, ...] = Field(default=(), max_length=50, description="Mail addresses.")


class Rails(Document):
    """Where one is empty, its default depends on the signal or on the engine settings."""

    max_queued: int | None = Field(default=None, ge=0, le=1000, description="20, and 0 for a CI signal.")
    runs_per_hour: int | None = Field(default=None, ge=1, le=100_000, description="2 for a CI signal, else no limit.")
    dedupe_hours: int = Field(default=24, ge=0, le=24 * 90)
    budget_usd: float | None = Field(default=None, gt=0, le=MAX_USD, description="For one run. 3.")
    pause_after_failures: int = Field(default=3, ge=1, le=1000)


class ChainInput(Document):
    type: Literal["file", "folder"]
    path: str = Field(min_length=1, max_length=4096)


class Edge(Document):
    """Between two bindings, by their ids. It is only shown: a chain runs in the order of its bindings."""

    source_id: str = Field(max_length=200)
    target_id: str = Field(max_length=200)
    type: Literal["chain"] = "chain"


class Placement(Document):
    """Where a chain is offered, and what it was made from."""

    host_surface: Literal["automation_library", "agents_page", "acfm"] = "automation_library"
    host_slot_ref: str | None = Field(default=None, max_length=200)
    scope_id: str = Field(default="global", pattern=r"^(global|project:.+)$", max_length=300)
    script_id: str | None = Field(default=None, max_length=200, description="Its script's id, if it was imported.")
    source_automation_id: str | None = Field(default=None, max_length=200)
    source_view_id: str | None = Field(default=None, max_length=200)
    deployed_at: str | None = Field(default=None, max_length=64, description="ISO text.")


class BoundSettings(Document):
    prompt: str = Field(default="", max_length=100_000, description="What each run is asked to do.")
    title: str = Field(default="", max_length=200, description="What each run is called.")
    outputs: OutputCaps = OutputCaps()
    work_items_to: Slug | None = Field(default=None, description="The automation that create_work_item feeds.")
    destinations: tuple[Destination, ...] = Field(default=(), max_length=20)
    memory: bool = True
    probe: Literal["BLOCKED_WORK"] | None = None
    rails: Rails = Rails()
    execution: Literal["PARALLEL", "SEQUENTIAL"] = "PARALLEL"
    inputs: tuple[ChainInput, ...] = Field(default=(), max_length=100)
    edges: tuple[Edge, ...] = Field(default=(), max_length=200)
    placement: Placement | None = None

    @property
    def is_chain(self) -> bool:
        return self.execution == "SEQUENTIAL"
