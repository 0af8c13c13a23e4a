import fcntl
import os
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandParser
from django.db import connections

from accounts.tenants import default_application
from basics.errors import Conflict
from config import first_start, home
from config.celery import BROKER_FOLDER
from config.management.serving import add_address_arguments, address, require_free_port
from config.supervisor import Supervisor

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Command(BaseCommand):
    help = "Sets Stagewright up if it is new, and runs the web server, a worker and the scheduler until stopped."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_address_arguments(parser)
        parser.add_argument("--no-example", action="store_true", help="Do not load the example on first start.")

    def handle(self, *, host: str, port: int, no_example: bool, **options: Any) -> None:
        reachable = LOOPBACK_OF.get(host, host)
        url = os.environ.get("STAGEWRIGHT_PUBLIC_URL") or f"http://{address(reachable, port)}"
        program = [sys.executable, sys.argv[0]]
        commands = {
            "web": [*program, "web", "--supervised", "--host", host, "--port", str(port)],
            "worker": [*program, "worker", "--supervised"],
            "scheduler": [*program, "beat", "--supervised"],
        }
        env = {**os.environ, "STAGEWRIGHT_PUBLIC_URL": url}
        env.pop("STAGEWRIGHT_ADMIN_PASSWORD", None)

        with home.in_use(settings.STAGEWRIGHT_HOME), _alone_in_home():
            require_free_port(host, port)
            self.prepare(example=not no_example)
            with Supervisor(commands, env) as supervisor:
                announced = False
                while supervisor.watch():
                    if not announced and (announced := _accepts(reachable, port)):
                        self.say(f"Stagewright is running at {url} (Ctrl-C stops it).")
                self.say("Stopping. Runs in flight get a moment to finish; Ctrl-C again ends them now.")

    def prepare(self, *, example: bool) -> None:
        self.say(f"Starting, with data in {settings.STAGEWRIGHT_HOME}")
        shutil.rmtree(BROKER_FOLDER, ignore_errors=True)
        call_command("migrate", verbosity=0, interactive=False)
        application = default_application()
        if first_start.is_due():
            if example:
                first_start.start_example()
            if password := first_start.create_admin(application):
                self.say(f"Sign in as {first_start.ADMIN} with this password, which is shown only once: {password}")
            else:
                self.say(f"Sign in as {first_start.ADMIN} with the password in STAGEWRIGHT_ADMIN_PASSWORD.")
        connections.close_all()

    def say(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


@contextmanager
def _alone_in_home() -> Iterator[None]:
    with (settings.STAGEWRIGHT_HOME / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"Another `up` is using {settings.STAGEWRIGHT_HOME}. Stop it, or set another STAGEWRIGHT_HOME."
            ) from None
        yield


def _accepts(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
