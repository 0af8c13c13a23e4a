from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from accounts import engine
from accounts.access import OPERATOR


class Command(BaseCommand):
    help = "Pauses the engine: signals are recorded, and nothing fires or is picked up. Runs in flight finish."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--resume", action="store_true", help="End the pause.")

    def handle(self, *, resume: bool, **options: Any) -> None:
        now = engine.change({"paused": not resume}, actor=OPERATOR)
        self.stdout.write(f"The engine is {'running' if now.running else 'paused' if now.paused else 'turned off'}.")
