from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from config.backups.saving import save


class Command(BaseCommand):
    help = "Writes a one-machine install to one file, while it runs: database, secret key, attachments and uploads."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="An earlier backup of that name is replaced.")

    def handle(self, *, file: Path, **options: Any) -> None:
        manifest = save(file, say=lambda line: self.stderr.write(line, style_func=str))
        self.stdout.write(
            f"Backed up to {file} ({file.stat().st_size / 1e6:,.1f} MB). Stored files in it: {manifest.files:,}.\n"
            "It holds the secret key, so keep it as you would a password."
        )
