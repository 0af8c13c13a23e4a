from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from accounts.access import OPERATOR
from automations.chains import reads, verbs
from automations.chains.documents import POWER_STRIP, SURFACES, TOOLS
from automations.management import terminal
from automations.models import Automation

ACTIONS = {
    "list": "List an Application's chains and placements.",
    "deploy": "Put a chain's steps in the order that its connections spell.",
    "place": "Copy a library chain onto the Tools page or into the Power Strip.",
    "remove": "Remove a placement.",
}
ON = {"tools": TOOLS, "strip": POWER_STRIP}


class Command(terminal.Command):
    help = "Lists, deploys and places chains. `automation fire` runs one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = terminal.add_actions(parser, ACTIONS)
        terminal.add_application_arguments(actions.pop("list"))
        for each in actions.values():
            terminal.add_automation_arguments(each)
        actions["place"].add_argument("--on", choices=ON, default="tools", help="Default: tools.")
        actions["place"].add_argument("--slot", help="Of the Power Strip. Default: the first free one.")
        actions["place"].add_argument("--scope", default="global", help="global, or project:NAME.")
        actions["place"].add_argument("--name", default="", help="Default: the original's.")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "list":
            self._show(reads.chains_of(terminal.chosen_application(options).id), options)
            return
        automation = terminal.chosen_automation(options)
        if action == "remove":
            verbs.remove(automation, actor=OPERATOR)
            self.note("Removed:")
            self._show([automation], options)
            return
        if action == "deploy":
            saved = verbs.deploy(automation, {}, actor=OPERATOR)
        else:
            where = {"hostSurface": ON[options["on"]], "hostSlotRef": options["slot"]}
            where |= {"scopeId": options["scope"], "displayName": options["name"]}
            saved = verbs.place(automation, verbs.Place.parse(where), actor=OPERATOR)
        self._show([saved.automation], options)
        for warning in saved.warnings:
            self.note(f"Note: {warning}")

    def _show(self, chains: Sequence[Automation], options: dict[str, Any]) -> None:
        described = [reads.describe(each) for each in chains]
        if options["json"]:
            self.print_json(described)
        elif not described:
            self.say("There are no chains.")
        else:
            self.table([("SLUG", "WHERE", "SLOT", "SCOPE", "STEPS"), *map(_row, described)])


def _row(chain: dict[str, Any]) -> tuple[str, ...]:
    steps = " → ".join(chain["steps"]) + (" (its connections disagree)" if chain["warning"] else "")
    return chain["slug"], SURFACES[chain["hostSurface"]], chain["hostSlotRef"] or "-", chain["scopeId"], steps
