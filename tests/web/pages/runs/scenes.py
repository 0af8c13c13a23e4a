"""Automations in the states that the pages have to explain."""

from django.utils import timezone

from automations.bound import firing
from runtime.work import Ending
from tests.support import bound

ERROR = "The build server refused the key."


def self_paused(application, **keys):
    automation = bound.make(application, **{"kind": "SCHEDULE", "displayName": "Nightly triage"} | keys)
    for _ in range(3):
        firing.for_slot(bound.fresh(automation), timezone.now(), 0)
        bound.finish(automation, ending=Ending.FAILED, detail=ERROR)
    return bound.fresh(automation)


def flagged(automation, reason="The totals do not add up."):
    run = automation.runs.get(id=bound.fire(automation).run_id)
    bound.finish(automation)
    automation.runs.filter(id=run.id).update(status="NEEDS_ATTENTION", reason=reason)
    return run
