"""Rules that can be saved, but will not do what they seem to."""

from collections.abc import Iterator
from typing import Any

from basics import paths
from basics.filters import Condition
from ledger.shape.document import Produced, WorkShape


def warnings(shape: WorkShape) -> Iterator[str]:
    """A rule that waits for "rejected" where the answer is "reject" lets every refusal through."""
    declared: dict[str, Produced | None] = {}
    for stage in shape.stages:
        declared |= stage.promised_paths
        for number, rule in enumerate(stage.rules, 1):
            for condition in rule.when.conditions if rule.when else ():
                if (produced := declared.get(condition.path)) and (never := _impossible(condition, produced)):
                    yield (
                        f"Rule {number} of {stage.title} compares {condition.path} with {never}, which it never is. "
                        f"It is one of {', '.join(produced.options or ('true', 'false'))}."
                    )
        declared |= dict.fromkeys(path for rule in stage.rules for path in rule.set)


def _impossible(condition: Condition, produced: Produced) -> str:
    possible: tuple[Any, ...] = (True, False) if produced.type == "BOOLEAN" else produced.options
    if not possible or condition.operator not in ("EQUALS", "NOT_EQUALS", "IN"):
        return ""
    records = [paths.with_value({}, condition.path, each) for each in possible]
    return ", ".join(
        f'"{value}"'
        for value in (condition.value if condition.operator == "IN" else [condition.value])
        if not any(map(condition.model_copy(update={"operator": "EQUALS", "value": value}).holds, records))
    )
