from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from accounts.models import Scope
from automations.chains import exchange, reads, verbs
from automations.chains.documents import Chain, Edge, Input
from automations.chains.scripts import Script
from automations.definition import Binding
from automations.models import Automation
from basics.documents import Document
from web.api.calls import Call
from web.api.operations import operation
from web.api.wire import Json, Page, whole


class ChainSummary(Chain):
    """A library chain or a placement. Either is an automation, which a trigger's routes edit, fire and delete."""

    id: UUID
    slug: str
    display_name: str
    steps: list[str] = Field(description="Their names, in the order that they run.")
    warning: str | None = Field(description="Set when its edges disagree with that order.")

    @classmethod
    def of(cls, automation: Automation) -> "ChainSummary":
        return cls.model_validate(reads.describe(automation))


class SavedChain(ChainSummary):
    action: Literal["created", "updated", "unchanged"]
    warnings: list[str]


class DeployChainRequest(Document):
    """What is left out stays as it is saved."""

    bindings: tuple[Binding, ...] = Field(default=(), description="In any order.")
    edges: tuple[Edge, ...] = ()
    inputs: tuple[Input, ...] = ()
    expected_version: int | None = None


@operation(Scope.TRIGGERS_READ)
def list_chains(call: Call) -> Page[ChainSummary]:
    """List an Application's chains and placements"""
    return whole(map(ChainSummary.of, reads.chains_of(call.application.id)))


@operation(Scope.TRIGGERS_WRITE)
def import_script(call: Call, body: Annotated[Json, Script]) -> SavedChain:
    """Create or update a chain from a version 1 script"""
    imported = exchange.import_script(call.application, Script.of(body), actor=call.actor)
    return _saved(imported.automation, imported.action, list(imported.warnings))


@operation(Scope.TRIGGERS_READ)
def export_script(call: Call) -> Annotated[Json, Script]:
    """Get a chain as a version 1 script"""
    return exchange.export_script(call.automation).to_json()


@operation(Scope.TRIGGERS_WRITE)
def deploy_chain(call: Call, body: DeployChainRequest) -> SavedChain:
    """Save a chain's steps in the order that its edges spell"""
    changes = body.model_dump(mode="json", include=body.model_fields_set - {"expected_version"})
    saved = verbs.deploy(call.automation, changes, actor=call.actor, expected_version=body.expected_version)
    return _saved(saved.automation, "updated", list(saved.warnings))


@operation(Scope.TRIGGERS_READ)
def list_placements(call: Call) -> Page[ChainSummary]:
    """List the placements that were made from a chain"""
    return whole(map(ChainSummary.of, reads.placements_of(call.automation)))


@operation(Scope.TRIGGERS_WRITE, status=201)
def place_chain(call: Call, body: verbs.Place) -> SavedChain:
    """Copy a library chain onto the Tools page or into the Power Strip"""
    saved = verbs.place(call.automation, body, actor=call.actor)
    return _saved(saved.automation, "created", list(saved.warnings))


def _saved(automation: Automation, action: str, warnings: list[str]) -> SavedChain:
    return SavedChain.model_validate(reads.describe(automation) | {"action": action, "warnings": warnings})
