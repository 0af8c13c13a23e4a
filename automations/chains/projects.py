"""Scripts on disk: one file, or a project's `.fire/automations/{id}.json`."""

# ruff: noqa: PTH112 (pathlib raises for a name that is too long, and os.path answers no)

import os
from pathlib import Path

from automations.chains.documents import is_file_name
from automations.chains.scripts import MAX_BYTES, Script
from basics.errors import Invalid

FOLDER = Path(".fire", "automations")


def read(path: Path) -> Script:
    try:
        with path.open("rb") as file:
            return Script.read(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    except Invalid as invalid:
        raise Invalid(f"{path}: {invalid.message}", fields=invalid.fields) from None


def write(script: Script, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script.to_text(), encoding="utf-8")
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror}.") from None


def files_at(path: Path, script_id: str | None = None) -> list[Path]:
    """The file itself. For a project it is the script with that id, or all of them."""
    if script_id is not None:
        return [file_of(path, script_id)]
    if not os.path.isdir(path):
        return [path]
    names = sorted(file.stem for file in (path / FOLDER).glob("[!.]*.json"))
    if not names:
        raise Invalid(f"There are no scripts in {path / FOLDER}.")
    return [file_of(path, name) for name in names]


def file_of(project: Path, script_id: str) -> Path:
    """A project may be someone else's checkout, so neither an id nor a link in it may lead elsewhere."""
    if not os.path.isdir(project):
        raise Invalid(f"There is no folder {project}.")
    if not is_file_name(script_id):
        raise Invalid(f"The id {script_id} cannot name a file in {FOLDER}.")
    path = project / FOLDER / f"{script_id}.json"
    if Path(os.path.realpath(path)).parent != project.resolve() / FOLDER:
        raise Invalid(f"{path} leads outside {FOLDER}, through a link.")
    return path
