"""Calls to Bitbucket Cloud's REST API."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from basics.documents import Document
from integrations import outbound, rest
from integrations.base import Link, WebAddress
from integrations.checkouts.forge import GitFolder, GitUrl
from integrations.errors import NotApplied


def _check_repository(name: str) -> str:
    if name and not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", name, re.ASCII):
        raise ValueError("Write the repository as workspace/name.")
    return name


class BitbucketConfig(Document):
    repository: Annotated[str, AfterValidator(_check_repository)] = Field(
        default="", description="As workspace/name. Tools use it by default."
    )
    email: str = Field(
        default="", title="Account's mail address", description="For a person's API token. An access token needs none."
    )
    base_url: WebAddress = Field(default="https://api.bitbucket.org/2.0", title="Base URL")
    git_url: GitUrl = None
    git_folder: GitFolder = ""


async def call(link: Link, method: str, repository: str, path: str = "", **content: Any) -> dict[str, Any]:
    if not (repository := repository or link.config.repository):
        raise NotApplied(f"Name a repository, or give the connection {link.slug} one.")
    try:
        url = rest.url_of(link, f"repositories/{_check_repository(repository)}{path}")
    except ValueError as wrong:
        raise NotApplied(str(wrong)) from None
    headers = {"Authorization": _authorization(link), "Accept": "application/json"}
    return dict(rest.json_of(await outbound.send(link, method, url, headers=headers, **content)))


def _authorization(link: Link) -> str:
    token = rest.secret(link, "token")
    return link.basic_auth(link.config.email, token) if link.config.email else f"Bearer {token}"
