"""The effect journal: a write's intent commits before the call and its outcome after, so none is made twice."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.access import Actor
from accounts.models import Role
from basics import values
from basics.errors import Conflict, Invalid
from basics.prepared import Prepared, reached
from integrations.errors import NotApplied, ServiceError
from integrations.tools import ToolResult
from runtime.models import Effect, EffectUse

Status = Effect.Status

LONGEST_ERRAND = timedelta(minutes=5)
_BEFORE_A_NUMBER, _KEPT = re.compile(r"(?:^-|(?<=\d)[\W_]+)(?=\d)"), "\0"
_NO_OUTCOME = "It was being sent when its worker stopped, so it may have happened."

_OUTSIDE_RUNS = Effect.objects.filter(status=Status.PENDING, run_id__isnull=True)
_OVERDUE = Prepared(_OUTSIDE_RUNS.filter(reached("give_up_at")).values_list("id", flat=True))


@dataclass(frozen=True)
class Write:
    application_id: UUID
    owner_id: UUID
    tool: str
    identity: Any
    """Whatever makes it this write and no other. The attempt is never part of that."""
    arguments: Any = None
    connection_slug: str = ""
    key_values: Mapping[str, Any] | None = None
    repeatable: bool = False

    @property
    def key(self) -> str:
        return digest([self.owner_id, self.connection_slug, self.tool, self.identity])


@dataclass(frozen=True)
class Asker:
    """The run that wants a write made, and for which item."""

    run_id: UUID
    subject_id: UUID
    stage_id: str
    matched: Collection[UUID] | None = None
    """For a run that began from the top, as a function does again after an approval: what it has since asked for."""
    writes_once: bool = False
    """A sink or a call makes one write for an item, so a second is the first again, whatever its key."""


def digest(value: Any) -> str:
    # Read back, so that 5 and 5.0 are one value: PostgreSQL and models both swap them.
    plain = json.loads(json.dumps(value, default=str), parse_float=lambda text: _whole_if_can(float(text)))
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _whole_if_can(number: float) -> float | int:
    return int(number) if number.is_integer() else number


def key_text(value: Any) -> str:
    """A key argument as it counts: 17, 17.0 and " 17" are one key. Case counts, as it does in many services' ids."""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(_whole_if_can(value) if isinstance(value, float) else value, sort_keys=True)


def find(write: Write, asker: Asker | None = None) -> Effect | None:
    """The journal's row for this write, locked."""
    rows = Effect.objects.select_for_update(no_key=True, of=["self"])
    found = rows.filter(owner_id=write.owner_id, key=write.key).first()
    if found or not (asker and write.key_values):
        return found
    # A retry that spells the same item's key another way means the same write.
    earlier = _made(_uses(asker), rows).filter(connection_slug=write.connection_slug, tool=write.tool)
    earlier = earlier.exclude(run_id=asker.run_id)
    return next((each for each in earlier if _loosely(each.key_values) == _loosely(write.key_values)), None)


def _loosely(key_values: Mapping[str, Any] | None) -> dict[str, str]:
    """Without case or punctuation, but for what a number needs: 1-23 is not 12-3, and -5 is not 5."""
    spaced = {name: _BEFORE_A_NUMBER.sub(_KEPT, text.casefold()) for name, text in (key_values or {}).items()}
    return {name: re.sub(rf"[^\w{_KEPT}]|_", "", text) for name, text in spaced.items()}


def _uses(asker: Asker) -> QuerySet[EffectUse]:
    return EffectUse.objects.filter(subject_id=asker.subject_id, stage_id=asker.stage_id)


def _made(uses: QuerySet[EffectUse], rows: QuerySet[Effect]) -> QuerySet[Effect]:
    """Those that were made, or may have been."""
    return rows.filter(id__in=uses.values("effect_id")).exclude(status=Status.FAILED)


def _unmatched(asker: Asker) -> QuerySet[Effect]:
    """What earlier attempts did, or may have done, that this one has not asked for again."""
    uses = _uses(asker)
    uses = uses.exclude(run_id=asker.run_id) if asker.matched is None else uses.exclude(effect__in=asker.matched)
    return _made(uses, Effect.objects.filter(held_back=False))


def _may_be_the_same(write: Write, earlier: Effect, asker: Asker) -> bool:
    if write.key_values is None and earlier.key_values is None:
        return True
    # A redo can correct a key, and the grant's key arguments can have been edited since.
    same_tool = (write.connection_slug, write.tool) == (earlier.connection_slug, earlier.tool)
    return same_tool and (asker.writes_once or digest(write.arguments) == digest(earlier.arguments))


def hold_back_if_reworded(write: Write, found: Effect | None, asker: Asker) -> Effect | None:
    """A retry's new write may be an earlier one in other words. Only a person can tell, by settling it.

    Returns the write's row as it then stands. One that failed counts as new if another was made since.
    """
    if found and found.status != Status.FAILED:
        return found
    made = _unmatched(asker).filter(modified_at__gt=found.modified_at) if found else _unmatched(asker)
    earlier = next((each for each in made.order_by("id") if _may_be_the_same(write, each, asker)), None)
    if earlier is None:
        return found
    detail = (
        f"It was not sent, because an earlier attempt made a different write ({earlier.tool}) that this one may "
        "repeat. If that write already did this, it happened. If not, a re-drive sends it."
    )
    held = found or Effect(**_columns(write))
    held.status, held.held_back, held.repeatable, held.detail = Status.UNKNOWN, True, False, detail
    held.modified_at, held.resolved_at, held.settled_by = timezone.now(), None, ""
    held.save()
    return held


def may_repeat(held: Effect) -> QuerySet[Effect]:
    """The earlier writes that a held-back one may be in other words."""
    use = held.uses.first()
    uses = EffectUse.objects.filter(subject_id=use.subject_id, stage_id=use.stage_id) if use else held.uses.all()
    alike = Q(key_values__isnull=True) | Q(connection_slug=held.connection_slug, tool=held.tool)
    return _made(uses, Effect.objects.filter(alike, held_back=False)).order_by("id")


def stop_repeating(write: Write, found: Effect | None) -> None:
    """A write in doubt is safe to send again only while its grant still names the idempotency header."""
    if found and found.repeatable and not write.repeatable:
        found.repeatable = False
        found.save(update_fields=["repeatable"])


def note_use(effect: Effect, asker: Asker) -> None:
    use = EffectUse(effect=effect, subject_id=asker.subject_id, stage_id=asker.stage_id, run_id=asker.run_id)
    unique = ["subject_id", "stage_id", "effect"]
    EffectUse.objects.bulk_create([use], update_conflicts=True, update_fields=["run_id"], unique_fields=unique)


def may_send(effect: Effect | None) -> bool:
    return effect is None or effect.status == Status.FAILED or (effect.status == Status.UNKNOWN and effect.repeatable)


def intend(write: Write, found: Effect | None, run_id: UUID | None) -> Effect | None:
    """Record that the write is about to be sent. None if someone else has just done so."""
    now = timezone.now()
    pending = {
        "status": Status.PENDING,
        "run_id": run_id,
        "give_up_at": None if run_id else now + LONGEST_ERRAND,
        "repeatable": write.repeatable,
        "modified_at": now,
    }
    if found is None:
        defaults = _columns(write) | pending | {"attempts": 1}
        effect, created = Effect.objects.get_or_create(owner_id=write.owner_id, key=write.key, defaults=defaults)
        return effect if created else None
    vars(found).update(pending, attempts=found.attempts + 1, arguments=write.arguments, held_back=False)
    found.resolved_at, found.settled_by = None, ""
    found.save()
    return found


def _columns(write: Write) -> dict[str, Any]:
    names = "application_id", "owner_id", "key", "key_values", "connection_slug", "tool", "arguments"
    return {name: getattr(write, name) for name in names}


def succeeded(effect: Effect, result: ToolResult) -> None:
    """It is the truth however late it comes, and whatever a person has guessed meanwhile."""
    reference = values.shorten(result.external_ref, 500)
    _resolve(Effect.objects.filter(id=effect.id), Status.SUCCEEDED, "", result=result.value, external_ref=reference)


def did_not_succeed(effect: Effect, detail: str, *, may_have_landed: bool) -> None:
    own = Effect.objects.filter(id=effect.id, attempts=effect.attempts, status__in=(Status.PENDING, Status.UNKNOWN))
    _resolve(own, Status.UNKNOWN if may_have_landed else Status.FAILED, detail)


def _resolve(rows: QuerySet[Effect], status: str, detail: str, **columns: Any) -> int:
    now = timezone.now()
    resolved_at = None if status == Status.UNKNOWN else now
    detail = values.shorten(detail, 4000)
    return rows.update(
        status=status, detail=detail, give_up_at=None, modified_at=now, resolved_at=resolved_at, **columns
    )


def abandon(run_ids: Collection[UUID]) -> None:
    """These runs have ended, so what they left pending may or may not have happened."""
    if run_ids:
        _resolve(Effect.objects.filter(run_id__in=run_ids, status=Status.PENDING), Status.UNKNOWN, _NO_OUTCOME)


def unsettled(subject_ids: Collection[UUID]) -> dict[tuple[UUID, str], Effect]:
    """By item and stage, a write with no known outcome; of several, one that cannot be sent again."""
    if not subject_ids:
        return {}
    uses = EffectUse.objects.filter(subject_id__in=subject_ids, effect__status=Status.UNKNOWN).select_related("effect")
    return {(use.subject_id, use.stage_id): use.effect for use in uses.order_by("-effect__repeatable")}


def of_subject(subject_id: UUID) -> QuerySet[Effect]:
    return Effect.objects.filter(id__in=EffectUse.objects.filter(subject_id=subject_id).values("effect_id"))


def settle(effect: Effect, *, landed: bool, reason: str, external_ref: str = "", actor: Actor) -> Effect:
    """A person's answer to "Did this actually happen?"."""
    actor.require(Role.EDITOR, effect.application_id)
    if not reason.strip():
        raise Invalid.at("reason", "Say what you checked.")
    columns: dict[str, Any] = {"settled_by": actor.name}
    if landed:
        reference = values.shorten(external_ref.strip(), 500)
        columns |= {"external_ref": reference, "result": {"settled": "LANDED", "externalRef": reference or None}}
    unknown = Effect.objects.filter(id=effect.id, status=Status.UNKNOWN)
    changed = _resolve(unknown, Status.SUCCEEDED if landed else Status.FAILED, reason.strip(), **columns)
    effect.refresh_from_db()
    if not changed:
        raise Conflict(f"This effect is {effect.status}. Only one whose outcome is UNKNOWN can be settled.")
    return effect


def send_once(write: Write, send: Callable[[], ToolResult]) -> Effect:
    """Make a write that no run makes, such as a mail to a person, unless the journal says it may have been made.

    Call it outside any transaction. A write that `FAILED` is sent again by the next call.
    """
    with transaction.atomic(durable=True):
        found = find(write)
        effect = intend(write, found, None) if may_send(found) else None
    if effect:
        try:
            result = send()
        except ServiceError as error:
            did_not_succeed(effect, str(error), may_have_landed=not isinstance(error, NotApplied))
        else:
            succeeded(effect, result)
    return Effect.objects.get(owner_id=write.owner_id, key=write.key)


def tick() -> None:
    """Give up on writes outside runs whose sender died."""
    if _OVERDUE.exists(now=(now := timezone.now())):
        _resolve(_OUTSIDE_RUNS.filter(give_up_at__lte=now), Status.UNKNOWN, _NO_OUTCOME)
