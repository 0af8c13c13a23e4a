"""Asking the decision model about an event, once for all the automations that it matched."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from automations.events import decision_model, keeping
from automations.models import Decision, StoredEvent
from basics import retries, values
from basics.ids import new_id
from ledger import errands
from ledger.models import Errand, SpendTally

Outcome, Step = Decision.Outcome, Decision.Step

BEING_CHECKED = "Its condition is being checked."
MOST_SHOWN = 20_000
"""Characters of an event's text that the model gets."""
AT_ONCE = 200

_WAITING = Decision.objects.filter(outcome=Outcome.WAITING)
_VERDICT = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "met": {"type": "boolean"}},
    "required": ["reason", "met"],
    "additionalProperties": False,
}


def ask() -> None:
    # An event that another automation has yet to look at waits for it, so that they share the request.
    unsifted = _WAITING.filter(event=OuterRef("event"), step=Step.NEW)
    due = _WAITING.filter(step=Step.TO_ASK, due_at__lte=timezone.now()).exclude(Exists(unsifted))
    for event_id in dict.fromkeys(due.order_by("id").values_list("event", flat=True)[:AT_ONCE]):
        _ask_about(event_id)


def read_answers() -> None:
    over = _WAITING.filter(step=Step.ASKED, errand__ended_at__isnull=False)
    for errand in Errand.objects.filter(id__in=list(over.values_list("errand", flat=True)[:AT_ONCE])).defer("data"):
        with transaction.atomic():
            asked = list(_WAITING.filter(step=Step.ASKED, errand=errand).select_for_update().order_by("id"))
            for decision in asked:
                _take_answer(decision, errand)
                decision.save()
            keeping.let_files_go([each.event for each in asked if each.event])
            Errand.objects.filter(id=errand.id).update(data=None)


@transaction.atomic
def _ask_about(event_id: UUID) -> None:
    due = _WAITING.filter(event=event_id, step=Step.TO_ASK, due_at__lte=timezone.now())
    decisions = list(due.select_for_update().order_by("id"))
    if asking := [each for each in decisions if each.automation.definition.condition]:
        _queue(StoredEvent.objects.get(id=event_id), asking)
    for decision in decisions:
        if decision not in asking:
            decision.step, decision.reason = Step.MET, "Its condition was removed."
        decision.save()


def _queue(event: StoredEvent, asking: Sequence[Decision]) -> None:
    # They pay in turns, so that one automation's spent limit does not hold up the others.
    # Bound agents go first: they do not wait out an outage, and neither does an errand without a ledger.
    asking = sorted(asking, key=lambda each: each.automation.ledger_id is not None)
    payer = asking[asking[0].tries % len(asking)].automation
    if (agent := decision_model.of(payer.tenant_id)) is None:
        for decision in asking:
            _put_off(decision, "No decision model is chosen.")
        return
    named = {f"condition_{number}": each for number, each in enumerate(asking, 1)}
    listed = "\n".join(f"{name}: {each.automation.definition.condition}" for name, each in named.items())
    errand = errands.queue(
        payer.ledger_id or errands.Payer(payer.application_id, payer.account_id),
        f"condition:{new_id()}",
        agent_slug=agent.slug,
        agent_application_id=agent.application_id,
        instruction=f"The item is an event. Say whether it meets each condition, with a short reason.\n\n{listed}",
        data=_shown(event),
        result_schema={
            "type": "object",
            "properties": dict.fromkeys(named, _VERDICT),
            "required": list(named),
            "additionalProperties": False,
        },
        part=SpendTally.Part.OTHER,
    )
    for name, decision in named.items():
        decision.step, decision.errand, decision.asked_as = Step.ASKED, errand, name


def _shown(event: StoredEvent) -> dict[str, Any]:
    """The payload mostly repeats the text at length, so it goes along only where there is none."""
    shown = {name: event.data.get(name) for name in ("title", "author", "url", "labels", "channel")}
    if text := event.data.get("text"):
        return shown | {"text": values.shorten(text, MOST_SHOWN)}
    return shown | {"payload": values.shorten(json.dumps(event.data.get("payload"), ensure_ascii=False), MOST_SHOWN)}


def _take_answer(decision: Decision, errand: Errand) -> None:
    decision.check_run_id = errand.run_id
    if errand.status != Errand.Status.ANSWERED or not errand.answer:
        _put_off(decision, errand.error)
        return
    verdict = errand.answer[decision.asked_as]
    if verdict["met"]:
        decision.step, decision.reason = Step.MET, values.shorten(f"The condition is met. {verdict['reason']}", 500)
    else:
        decision.decide(Outcome.FILTERED, values.shorten(f"The condition is not met. {verdict['reason']}", 500))


def _put_off(decision: Decision, why: str) -> None:
    """A shape's event waits, so that no record is lost. For bound agents the moment has passed."""
    if decision.automation.ledger_id is None:
        decision.decide(Outcome.SKIPPED, f"Its condition could not be checked. {why}")
        return
    wait = retries.wait_after(decision.tries)
    decision.step, decision.due_at, decision.errand = Step.TO_ASK, timezone.now() + wait, None
    decision.tries += 1
    decision.reason = checked_again(why)


def checked_again(why: str) -> str:
    return values.shorten(f"Its condition could not be checked, and will be again. {why}", 1000)
