"""One fire at a time, in the order in which they came."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from automations.bound import reads
from automations.bound.models import BoundRun
from automations.models import Automation
from basics import values
from runtime import wake

FEED = "bound"


def call_next(automation: Automation) -> None:
    """Give the oldest fire its turn, unless one has it. The caller holds the automation's lock."""
    waiting = reads.open_runs(automation)
    if waiting.filter(Q(started_at__isnull=False) | Q(due_at__isnull=False)).exists():
        return
    if oldest := waiting.values_list("decision", flat=True).first():
        waiting.filter(decision=oldest).update(due_at=timezone.now())
        wake.runs.ring()


def put_off(run: BoundRun, until: datetime, reason: str = "") -> None:
    """It keeps its turn meanwhile."""
    run.due_at, run.reason = until, values.shorten(reason, 4000)
    run.save()
