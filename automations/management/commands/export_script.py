from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from automations.chains import exchange, projects, reads
from automations.management import terminal
from automations.models import Automation
from basics.errors import Invalid


class Command(terminal.Command):
    help = "Writes a chain as a version 1 automation script: to standard output, to a file or into a project."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("automation", nargs="?", help="Its slug, id or script id. With --project, default: all.")
        where = parser.add_mutually_exclusive_group()
        where.add_argument("--output", type=Path, metavar="FILE")
        where.add_argument("--project", type=Path, metavar="FOLDER", help="Write .fire/automations/{id}.json in it.")
        terminal.add_application_arguments(parser)

    def handle(self, *, output: Path | None, project: Path | None, **options: Any) -> None:
        if not options["automation"] and not project:
            raise Invalid("Name a chain, or give --project to export all of them.")
        scripts = [exchange.export_script(each) for each in _chosen(options)]
        if not output and not project:
            self.stdout.write(scripts[0].to_text())
            return
        paths = [projects.file_of(project, script.id) if project else Path(str(output)) for script in scripts]
        for script, path in zip(scripts, paths, strict=True):
            projects.write(script, path)
            self.say(f"Wrote {path}")


def _chosen(options: dict[str, Any]) -> list[Automation]:
    chains = reads.chains_of(terminal.chosen_application(options).id)
    if options["automation"]:
        return [reads.by_script_id(options["automation"], chains) or terminal.chosen_automation(options)]
    if not chains:
        raise Invalid("This Application has no chains.")
    return chains
