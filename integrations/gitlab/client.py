"""Calls to GitLab's REST API."""

from functools import partial
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import Field

from basics.documents import Document
from integrations import outbound, rest
from integrations.base import Link, WebAddress
from integrations.checkouts.forge import GitFolder, GitUrl
from integrations.errors import NotApplied
from integrations.payloads import text


class GitLabConfig(Document):
    project: str = Field(
        default="",
        coerce_numbers_to_str=True,
        description="As group/name. Its labels are offered, and tools use it by default.",
    )
    identity: str = Field(default="", title="Our own username", description="What this user writes starts nothing.")
    base_url: WebAddress = Field(default="https://gitlab.com", title="Base URL")
    git_url: GitUrl = None
    git_folder: GitFolder = ""


async def get(link: Link, url: httpx2.URL) -> httpx2.Response:
    return await outbound.send(link, "GET", url, headers=_signed_in(link))


async def post(link: Link, url: httpx2.URL, body: dict[str, Any]) -> httpx2.Response:
    return await outbound.send(link, "POST", url, headers=_signed_in(link), json=body)


def _signed_in(link: Link) -> dict[str, str]:
    return {"Authorization": f"Bearer {rest.secret(link, 'token')}"}


def labels(link: Link) -> list[str]:
    if not link.config.project:
        raise NotApplied(f"Give the connection {link.slug} a project to see its labels.")
    url = rest.url_of(link, f"api/v4/projects/{quote(link.config.project, safe='')}/labels", per_page=100)
    pages = rest.linked_pages(partial(get, link), url)
    return [text(label, "name") for page in pages for label in rest.json_of(page, list)]
