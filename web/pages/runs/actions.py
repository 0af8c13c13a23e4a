from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.models import Role
from automations.bound import memory, reads, verbs
from automations.models import Automation, Decision
from basics.errors import Conflict
from web.pages.automations.frame import AUTOMATIONS
from web.pages.base import PageRequest, done, page
from web.pages.effects.settle import SettleForm
from web.pages.forms import submitted


def fire(request: PageRequest, automation: Automation) -> HttpResponse:
    """With `dry` it is a dry run. That, and one with `open`, goes on to what it started."""
    is_dry = "dry" in request.POST
    decision = verbs.fire(automation, actor=request.actor, dry_run=is_dry, input=request.POST.get("input", ""))
    if decision.outcome != Decision.Outcome.FIRED:
        raise Conflict(f"{automation} did not fire. {decision.reason}")
    if not (is_dry or "open" in request.POST):
        return done(request, f"Fired {automation}.")
    started = list(decision.runs.values_list("id", flat=True))
    if len(started) == 1:
        return redirect("automation-run", automation.id, started[0])
    messages.success(request, f"Started {len(started)} runs, one for each agent.")
    return redirect("automation-runs", automation.id)


@page("automations", of=AUTOMATIONS)
@require_POST
def acknowledge(request: PageRequest, automation: Automation, run_id: str) -> HttpResponse:
    verbs.acknowledge(reads.find_run(automation, run_id), actor=request.actor)
    return done(request, "Acknowledged. It has left the Inbox.")


@page("automations", of=AUTOMATIONS, read=Role.EDITOR)
def settle(request: PageRequest, automation: Automation, run_id: str, effect: str) -> HttpResponse:
    run = reads.find_run(automation, run_id)
    found, form = reads.find_effect(run, effect), SettleForm(submitted(request), again="A later run can send it.")
    if form.is_valid():
        with form.refusals():
            verbs.settle(run, found, actor=request.actor, **form.finding)
            return done(request, "Settled.")
    return render(request, "effects/settle.html", {"form": form, "effect": found})


@page("automations", of=AUTOMATIONS)
@require_POST
def clear_memory(request: PageRequest, automation: Automation) -> HttpResponse:
    memory.clear(automation, actor=request.actor)
    return done(request, "Cleared its memory. The next run starts with none.")


@page("automations", of=AUTOMATIONS)
@require_POST
def replace_webhook(request: PageRequest, automation: Automation) -> HttpResponse:
    verbs.rotate_webhook(automation, actor=request.actor)
    return done(request, "It has a new URL. The old one no longer works.")
