"""When a schedule next fires."""

from datetime import datetime, timedelta
from uuid import UUID

from automations.definition import Definition


def next_fire(automation_id: UUID, definition: Definition, now: datetime) -> datetime | None:
    schedule = definition.schedule
    return schedule.next_after(now) + jitter(automation_id, definition) if schedule else None


def jitter(automation_id: UUID, definition: Definition) -> timedelta:
    """Bound agents fire a fixed few seconds after their slot, so that those of 09:00 do not all call at once."""
    return timedelta(seconds=0 if definition.work_shape else automation_id.int % 60)
