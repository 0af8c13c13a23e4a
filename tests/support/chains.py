"""A script with every key, and chains made from it."""

from accounts.access import OPERATOR
from automations import verbs
from automations.chains import exchange
from automations.chains.scripts import Script


def edges(*pairs):
    """`edges("ab", "bc")` connects the step a to b, and b to c."""
    return [{"sourceId": source, "targetId": target, "type": "chain"} for source, target in pairs]


def script(**keys):
    steps = [("a", "writer", "Draft"), ("b", "critic", "Review"), ("c", "writer", "Polish ✨")]
    return {
        "id": "release-notes",
        "name": "Release notes",
        "version": 1,
        "deployedAt": "2026-01-31T09:00:00.000Z",
        "sourceViewId": "view-7",
        "sourceAutomationId": None,
        "scopeId": "global",
        "hostSurface": "automation_library",
        "hostSlotRef": None,
        "agents": [
            {"id": step, "agentId": agent, "deploymentId": f"settings-{step}", "name": name, "order": order}
            for order, (step, agent, name) in enumerate(steps)
        ],
        "edges": edges("ab", "bc"),
        "execution": {"mode": "sequential"},
        "inputs": [],
    } | keys


def imported(application, actor=OPERATOR, **keys):
    return exchange.import_script(application, Script.of(script(**keys)), actor=actor)


def make_chain(application, **keys):
    return imported(application, **keys).automation


def set_first_step(chain, **settings):
    first, *rest = (step.to_json() for step in chain.definition.bindings)
    verbs.update(chain, {"bindings": [first | {"settings": settings}, *rest]}, actor=OPERATOR)
