"""`automation targets`: what a definition can name."""

from typing import Any

from accounts.models import Application
from automations.management.terminal import Command
from integrations import registry


def show(out: Command, application: Application, as_json: bool) -> None:
    agents = [
        {"id": agent.slug, "kind": agent.deployed.definition["kind"], "currentRevision": agent.deployed.number}
        if agent.deployed
        else {"id": agent.slug, "kind": None, "currentRevision": 0}
        for agent in application.agents.select_related("deployed").order_by("slug")
    ]
    kinds = dict(application.connections.order_by("slug").values_list("slug", "integration_id"))
    sources: list[dict[str, Any]] = [
        {
            "doorId": source.id,
            "integrationId": integration.id,
            "connections": [slug for slug, kind in kinds.items() if kind == integration.id],
            "parameters": [field.name for field in source.fields[1:]],
        }
        for integration, source in registry.sources()
    ]
    chats = [slug for slug, kind in kinds.items() if kind in registry.chat_ids()]
    shaped = list(application.automations.filter(ledger__isnull=False).order_by("slug").values_list("slug", flat=True))
    if as_json:
        connections = [{"id": slug, "integrationId": kind} for slug, kind in kinds.items()]
        destinations = [{"kind": "INBOX"}, {"kind": "EMAIL"}, *({"kind": "CHAT", "connection": each} for each in chats)]
        for_bound_agents = {"destinations": destinations, "workItemsTo": shaped}
        return out.print_json({"agents": agents, "connections": connections, "sources": sources} | for_bound_agents)
    listed = [(each["id"], each["kind"] or "-", each["currentRevision"] or "not deployed") for each in agents]
    out.table([("AGENT", "KIND", "REVISION"), *listed])
    out.say()
    out.table([("CONNECTION", "INTEGRATION"), *kinds.items()])
    out.say()
    offered = [(each["doorId"], _listed(each["connections"]), ", ".join(each["parameters"])) for each in sources]
    out.table([("SOURCE", "CONNECTIONS", "PARAMETERS"), *offered])
    out.say()
    places = [("INBOX", "members, by role"), ("EMAIL", "any address"), ("CHAT", _listed(chats))]
    return out.table([("DESTINATION", "CAN NAME"), *places, ("workItemsTo", _listed(shaped))])


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "-"
