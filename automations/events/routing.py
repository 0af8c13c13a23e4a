"""Turning the events that wait into items or fires, in sets. Any number of workers may do this at once."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from pydantic_core import to_json

from accounts import engine
from automations.bound import events as bound_events
from automations.events import conditions, keeping
from automations.models import Automation, Decision, SeenEvent, StoredEvent
from basics import bulk
from basics.prepared import Among, Given, Prepared
from ledger import admission, passes
from ledger.book import Book, opened
from ledger.models import Pass
from ledger.scanning import COMMIT_BYTES
from runtime.threads import DATABASE_AWAY

Outcome, Step = Decision.Outcome, Decision.Step

ACTOR = "events"
AT_ONCE = 200

_WAITING = Decision.objects.filter(outcome=Outcome.WAITING)
_ROUTABLE = _WAITING.filter(step__in=(Step.NEW, Step.MET))
_STEPS = Prepared(_WAITING.values_list("step", "automation").distinct())
_SEEN = Prepared(
    SeenEvent.objects.filter(
        Among("key", "keys"), automation_id=Given("automation"), generation=Given("generation")
    ).values_list("key", flat=True)
)


def tick() -> None:
    """Events wait while the engine is paused or off."""
    waiting = _waiting()
    if waiting[Step.ASKED]:
        conditions.read_answers()
        waiting = _waiting()
    failed: dict[UUID, Exception] = {}
    while True:
        if waiting[Step.TO_ASK]:
            conditions.ask()
        if not (due := (waiting[Step.NEW] | waiting[Step.MET]) - failed.keys()):
            break
        for automation_id in due:
            try:
                route(automation_id)
            except DATABASE_AWAY:
                raise
            except Exception as error:
                # Its events stay, and those of other automations go on.
                failed[automation_id] = error
        waiting = _waiting()
    for failure in failed.values():
        raise failure


def _waiting() -> defaultdict[str, set[UUID]]:
    """The automations that have an event at each step."""
    waiting = defaultdict(set)
    if (rows := _STEPS.all()) and engine.current().running:
        for step, automation_id in rows:
            waiting[step].add(automation_id)
    return waiting


@transaction.atomic
def route(automation_id: UUID) -> None:
    """One set. Its items or runs and its decisions commit together."""
    automation = Automation.objects.select_for_update(no_key=True).filter(id=automation_id).first()
    if automation is None or not (taken := _next_set(automation)):
        return
    if automation.ledger_id and automation.definition.work_shape:
        _admit(automation, automation.ledger_id, taken)
    else:
        bound_events.route(automation, taken)
    keeping.let_files_go([event for _, event in taken])


def _admit(automation: Automation, ledger_id: UUID, taken: Sequence[tuple[Decision, StoredEvent]]) -> None:
    with opened(ledger_id, ACTOR) as book, bulk.together():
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
            automation.last_fired_at = book.now
            bulk.update([automation], ["last_fired_at"])
        columns = ("outcome", "step", "reason", "due_at", "item_id", "pass_id")
        bulk.update([decision for decision, _ in taken], columns)
        book.save()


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
    held = admission.held_keys(book.ledger, keys)
    seen = set(_SEEN.all(automation=automation.id, generation=generation, keys=keys))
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
    passes.mark_ended(book, sweep)
    bulk.create([sweep])
