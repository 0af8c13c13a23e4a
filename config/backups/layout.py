"""What a backup holds, and where each part lives in a one-machine install."""

import sqlite3
from pathlib import Path

from django.conf import settings
from pydantic import AwareDatetime, BaseModel

from basics.errors import Conflict
from config.environment import SQLITE

FORMAT = 1
MANIFEST = "stagewright-backup.json"
DATABASE = "stagewright.sqlite3"
SECRET_KEY = "secret-key"


class Manifest(BaseModel):
    format: int
    made_at: AwareDatetime
    files: int
    """How many there are in the folders."""


def folders() -> dict[str, Path]:
    """By their names in a backup."""
    return {"files": Path(settings.MEDIA_ROOT), "examples": settings.STAGEWRIGHT_HOME / "examples"}


def database_path(*, on_postgresql: str) -> Path:
    database = settings.DATABASES["default"]
    if database["ENGINE"] != SQLITE:
        raise Conflict(f"This install is on PostgreSQL, and this command is for SQLite. {on_postgresql}")
    return Path(str(database["NAME"])).resolve()


def connect(path: Path) -> sqlite3.Connection:
    """Unlike Django's connection, it never creates the file."""
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=30, isolation_level=None)


def check_pages(database: sqlite3.Connection) -> None:
    if (finding := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(finding)
