"""What a shape would do, before it is saved or swept. Nothing here records anything or moves a cursor."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any
from uuid import UUID

from accounts.access import Actor
from accounts.models import Role
from basics import paths
from basics.errors import Invalid, problems_under, refuse_any
from basics.ids import new_id
from integrations.base import WAITED, Record
from integrations.errors import ServiceError
from ledger import admission, results, scanning
from ledger.models import Item, Ledger, Status
from ledger.questions.wording import Wording
from ledger.requests import request_for
from ledger.shape import Door, Stage, WorkShape
from ledger.shape.checks import door_problems
from ledger.twins import Twins
from runtime.agents import prompts

DEFAULT_RECORDS = 20
MAX_RECORDS = 50
MAX_COUNTED = 2000
MAX_PAGES = 20

_BACKTICKED = re.compile(r"`([^\W\d]\w*(?:\.\w+)*)`")


class State(StrEnum):
    NEW = "NEW"
    ALREADY_ADMITTED = "ALREADY_ADMITTED"
    FILTERED = "FILTERED"
    NO_ITEM_KEY = "NO_ITEM_KEY"
    REPEATED = "REPEATED"


@dataclass(frozen=True)
class Listed:
    """A record, and what a pass would make of it."""

    record: Record
    key: str | None
    label: str
    data: dict[str, Any]
    unreadable: str
    state: State
    item: Item | None
    within_bound: bool
    """The next pass, which starts from the cursor, would list it."""


@dataclass(frozen=True)
class Reading:
    records: list[Record] = field(default_factory=list)
    pages: int = 0
    cut_at: str = "NONE"
    """Or `RECORDS` or `PAGES`, when the source has more."""


@dataclass(frozen=True)
class SourceTest:
    door: Door
    cursor: str | None
    listed: list[Listed]
    pages: int
    cut_at: str


@dataclass(frozen=True)
class StagePreview:
    index: int
    stage: Stage
    instruction: str
    unresolved: list[str]
    sample: Item | None
    user_query: str | None
    result_schema: Mapping[str, Any] | None
    undeclared: list[str]
    warnings: list[str]
    question: str | None = None
    form_join_notice: str | None = None


def try_source(
    application_id: UUID,
    shape: WorkShape,
    ledger: Ledger | None = None,
    *,
    limit: int = DEFAULT_RECORDS,
    apply_cursor: bool = False,
    actor: Actor,
) -> SourceTest:
    """List up to `limit` records. `ledger` supplies the cursor and the items that are already here."""
    actor.require(Role.EDITOR, application_id)
    door = _checked_door(shape, application_id)
    saved = ledger and ledger.shape.door
    cursor = ledger.cursor if ledger and saved and saved.target == door.target else None
    reading = _read(application_id, door, cursor if apply_cursor else None, limit)
    # Only the source knows what its cursor leaves out, so it is asked.
    ahead = None
    if cursor is not None and not apply_cursor:
        ahead = {_identity(record) for record in _read(application_id, door, cursor, MAX_COUNTED).records}
    records = list(map(Twins(ledger, door).told_apart, reading.records))
    candidates = [admission.prepare(door, record) for record in records]
    keys = [candidate.key for candidate in candidates if candidate.key]
    held = {item.key: item for item in ledger.items.filter(key__in=keys).defer("data")} if ledger else {}
    listed = [
        Listed(
            record=record,
            key=candidate.key,
            label=candidate.label,
            data=candidate.data,
            unreadable=candidate.unreadable,
            state=_state(door, record, candidate.key, held),
            item=held.get(candidate.key or ""),
            within_bound=ahead is None or _identity(as_listed) in ahead,
        )
        for as_listed, record, candidate in zip(reading.records, records, candidates, strict=True)
    ]
    return SourceTest(door, cursor, listed, reading.pages, reading.cut_at)


def _checked_door(shape: WorkShape, application_id: UUID) -> Door:
    if shape.door is None:
        raise Invalid.at("workShape.door", "There is no source to test.")
    with problems_under("workShape.door"):
        refuse_any(door_problems(shape.door, application_id))
    return shape.door


def _read(application_id: UUID, door: Door, cursor: str | None, limit: int) -> Reading:
    records: list[Record] = []
    count = 0
    try:
        with closing(scanning.open_pages(application_id, door, cursor)) as pages:
            for page in filter(lambda page: page.records or page.note == WAITED, pages):
                # A person is waiting for this, so it does not sit out a pause.
                if count == MAX_PAGES or page.note == WAITED:
                    return Reading(records, count, "PAGES")
                count += 1
                records += [replace(record, files=()) for record in page.records]
                if len(records) > limit:
                    return Reading(records[:limit], count, "RECORDS")
    except ServiceError as error:
        raise Invalid(f"The source cannot be read. {error}") from None
    return Reading(records, count)


def _identity(record: Record) -> str:
    return record.key or record.position


def _state(door: Door, record: Record, key: str | None, held: Mapping[str, Item]) -> State:
    if admission.is_skipped(door, record):
        return State.FILTERED
    if not key:
        return State.NO_ITEM_KEY
    if record.repeated:
        return State.REPEATED
    return State.ALREADY_ADMITTED if key in held else State.NEW


def preview_stages(shape: WorkShape, ledger: Ledger | None = None) -> list[StagePreview]:
    """What each stage's agent would be sent, for one of the ledger's items or else a made-up one."""
    return [_preview(shape, index, stage, ledger) for index, stage in enumerate(shape.stages)]


def _preview(shape: WorkShape, index: int, stage: Stage, ledger: Ledger | None) -> StagePreview:
    instruction, unresolved = shape.instruction_of(stage), shape.unresolved(stage, stage.instruction)
    if stage.ask:
        return _ask_preview(Wording(shape, stage), index, _sample(ledger, stage) if ledger else None)
    if stage.kind != "PROCESS":
        return StagePreview(index, stage, instruction, unresolved, None, None, None, [], [])
    sample = _sample(ledger, stage) if ledger else None
    data = sample.data if sample else _made_up(shape, index)
    key = sample.key if sample else "sample-item"
    request = request_for(shape, stage, key=key, data=data, run_id=str(new_id()), idempotency_key="")
    schema = results.schema_of(stage)
    known = [path for each in shape.stages for path in (*each.declared_paths, *each.requires, each.id)]
    if stage.batch:
        known += schema["properties"]["items"]["items"]["properties"]
    undeclared = [
        name
        for name in dict.fromkeys(_BACKTICKED.findall(instruction))
        if not any(paths.overlap(name, path) for path in (*known, *schema.get("properties", ())))
        and paths.read(data, name, paths.ABSENT) is paths.ABSENT
    ]
    query, warnings = prompts.user_query(request), [*_warnings(stage)]
    group_by = stage.batch.group_by if stage.batch and sample else ""
    if group_by and paths.read(data, group_by) is None and not any(paths.overlap(group_by, path) for path in known):
        warnings.append(f"It groups by {group_by}, which no stage produces and this item lacks.")
    return StagePreview(index, stage, instruction, unresolved, sample, query, schema, undeclared, warnings)


def _ask_preview(wording: Wording, index: int, sample: Item | None) -> StagePreview:
    shape, stage, asked = wording.shape, wording.stage, wording.question(1)
    label = wording.label(sample.label, sample.data) if sample else wording.label("", _made_up(shape, index))
    parts = asked, wording.listing([(sample.key if sample else "sample-item", label)]), wording.closing(1)
    notice = wording.join_notice(1, 2) if wording.ask.delivery == "FORM" else None
    question = "\n\n".join(filter(None, parts))
    return StagePreview(
        index, stage, asked, shape.unresolved(stage, asked), sample, None, None, [], [], question, notice
    )


def _sample(ledger: Ledger, stage: Stage) -> Item | None:
    """One that is at this stage, or else the newest. Each try is one step into an index."""
    here = (ledger.items.filter(stage_id=stage.id, status=status) for status in Status.values)
    return next(filter(None, (items.order_by("id").last() for items in (*here, ledger.items))), None)


def _made_up(shape: WorkShape, index: int) -> dict[str, Any]:
    data: dict[str, Any] = {}
    produced = [path for earlier in shape.stages[:index] for path in earlier.declared_paths]
    for path in (*shape.stages[index].requires, *produced):
        data = paths.with_value(data, path, f"({path})")
    return data


def _warnings(stage: Stage) -> Iterator[str]:
    if not stage.does_work:
        yield "This stage has no agent."
    if stage.claim_limit == 0:
        yield "Its claimLimit is 0, so it picks up nothing."
