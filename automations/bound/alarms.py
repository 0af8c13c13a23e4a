"""An automation stopping itself: it pauses after failures in a row, and is blocked when a run reaches its budget."""

from uuid import UUID

from django.utils import timezone

from accounts.access import Actor
from automations import verbs
from automations.bound import destinations, reads
from automations.bound.models import BoundRun
from automations.models import Automation
from runtime import alerts

ITSELF = Actor("Stagewright", is_operator=True)


def count_failure(automation: Automation, error: str, run_id: UUID | None) -> None:
    if automation.self_paused_at:
        return
    automation.failures, automation.last_error, automation.failed_run_id = automation.failures + 1, error, run_id
    automation.save(update_fields=["failures", "last_error", "failed_run_id"])
    if automation.active and automation.failures >= automation.definition.rails.pause_after_failures:
        _pause(automation)


def count_success(automation: Automation) -> None:
    if automation.failures and not automation.self_paused_at:
        automation.failures, automation.last_error, automation.failed_run_id = 0, "", None
        automation.save(update_fields=["failures", "last_error", "failed_run_id"])


def block(automation: Automation, run: BoundRun, reason: str) -> None:
    if automation.blocked_at or run.dry_run:
        return
    automation.blocked_at, automation.block_reason, automation.blocked_run_id = timezone.now(), reason, run.id
    automation.save(update_fields=["blocked_at", "block_reason", "blocked_run_id"])
    text = f"{reason} Nothing fires until it is resumed."
    _tell_admins(automation, f"budget-block:{run.id}", f"{automation} is blocked by its budget", text, run.id)


def _pause(automation: Automation) -> None:
    verbs.pause(automation, actor=ITSELF, as_owner=True)
    automation.self_paused_at = timezone.now()
    automation.save(update_fields=["self_paused_at"])
    key, title = f"self-pause:{automation.id}:{automation.version}", f"{automation} paused itself"
    text, run_id = automation.self_pause_reason, automation.failed_run_id
    destinations.tell_of_pause(automation, key, title, text, reads.page_of(automation.id, run_id))
    _tell_admins(automation, key, title, text, run_id)


def _tell_admins(automation: Automation, key: str, title: str, text: str, run_id: UUID | None) -> None:
    link, admins = reads.page_of(automation.id, run_id), alerts.admins_of(automation.application_id)
    alerts.raise_alert(automation.application_id, key, title, text, link, admins)
