"""Turning the events that wait into items or fires, in sets. Any number of workers may do this at once."""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from pydantic_core import to_json

from accounts import engine
from automations import reads
from automations.bound import events as bound_events
from automations.events import conditions, keeping
from automations.models import Automation, Decision, SeenEvent, StoredEvent
from basics import bulk
from ledger import passes
from ledger.book import Book, opened
from ledger.models import Pass
from ledger.scanning import COMMIT_BYTES
from runtime.threads import DATABASE_AWAY

Outcome, Step = Decision.Outcome, Decision.Step

ACTOR = "events"
AT_ONCE = 200

_WAITING = Decision.objects.filter(outcome=Outcome.WAITING)
_ROUTABLE = _WAITING.filter(step__in=(Step.NEW, Step.MET))


def tick() -> None:
    """Events wait while the engine is paused or off."""
    if not _WAITING.exists() or not engine.current().running:
        return
    conditions.read_answers()
    failed: dict[UUID, Exception] = {}
    while due := set(_ROUTABLE.values_list("automation", flat=True).distinct()) - failed.keys():
        for automation_id in due:
            try:
                route(automation_id)
            except DATABASE_AWAY:
                raise
            except Exception as error:
                # Its events stay, and those of other automations go on.
                failed[automation_id] = error
        conditions.ask()
        if not engine.current().running:
            break
    conditions.ask()
    for failure in failed.values():
        raise failure


@transaction.atomic
def route(automation_id: UUID) -> None:
    """One set. Its items or runs and its decisions commit together."""
    automation = Automation.objects.select_for_update(no_key=True).filter(id=automation_id).first()
    if automation is None or not (taken := _next_set(automation)):
        return
    if automation.definition.work_shape:
        _admit(automation, taken)
    else:
        bound_events.route(automation, taken)
    keeping.let_files_go([event for _, event in taken])


def _admit(automation: Automation, taken: Sequence[tuple[Decision, StoredEvent]]) -> None:
    with opened(reads.ledger_of(automation).id, ACTOR) as book:
        admitted = []
        for decision, event in _without_repeats(automation, book, taken):
            if automation.definition.condition and decision.step == Step.NEW and not event.unreadable:
                decision.step, decision.due_at = Step.TO_ASK, book.now
                decision.reason = conditions.BEING_CHECKED
            else:
                decision.item_id = book.admit(event.key, event.title, event.data, unreadable=event.unreadable).id
                decision.decide(
                    Outcome.FIRED, event.unreadable or ("" if decision.step == Step.NEW else decision.reason)
                )
                admitted.append(decision)
        if admitted:
            _count_on_a_pass(book, admitted)
            Automation.objects.filter(id=automation.id).update(last_fired_at=timezone.now())
    columns = ("outcome", "step", "reason", "due_at", "item_id", "pass_id")
    bulk.update([decision for decision, _ in taken], columns)


def _next_set(automation: Automation) -> list[tuple[Decision, StoredEvent]]:
    taken, size = [], 0
    waiting = _ROUTABLE.filter(automation=automation).select_related("event").order_by("id")
    for decision in waiting[:AT_ONCE].iterator(chunk_size=20):
        if decision.event:
            taken.append((decision, decision.event))
            size += len(to_json(decision.event.data))
        if size >= COMMIT_BYTES:
            break
    return taken


def _without_repeats(
    automation: Automation, book: Book, taken: Sequence[tuple[Decision, StoredEvent]]
) -> list[tuple[Decision, StoredEvent]]:
    keys, generation = {event.key for _, event in taken}, book.ledger.generation
    held = dict(book.ledger.items.filter(key__in=keys).values_list("key", "id"))
    known = SeenEvent.objects.filter(automation=automation, generation=generation, key__in=keys)
    seen = set(known.values_list("key", flat=True))
    new: dict[str, tuple[Decision, StoredEvent]] = {}
    for decision, event in taken:
        if event.key in held or event.key in new or (decision.step == Step.NEW and event.key in seen):
            decision.item_id = held.get(event.key)
            decision.decide(Outcome.DEDUPED, "An event with this id came before.")
        else:
            new[event.key] = decision, event
    rows = [{"automation_id": automation.id, "generation": generation, "key": key} for key in new.keys() - seen]
    bulk.insert(SeenEvent, rows)
    return list(new.values())


def _count_on_a_pass(book: Book, admitted: Sequence[Decision]) -> None:
    ledger, count = book.ledger, len(admitted)
    sweep = Pass(ledger=ledger, source=Pass.Source.INTEGRATION_EVENT, actor=ACTOR, fired_at=book.now)
    sweep.listed, sweep.admitted, sweep.group_id, ledger.pass_id = count, count, ledger.intake_group_id, sweep.id
    for decision in admitted:
        decision.pass_id = sweep.id
    if ledger.flowing:
        book.stir()
    elif book.shape.stages:
        passes.release(book, sweep, book.shape.stages[0], sum(bool(each.asked_by) for each in admitted))
    passes.end(book, sweep)
