from typing import Literal

from pydantic import Field

from accounts.models import Scope
from basics.documents import Document
from integrations import registry
from ledger.reads import connection_health
from ledger.reads.connection_health import HEALTHY, UNKNOWN, Finding
from web.api.calls import Call
from web.api.operations import operation
from web.api.wire import Instant, Page, whole


class ConnectionHealth(Document):
    integration_config_id: str
    display_name: str
    since: Instant | None = Field(description="When it was first rejected.")


class CredentialHealth(ConnectionHealth):
    integration_id: str
    health: Literal["HEALTHY", "UNKNOWN", "REAUTH_REQUIRED", "QUOTA_EXCEEDED"]


class ModelHealth(ConnectionHealth):
    provider_id: str
    health: Literal["HEALTHY", "UNKNOWN", "INVALID_API_KEY", "MODEL_NOT_FOUND", "QUOTA_EXCEEDED"]


@operation(Scope.AGENTS_READ)
def get_credential_health(call: Call) -> Page[CredentialHealth]:
    """Get what runs have shown about an agent's other connections"""
    return whole(
        CredentialHealth.model_validate(
            _shared(each) | {"integration_id": each.connection.integration_id, "health": _as_credential(each.health)}
        )
        for each in connection_health.of_agent(call.agent)
        if not _is_model(each)
    )


@operation(Scope.AGENTS_READ)
def get_llm_config_health(call: Call) -> Page[ModelHealth]:
    """Get what runs have shown about an agent's model connection"""
    return whole(
        ModelHealth.model_validate(
            _shared(each) | {"provider_id": each.connection.integration_id, "health": each.health}
        )
        for each in connection_health.of_agent(call.agent)
        if _is_model(each)
    )


def _as_credential(health: str) -> str:
    return health if health in (HEALTHY, UNKNOWN, "QUOTA_EXCEEDED") else "REAUTH_REQUIRED"


def _is_model(finding: Finding) -> bool:
    return finding.connection.integration_id in registry.model_service_ids()


def _shared(finding: Finding) -> dict[str, object]:
    connection = finding.connection
    return {"integration_config_id": connection.slug, "display_name": str(connection), "since": finding.since}
