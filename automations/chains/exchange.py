"""Turning a script into a chain, and a chain into a script."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from django.db import transaction

from accounts.access import Actor
from accounts.models import Application, Role
from automations import checks, verbs
from automations.chains import inputs, reads
from automations.chains.documents import POWER_STRIP
from automations.chains.scripts import Script, ScriptStep
from automations.models import Automation
from basics.documents import SLUG_PATTERN
from basics.ids import as_uuid


@dataclass(frozen=True)
class Imported:
    automation: Automation
    action: Literal["created", "updated", "unchanged"]
    warnings: Sequence[str]


def export_script(automation: Automation) -> Script:
    reads.require_chain(automation)
    definition, chain = automation.definition, automation.definition.chain
    steps = [
        {
            "id": step.id,
            "agentId": step.agent_id,
            "deploymentId": reads.deployment_id(automation, step),
            "name": step.name or step.agent_id,
            "order": position,
        }
        for position, step in enumerate(definition.bindings)
    ]
    return Script.parse(
        chain.model_dump(mode="json", exclude={"script_id"})
        | {
            "id": reads.script_id(automation),
            "name": automation.display_name,
            "version": 1,
            "deployedAt": chain.deployed_at or automation.created_at.isoformat(timespec="milliseconds"),
            "agents": steps,
            "inputs": [each.to_json() for each in definition.inputs],
        }
    )


@transaction.atomic
def import_script(application: Application, script: Script, *, actor: Actor) -> Imported:
    """Update the chain that has the script's id, or else create it. What a script cannot say stays as it is."""
    actor.require(Role.EDITOR, application.id)
    # Two imports at once would both find no such chain.
    Application.objects.select_for_update(no_key=True).get(id=application.id)
    existing = reads.by_script_id(script.id, Automation.objects.filter(application=application))
    if existing and export_script(existing).to_json() == script.to_json():
        return Imported(existing, "unchanged", list(_warnings(script, existing, actor)))
    data = _definition(script, existing, reads.chains_of(application.id))
    version = existing and existing.version
    if existing:
        saved = verbs.update(existing, data, actor=actor)
    else:
        first = {"kind": "MANUAL", "displayName": script.id, "slug": _slug(script, application)}
        saved = verbs.create(application, first | data, actor=actor)
    warnings = list(_warnings(script, saved.automation, actor))
    if existing is None:
        return Imported(saved.automation, "created", warnings)
    return Imported(existing, "unchanged" if existing.version == version else "updated", warnings)


def _definition(script: Script, existing: Automation | None, chains: Sequence[Automation]) -> dict[str, Any]:
    """A step gets a copy of the settings that its `deploymentId` names, or else keeps those that it has."""
    chains = [*chains, existing] if existing else chains
    known = {reads.deployment_id(chain, step): step for chain in chains for step in chain.definition.bindings}
    own = {step.id: step for step in existing.definition.bindings} if existing else {}

    def binding(step: ScriptStep) -> dict[str, Any]:
        before = known.get(step.deployment_id or "") or own.get(step.id)
        named = {"id": step.id, "agentId": _agent(step), "name": step.name or ""}
        return (before.to_json() if before else {}) | named | {"deploymentId": step.deployment_id}

    data: dict[str, Any] = {
        "execution": "SEQUENTIAL",
        "bindings": [binding(step) for step in script.agents],
        "chain": script.chain.to_json(),
    }
    if script.name:
        data["displayName"] = script.name
    if script.inputs is not None:
        data["inputs"] = [{"type": each.type, "path": each.path} for each in script.inputs]
    return data


def _agent(step: ScriptStep) -> str:
    return step.agent_id if _is_slug(step.agent_id) else verbs.slug_for(step.agent_id)


def _slug(script: Script, application: Application) -> str | None:
    """The script's id where it can be, so that it works in a URL or command."""
    taken = Automation.objects.filter(tenant=application.tenant_id, slug=script.id)
    return script.id if _is_slug(script.id) and not as_uuid(script.id) and not taken.exists() else None


def _is_slug(text: str) -> bool:
    return len(text) <= 64 and re.fullmatch(SLUG_PATTERN, text) is not None


def _warnings(script: Script, automation: Automation, actor: Actor) -> Iterator[str]:
    yield from checks.warnings(automation, automation.definition, automation.definition)
    if script.unknown_keys:
        yield f"Left out what a version 1 script does not hold: {', '.join(script.unknown_keys)}."
    if any(step.order not in (None, position) for position, step in enumerate(script.agents)):
        yield "The steps' order numbers are not their places in the list. They run in list order."
    for step in script.agents:
        if _agent(step) != step.agent_id:
            yield f"“{step.agent_id}” cannot be an agent's id, so it is read as {_agent(step)}."
    for slot, other in reads.in_slots(automation.application_id, script.scope_id):
        if (script.host_surface, script.host_slot_ref) == (POWER_STRIP, slot) and other != automation:
            yield f"Slot {slot} of the Power Strip also holds {other}."
    # Only the operator may learn what is on this machine.
    for each in automation.definition.inputs if actor.is_operator else ():
        if not inputs.is_there(each):
            yield f"There is no {each.type} at the full path {each.path}, so runs skip that input."
