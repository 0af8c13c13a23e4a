"""What an automation's definition says about outputs."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from accounts.models import Role
from basics.documents import Document, Slug, check_mail_address

KEYS_OF_KIND = {"INBOX": ("role",), "EMAIL": ("to",), "CHAT": ("connection", "channel")}


class Caps(Document):
    """How many of each output one run may make. With 0, the run is not offered it."""

    notify: int = Field(default=1, ge=0, le=100)
    create_work_item: int = Field(default=0, ge=0, le=1000)
    open_pull_request: int = Field(default=0, ge=0, le=3)
    needs_attention: int = Field(default=1, ge=0, le=100)

    @model_validator(mode="before")
    @classmethod
    def _takes_the_outputs_own_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {to_camel(key) if key in cls.model_fields else key: cap for key, cap in given.items()}


class Destination(Document):
    """Where `notify` sends its message."""

    kind: Literal["INBOX", "EMAIL", "CHAT"]
    role: Role | None = Field(default=None, description="INBOX: only members with this role or a higher one.")
    to: str = Field(default="", max_length=254, description="EMAIL: one address.")
    connection: Slug | None = Field(default=None, description="CHAT: a Slack, Teams or ntfy connection.")
    channel: str = Field(default="", max_length=200, description="CHAT: in place of the connection's default.")

    @field_validator("to")
    @classmethod
    def _is_one_address(cls, to: str) -> str:
        return check_mail_address(to.strip())

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if stray := [key for key, value in self if value and key not in ("kind", *KEYS_OF_KIND[self.kind])]:
            raise ValueError(f"A destination of the kind {self.kind} does not take {stray[0]}.")
        if self.kind != "INBOX" and not getattr(self, needed := KEYS_OF_KIND[self.kind][0]):
            raise ValueError(f"A destination of the kind {self.kind} needs {needed}.")
        return self
