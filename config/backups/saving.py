"""Writing a backup of an install that may be running."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.conf import settings
from django.utils import timezone

from basics import disk
from basics.errors import Conflict, Invalid
from config import home
from config.backups import layout

_STAGING = ".backup"
_ON_POSTGRESQL = "Use pg_dump, then copy files/ from the data folder, and keep STAGEWRIGHT_SECRET_KEY with them."


def save(target: Path, *, say: Callable[[str], object]) -> layout.Manifest:
    """The target appears whole or not at all, and only its owner can read it."""
    database = layout.database_path(on_postgresql=_ON_POSTGRESQL)
    try:
        _check_target(target)
        with home.in_use(settings.STAGEWRIGHT_HOME), _staging() as staging:
            if not database.exists():
                raise Conflict(f"There is nothing to back up in {settings.STAGEWRIGHT_HOME}.")
            say("Copying the database.")
            manifest = _snapshot(database, staging)
            say("Writing the backup.")
            _pack(staging, target)
    except OSError as error:
        raise Conflict(f"No backup was written to {target}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise Conflict(f"No backup was written, because the database cannot be copied: {error}.") from error
    return manifest


def _check_target(target: Path) -> None:
    if not target.parent.is_dir():
        raise Invalid(f"There is no folder {target.parent}.")
    if any(target.resolve().is_relative_to(folder.resolve()) for folder in layout.folders().values()):
        raise Invalid(f"{target} is in a folder that is backed up. Choose another place.")
    if target.exists() and not _is_backup(target):
        raise Invalid(f"{target} exists and is not a Stagewright backup, so it was left alone. Choose another name.")


def _is_backup(path: Path) -> bool:
    if path.is_file():
        with suppress(BadZipFile), ZipFile(path) as archive:
            return layout.MANIFEST in archive.namelist()
    return False


@contextmanager
def _staging() -> Iterator[Path]:
    """Among the stored files, because a hard link cannot leave their disk."""
    files = layout.folders()["files"]
    files.mkdir(exist_ok=True)
    with home.alone_in(files, otherwise="Another backup is being made."):
        staging = files / _STAGING
        shutil.rmtree(staging, ignore_errors=True)  # Left by a backup that was killed.
        staging.mkdir(mode=0o700)
        try:
            yield staging
        finally:
            shutil.rmtree(staging)


def _snapshot(database: Path, staging: Path) -> layout.Manifest:
    """A file is stored before its row and deleted after it, so files are held on both sides of the moment copied."""
    with closing(layout.connect(database)) as live, closing(sqlite3.connect(staging / layout.DATABASE)) as copy:
        _hold_files(staging)
        live.execute("BEGIN")  # The first read fixes the moment. It holds up no writer.
        live.execute("SELECT count(*) FROM django_migrations").fetchone()
        made_at = timezone.now()
        _hold_files(staging)
        live.backup(copy)
        live.execute("ROLLBACK")
        layout.check_pages(copy)
    if (examples := layout.folders()["examples"]).is_dir():
        shutil.copytree(examples, staging / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    files = sum(path.is_file() for path in staging.glob("*/**/*"))
    manifest = layout.Manifest(format=layout.FORMAT, made_at=made_at, files=files)
    (staging / layout.MANIFEST).write_text(manifest.model_dump_json())
    (staging / layout.SECRET_KEY).write_text(f"{settings.SECRET_KEY}\n")
    return manifest


def _hold_files(staging: Path) -> None:
    """A link keeps a file that is deleted meanwhile, and gets the rest of one that is still being written."""
    files = layout.folders()["files"]
    for path in [path for top in files.iterdir() if top != staging for path in (top, *top.rglob("*"))]:
        if path.is_file():
            link = staging / "files" / path.relative_to(files)
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError, FileNotFoundError):
                link.hardlink_to(path)


def _pack(staging: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".stagewright-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for path in sorted(staging.rglob("*")):
                if path.is_file():
                    archive.write(path, path.relative_to(staging))
        disk.flush(draft)
        draft.replace(target)
    disk.flush(target.parent)
