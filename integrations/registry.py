"""Finds the integrations: the folders of this package, and the plug-ins that other packages declare."""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from basics.errors import Invalid
from integrations.base import Integration, Source
from integrations.llm import ModelService

ENTRY_POINT_GROUP = "stagewright.integrations"

T = TypeVar("T")


def integrations() -> list[Integration]:
    return list(_catalog()[0].values())


def sources() -> list[tuple[Integration, Source]]:
    return list(_catalog()[1].values())


def integration(id: str) -> Integration:
    return _pick("integration", _catalog()[0], id)


def source(id: str) -> tuple[Integration, Source]:
    return _pick("source", _catalog()[1], id)


def model_service_ids() -> list[str]:
    return [each.id for each in integrations() if isinstance(each, ModelService)]


def chat_ids() -> list[str]:
    return [each.id for each in integrations() if each.chat]


def _pick(noun: str, known: dict[str, T], id: str) -> T:
    if id not in known:
        raise Invalid(f'There is no {noun} "{id}". Choose one of: {", ".join(sorted(known))}.')
    return known[id]


@cache
def _catalog() -> tuple[dict[str, Integration], dict[str, tuple[Integration, Source]]]:
    parts = _built_in() + _plug_ins()
    by_id: dict[str, Integration] = {}
    offered: dict[str, tuple[Integration, Source]] = {}
    for part in parts:
        if isinstance(part, Integration):
            _add(by_id, part.id, part)
            for each in part.sources:
                _add(offered, each.id, (part, each))
    for part in parts:
        if isinstance(part, Source):
            if part.integration_id not in by_id:
                raise ImproperlyConfigured(f"The source {part.id} must name an installed integration_id.")
            _add(offered, part.id, (by_id[part.integration_id], part))
    return by_id, offered


def _add(known: dict[str, T], id: str, entry: T) -> None:
    if id in known:
        raise ImproperlyConfigured(f'Two integrations or sources have the id "{id}". Uninstall one of the plug-ins.')
    known[id] = entry


def _built_in() -> list[Integration | Source]:
    folders = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.ispkg]
    found = (getattr(import_module(f"{__package__}.{name}"), "integration", None) for name in folders)
    return [each for each in found if isinstance(each, Integration)]


def _plug_ins() -> list[Integration | Source]:
    parts = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        part = entry.load()
        if not isinstance(part, Integration | Source):
            raise ImproperlyConfigured(f"The plug-in {entry.value} must be an instance of Integration or of Source.")
        parts.append(part)
    return parts
