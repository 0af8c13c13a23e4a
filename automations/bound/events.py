"""What becomes of the events that wait for bound agents. The caller holds the automation's lock."""

from collections.abc import Sequence

from django.utils import timezone

from automations.bound import firing
from automations.bound.models import BoundRun
from automations.bound.rails import Signal
from automations.events import conditions
from automations.models import Automation, Decision, SeenEvent, StoredEvent

Outcome, Step = Decision.Outcome, Decision.Step


def route(automation: Automation, taken: Sequence[tuple[Decision, StoredEvent]]) -> None:
    source = BoundRun.Source.WEBHOOK if automation.kind == "WEBHOOK" else BoundRun.Source.EVENT
    for decision, event in taken:
        is_new = decision.step == Step.NEW
        if is_new and not SeenEvent.objects.get_or_create(automation=automation, generation=0, key=event.key)[1]:
            decision.decide(Outcome.DEDUPED, "An event with this id came before.")
        elif event.unreadable:
            decision.decide(Outcome.SKIPPED, event.unreadable)
        elif is_new and automation.definition.condition:
            decision.step, decision.due_at, decision.reason = Step.TO_ASK, timezone.now(), conditions.BEING_CHECKED
        else:
            firing.decide(automation, decision, Signal(source, timezone.now(), event.data))
            continue
        decision.save()
