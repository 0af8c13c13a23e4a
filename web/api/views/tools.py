from pydantic import Field

from accounts.engine import ActionType
from accounts.models import Scope
from basics.documents import Document
from web.api.calls import Call
from web.api.operations import operation
from web.api.wire import Json, Page, whole


class Tool(Document):
    id: str
    description: str
    action_type: ActionType = Field(description="The most that it can do. Fixed arguments can lower it.")
    arguments: Json = Field(description="A JSON Schema.")
    must_fix: list[str] = Field(description="The arguments that a grant has to set.")
    needs_approval: bool
    takes_idempotency_header: bool


@operation(Scope.TRIGGERS_READ, Scope.AGENTS_READ)
def list_tools(call: Call) -> Page[Tool]:
    """List the tools that an integration's connections can grant"""
    return whole(
        Tool(
            id=tool.id,
            description=tool.description,
            action_type=tool.action_type,
            arguments=tool.arguments.model_json_schema(),
            must_fix=list(tool.must_fix),
            needs_approval=tool.needs_approval,
            takes_idempotency_header=tool.takes_idempotency_header,
        )
        for tool in call.integration.tools
    )
