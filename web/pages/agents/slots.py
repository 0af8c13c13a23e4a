"""An agent's contact slots: who is meant when a stage asks a person by a name."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render

from accounts.models import Contact, Role
from runtime.agents import verbs
from runtime.models import Agent
from web.pages.agents.views import AGENTS
from web.pages.base import PageRequest, page
from web.pages.forms import Form, submitted


def target_choices(known: Iterable[Contact]) -> dict[str, str]:
    contacts = {f"contact:{each.slug}": f"{each} ({each.email or ', '.join(each.chat_addresses)})" for each in known}
    roles = {f"role:{role}": f"Members with the {role.label} role" for role in reversed(Role)}
    return {"queue": "The Inbox queue"} | contacts | roles


def target_text(target: dict[str, Any]) -> str:
    """A slot's target as the value of a choice."""
    return next((f"{kind}:{target[kind]}" for kind in ("contact", "role") if target.get(kind)), "queue")


def target_from(text: str) -> dict[str, Any]:
    kind, _, name = text.partition(":")
    return {kind: name or True}


class SlotForm(Form):
    name = forms.CharField(label="Slot name", max_length=100, help_text="Use a name again to change whom it means.")

    def __init__(self, data: QueryDict | None, targets: dict[str, str]) -> None:
        super().__init__(data)
        self.fields["target"] = forms.ChoiceField(label="Means", choices=list(targets.items()))


@page("agents", of=AGENTS)
def slots(request: PageRequest, agent: Agent) -> HttpResponse:
    if removed := request.POST.get("remove"):
        verbs.set_slot(agent, removed, None, actor=request.actor)
        messages.success(request, f"Removed the slot {removed}.")
        return redirect("agent-slots", agent.id)
    choices = target_choices(request.application.contacts.order_by("slug"))
    form = SlotForm(submitted(request), choices)
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            verbs.set_slot(agent, name, target_from(form.cleaned_data["target"]), actor=request.actor)
            messages.success(request, f"Saved the slot {name}.")
            return redirect("agent-slots", agent.id)
    rows = [(slot, choices.get(target_text(slot))) for slot in agent.slots]
    return render(request, "agents/slots.html", {"agent": agent, "rows": rows, "form": form})
