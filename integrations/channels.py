"""A place in a chat that Stagewright itself writes to."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from uuid import UUID

from basics.errors import Invalid
from integrations import connections, registry
from integrations.chat import Chat
from integrations.errors import NotApplied, ServiceError
from integrations.models import Connection
from integrations.tools import ToolResult

Announce = Callable[[str, str, str], Awaitable[ToolResult]]
"""Takes a title, a text and the address of a page."""


@dataclass(frozen=True)
class Channel:
    connection_slug: str
    name: str = ""
    """Empty for the connection's default."""

    def check(self, application_id: UUID) -> tuple[Connection, Chat, str]:
        """Raises `Invalid`, under `connection` or `channel`."""
        slug = self.connection_slug
        connection = Connection.objects.filter(application_id=application_id, slug=slug).first()
        if connection is None:
            raise Invalid.at("connection", f"This Application has no connection {slug}.")
        if (chat := registry.integration(connection.integration_id).chat) is None:
            raise Invalid.at("connection", f"{slug} is no chat. Choose a Slack, Teams or ntfy connection.")
        if not (name := self.name.strip() or connection.config.get("defaultChannel", "")):
            raise Invalid.at("channel", f"Name a channel, or give the connection {slug} a defaultChannel.")
        if problem := chat.why_no_channel(name):
            raise Invalid.at("channel", problem)
        return connection, chat, name

    def open(self, application_id: UUID) -> Announce:
        """What it returns needs no database. Either may raise a `ServiceError`."""
        try:
            connection, chat, name = self.check(application_id)
        except Invalid as invalid:
            raise NotApplied(next(iter(invalid.fields.values()), [invalid.message])[0]) from None
        link = connections.link_of(connection)

        async def announce(title: str, text: str, url: str) -> ToolResult:
            try:
                return await chat.announce(link, name, title, text, url)
            except ServiceError as error:
                error.args = (link.redact(str(error)),)
                raise

        return announce
