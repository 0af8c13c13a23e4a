"""The rails as they hold now: a definition's own, with the defaults filled in and the engine's ceilings applied."""

from dataclasses import dataclass
from datetime import timedelta

from accounts import engine
from automations.definition import Definition
from automations.events import catalog
from basics import money

MAX_QUEUED = 20
CI_RUNS_PER_HOUR = 2
BUDGET_USD = 3
TIMEOUT_SECONDS = 2700


@dataclass(frozen=True)
class Limits:
    max_queued: int
    runs_per_hour: int | None
    dedupe: timedelta
    budget: int
    timeout: int
    pause_after_failures: int


def of(definition: Definition, settings: engine.Engine | None = None) -> Limits:
    settings, rails, is_ci = settings or engine.current(), definition.rails, is_ci_signal(definition)
    per_hour = rails.runs_per_hour or (CI_RUNS_PER_HOUR if is_ci else None)
    return Limits(
        max_queued=(0 if is_ci else MAX_QUEUED) if rails.max_queued is None else rails.max_queued,
        runs_per_hour=per_hour and min(per_hour, settings.max_runs_per_hour),
        dedupe=timedelta(hours=rails.dedupe_hours),
        budget=money.from_usd(min(rails.budget_usd or BUDGET_USD, settings.max_budget_usd)),
        timeout=definition.timeout or TIMEOUT_SECONDS,
        pause_after_failures=rails.pause_after_failures,
    )


def is_ci_signal(definition: Definition) -> bool:
    event_type = catalog.type_of(definition)
    return event_type is not None and event_type.is_ci_signal
