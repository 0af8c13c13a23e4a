"""How a log record is written: as a line to read or as JSON, with what it is about and without secrets."""

import logging
import re
import sys
from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest
from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from runtime.logs import current_run

HIDDEN = "[hidden]"

_SUBJECTS = {"stage": "item_id", "bound": "bound_run_id"}
"""What a run of each feed works on."""
_IDS_IN_URLS = {"item": "item_id", "item_id": "item_id", "record": "run_id", "run_id": "run_id"}
_SECRETS_IN_URLS = "token", "secret"
# Neither reaches past a quote or a backslash, so JSON stays JSON.
_PASSWORD_IN_URL = re.compile(r'(://[^\s/:@"\\]*:)[^\s/"\\]+(?=@)')
_API_TOKEN = re.compile(r"sw_[\w-]{43}")


class Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("{asctime} {levelname} {name}: {message}", style="{")

    def formatMessage(self, record: logging.LogRecord) -> str:
        about = " ".join(f"{name}={value}" for name, value in _about(record).items())
        return super().formatMessage(record) + (f" [{about}]" if about else "")

    def format(self, record: logging.LogRecord) -> str:
        return _without_secrets(super().format(record), record)


class Json(JsonFormatter):
    def __init__(self) -> None:
        # A request would be written with its query string.
        hidden = [*RESERVED_ATTRS, "request"]
        super().__init__(["message"], rename_fields={"exc_info": "traceback"}, reserved_attrs=hidden)

    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        log_data["time"] = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        log_data |= {"level": record.levelname, "logger": record.name}
        super().add_fields(log_data, record, message_dict)
        log_data |= {"command": "".join(sys.argv[1:2]), "pid": record.process} | _about(record)

    def format(self, record: logging.LogRecord) -> str:
        return _without_secrets(super().format(record), record)


def _about(record: logging.LogRecord) -> dict[str, object]:
    run = getattr(record, "_run", None) or current_run.get()
    if run is None:
        return {_IDS_IN_URLS[name]: value for name, value in _url_parts(record).items() if name in _IDS_IN_URLS}
    about = {
        "run_id": run.id,
        **({_SUBJECTS[run.feed]: run.subject_id} if run.feed in _SUBJECTS else {}),
        "stage_id": run.stage_id,
        "agent": run.agent_slug,
        "attempt": run.attempt,
    }
    return {name: value for name, value in about.items() if value}


def _url_parts(record: logging.LogRecord) -> dict[str, Any]:
    request = getattr(record, "request", None)
    return request.resolver_match.kwargs if isinstance(request, HttpRequest) and request.resolver_match else {}


def _without_secrets(line: str, record: logging.LogRecord) -> str:
    for name, value in _url_parts(record).items():
        if name in _SECRETS_IN_URLS:
            line = line.replace(f"/{value}", f"/{HIDDEN}")
    return _API_TOKEN.sub(HIDDEN, _PASSWORD_IN_URL.sub(rf"\1{HIDDEN}", line))
