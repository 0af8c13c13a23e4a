"""Files and folders that a chain's first step reads when its caller gives no input."""

# ruff: noqa: PTH113, PTH114, PTH117 (pathlib raises for a name that is too long, and os.path answers no)

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from accounts.access import Actor
from automations.chains.documents import Input
from automations.definition import Definition
from automations.models import Automation
from basics.values import clean_text

MAX_FILES = 100
MAX_FILE_BYTES = 64 * 1024
MAX_TOTAL_BYTES = 256 * 1024
MAX_FOLDERS = 1000

logger = logging.getLogger(__name__)


def require_allowed(automation: Automation, new: Definition, old: Definition | None, actor: Actor) -> None:
    """An Editor can use only what the operator has already given to one of the Application's chains."""
    added = set(new.inputs) - set(old.inputs if old else ())
    if added and not actor.is_operator:
        neighbours = Automation.objects.filter(application=automation.application_id)
        if added - {each for neighbour in neighbours for each in neighbour.definition.inputs}:
            actor.require_operator("point a chain's inputs at a file or folder")


def read(inputs: Sequence[Input]) -> list[dict[str, str]]:
    """The `path` and `text` of each file, in order, until a limit is reached. A `note` says what was left out."""
    found: list[dict[str, str]] = []
    room = MAX_TOTAL_BYTES
    for number, path in enumerate(file for each in dict.fromkeys(inputs) for file in _files(each)):
        if number == MAX_FILES or not room:
            return [*found, {"path": clean_text(str(path)), "text": "", "note": "Left out, with all that follow it."}]
        limit = min(room, MAX_FILE_BYTES)
        try:
            with path.open("rb") as file:
                content = file.read(limit + 1)
        except OSError as error:
            logger.warning("Skipped the input %s: %s.", path, error.strerror)
            continue
        entry = {"path": clean_text(str(path)), "text": content[:limit].decode("utf-8-sig", "replace")}
        if b"\0" in content:
            found.append(entry | {"text": "", "note": "Left out, because it is not UTF-8 text."})
        else:
            found.append(entry | ({"note": "Cut short."} if len(content) > limit else {}))
            room -= min(len(content), limit)
    return found


def is_there(each: Input) -> bool:
    """Never for a relative path, as a Windows one is here: it would depend on where the worker was started."""
    return os.path.isabs(each.path) and (os.path.isdir if each.type == "folder" else os.path.isfile)(each.path)


def _files(each: Input) -> Iterator[Path]:
    if not is_there(each):
        logger.warning("Skipped the input %s: there is no such %s.", each.path, each.type)
    elif each.type == "file":
        yield Path(each.path)
    else:
        yield from _below(each.path)


def _below(folder: str) -> Iterator[Path]:
    """Hidden files hold secrets such as `.env`, and a link could lead anywhere, so both are left out."""
    for parent, folders, names in islice(os.walk(folder), MAX_FOLDERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path) and not os.path.islink(path):
                yield path
