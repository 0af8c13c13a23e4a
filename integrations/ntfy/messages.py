"""Publishing to a topic."""

import re
from typing import Any

import httpx2
from pydantic import Field

from basics.documents import Document
from basics.values import shorten
from integrations import outbound, payloads, rest
from integrations.base import Link, WebAddress
from integrations.chat import Chat
from integrations.errors import NotApplied
from integrations.tools import ToolResult

TOKEN = "accessToken"
MOST_BYTES = 4096
"""The server makes an attachment of a longer message, or refuses it."""

_TOPIC = r"[-_A-Za-z0-9]{1,64}"


class NtfyConfig(Document):
    default_channel: str = Field(
        default="", pattern=f"^({_TOPIC})?$", title="Default topic", description="Letters, digits, - and _."
    )
    base_url: WebAddress = Field(default="https://ntfy.sh", title="Base URL")


class NtfyChat(Chat):
    """A topic stands for a channel. On an open server its name is all that guards it, so no result repeats it."""

    secret = ""
    most_characters = MOST_BYTES

    async def post(self, link: Link, channel: str, text: str, thread: str = "") -> ToolResult:
        if len(text.encode()) > MOST_BYTES:
            raise NotApplied(f"The text is longer than {MOST_BYTES:,} bytes.")
        return await self._publish(link, channel, message=text)

    async def write_to(self, link: Link, address: str, text: str, thread: str = "") -> ToolResult:
        return await self.post(link, address, text)

    async def announce(self, link: Link, channel: str, title: str, text: str, url: str) -> ToolResult:
        if len(text.encode()) > MOST_BYTES:
            text = text.encode()[: MOST_BYTES - len("…".encode())].decode(errors="ignore") + "…"
        return await self._publish(link, channel, title=shorten(title, 200), message=text, click=url)

    def why_no_channel(self, channel: str) -> str:
        return "" if re.fullmatch(_TOPIC, channel) else "A topic is up to 64 letters, digits, - and _."

    async def _publish(self, link: Link, topic: str, **message: str) -> ToolResult:
        if problem := self.why_no_channel(topic):
            raise NotApplied(problem)
        published = rest.json_of(await call(link, "POST", "", json={"topic": topic, **message}))
        return ToolResult({"id": payloads.text(published, "id")}, payloads.text(published, "id"))


async def call(link: Link, method: str, path: str, **content: Any) -> httpx2.Response:
    headers = {"Authorization": f"Bearer {link.secrets[TOKEN]}"} if TOKEN in link.secrets else {}
    return await outbound.send(link, method, rest.url_of(link, path), headers=headers, **content)
