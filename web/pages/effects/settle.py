"""Did this actually happen? For one write, or for those of a stage."""

from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from accounts.models import Role
from automations.models import Automation
from automations.reads import ledger_of
from ledger import doubts
from ledger.reads import effects, items
from ledger.selection import Selection
from runtime import journal
from web.pages.automations.frame import AUTOMATIONS
from web.pages.base import PageRequest, done, page
from web.pages.effects.shown import stopped_at
from web.pages.forms import Form, submitted

LISTED = 100


def _outcome(yes: str, no: str) -> forms.Field:
    choices = [("LANDED", yes), ("DID_NOT_LAND", no)]
    return forms.ChoiceField(label="Did this actually happen?", choices=choices, widget=forms.RadioSelect)


class SettleForm(Form):
    outcome = forms.Field()  # It holds the first place for the one that `__init__` words.
    reason = forms.CharField(label="What you checked", max_length=300)
    externalRef = forms.CharField(label="Its id in the other system (optional)", max_length=500, required=False)

    def __init__(self, data: QueryDict | None, *, again: str) -> None:
        super().__init__(data)
        self.fields["outcome"] = _outcome("Yes, it happened. Do not send it again.", f"No, it did not. {again}")

    @property
    def finding(self) -> dict[str, Any]:
        answers = self.cleaned_data
        return {
            "landed": answers["outcome"] == "LANDED",
            "reason": answers["reason"],
            "external_ref": answers["externalRef"],
        }


class SettleManyForm(Form):
    outcome = _outcome("Yes, they all happened. Do not send them again.", "No, none did. A re-drive sends them.")
    reason = forms.CharField(label="What you checked", max_length=300)
    redrive = forms.BooleanField(label="Re-drive them afterwards", required=False, initial=True)
    all = forms.BooleanField(required=False)
    count = forms.IntegerField(widget=forms.HiddenInput)


@page("automations", of=AUTOMATIONS, read=Role.EDITOR)
def one(request: PageRequest, automation: Automation, item_id: str, effect: str) -> HttpResponse:
    found = effects.find(items.find(ledger_of(automation), item_id), effect)
    form = SettleForm(submitted(request), again="A re-drive sends it.")
    if form.is_valid():
        with form.refusals():
            journal.settle(found, actor=request.actor, **form.finding)
            return done(request, "Settled. Re-drive the item to finish it.")
    earlier = journal.may_repeat(found) if found.held_back else ()
    return render(request, "effects/settle.html", {"form": form, "effect": found, "earlier": earlier})


@page("automations", of=AUTOMATIONS, read=Role.EDITOR)
def many(request: PageRequest, automation: Automation, stage: str) -> HttpResponse:
    ledger, ticked = ledger_of(automation), request.POST.getlist("item")
    stopped = doubts.in_doubt(ledger, stopped_at(stage))
    total = stopped.count()
    form = SettleManyForm(submitted(request), initial={"count": total})
    if form.is_valid() and not (ticked or form.cleaned_data["all"]):
        form.add_error(None, "Tick the ones that you have checked.")
    if form.is_valid():
        answers = form.cleaned_data
        with form.refusals():
            result = doubts.settle_many(
                ledger,
                stopped_at(stage) if answers["all"] else Selection.parse({"itemIds": ticked}),
                confirm_count=answers["count"] if answers["all"] else len(ticked),
                landed=answers["outcome"] == "LANDED",
                reason=answers["reason"],
                redrive=answers["redrive"],
                actor=request.actor,
            )
            counted = ledger.shape.unit.counted(result.affected)
            return done(request, f"Settled {'and re-drove ' if answers['redrive'] else ''}{counted}.")
    listed = list(stopped.defer("data").order_by("id")[:LISTED])
    writes = doubts.effects_of(ledger, [item.id for item in listed])
    rows = [(item, writes[item.id], str(item.id) in ticked) for item in listed]
    context = {"form": form, "rows": rows, "total": total, "automation": automation}
    return render(request, "effects/settle_many.html", context)
