from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.db import transaction

from accounts.access import OPERATOR
from automations.chains import exchange, projects, reads
from automations.management import terminal
from automations.management.commands.apply import SIGNS
from basics.errors import Invalid


class Command(terminal.Command):
    help = "Creates or updates chains from version 1 automation scripts, all or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="A script, or a project's folder that has .fire/automations.")
        parser.add_argument("--id", help="Of the one script to read from a project. Default: all of them.")
        parser.add_argument("--json", action="store_true", help="Print JSON.")
        terminal.add_application_arguments(parser)

    def handle(self, *, path: Path, **options: Any) -> None:
        application = terminal.chosen_application(options)
        files = projects.files_at(path, options["id"])
        scripts = {file: projects.read(file) for file in files}
        first_with: dict[str, Path] = {}
        for file, script in scripts.items():
            if first_with.setdefault(script.id, file) != file:
                raise Invalid(f"{first_with[script.id]} and {file} both have the id {script.id}.")
        with transaction.atomic():
            results = [exchange.import_script(application, script, actor=OPERATOR) for script in scripts.values()]
        if options["json"]:
            self.print_json(
                [
                    reads.describe(each.automation) | {"action": each.action, "warnings": each.warnings}
                    for each in results
                ]
            )
            return
        for each in results:
            steps = " → ".join(reads.step_names(each.automation.definition.bindings).values())
            self.say(f"{SIGNS[each.action]} chain {each.automation.slug}: {steps or 'no steps'}")
            for warning in each.warnings:
                self.say(f"    Note: {warning}")
