"""Which run a log line is about. Logging is set up before the models are, so this imports none."""

import logging
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

from django.db import transaction

if TYPE_CHECKING:
    from runtime.models import Run

logger = logging.getLogger(__name__)

current_run: "ContextVar[Run | None]" = ContextVar("current_run", default=None)
"""Each run's task sets it, and the threads that work for the run inherit it."""

_LEVELS = {"FAILED": logging.WARNING, "REFUSED": logging.INFO}


def note_endings(ended: Iterable["Run"]) -> None:
    """A line for each run that went wrong. It waits for the commit, because a settle can be tried again."""
    for run in ended:
        if level := _LEVELS.get(run.status):
            transaction.on_commit(partial(_note, level, run))


def _note(level: int, run: "Run") -> None:
    logger.log(level, "Run %s: %s", run.status.lower(), " ".join(run.error.split()), extra={"_run": run})
