"""Jira's webhook and its events."""

from typing import Any

from basics import paths
from integrations import payloads, signatures
from integrations.base import Link
from integrations.events import Delivery, Event, LabelledEvent, Receipt, Webhook, require_signature
from integrations.payloads import required, text


class IssueCreated(LabelledEvent):
    id = "issue_created"
    display_name = "Issue created"


class CommentCreated(LabelledEvent):
    id = "comment_created"
    display_name = "Comment created"
    description = "Jira Cloud may leave the issue's labels out of a comment. Filter in the webhook's JQL instead."


# The event's type, and the paths of its id, its text and its author.
_KINDS = {
    "jira:issue_created": (IssueCreated.id, "issue.id", "issue.fields.description", "user"),
    "comment_created": (CommentCreated.id, "comment.id", "comment.body", "comment.author"),
}


class JiraWebhook(Webhook):
    def verify(self, link: Link, secret: str, delivery: Delivery) -> None:
        expected = f"sha256={signatures.hex_digest(secret, delivery.body)}"
        require_signature(delivery.headers.get("X-Hub-Signature"), expected)

    def read(self, link: Link, delivery: Delivery, payload: Any) -> Receipt:
        if not (kind := _KINDS.get(text(payload, "webhookEvent"))):
            return Receipt()
        type, id_path, text_path, author_path = kind
        author = paths.read(payload, author_path)
        known_as = (text(author, key) for key in ("accountId", "name", "emailAddress"))
        is_bot = text(author, "accountType") == "app"
        event = Event(
            type,
            required(payload, id_path),
            title=text(payload, "issue.fields.summary", "issue.key"),
            text=_plain(paths.read(payload, text_path)).strip(),
            author=text(author, "displayName", "name"),
            url=_page(payload),
            labels=[str(label) for label in payloads.members(payload, "issue.fields.labels")],
            payload=payload,
            automatic=payloads.why_automatic(link.config.identity, *known_as, is_bot=is_bot),
        )
        return Receipt([event])


def _page(payload: Any) -> str:
    site, is_api, _ = text(payload, "issue.self").partition("/rest/api/")
    comment = text(payload, "comment.id")
    query = f"?focusedCommentId={comment}" if comment else ""
    return f"{site}/browse/{text(payload, 'issue.key')}{query}" if is_api else ""


def _plain(node: Any) -> str:
    """Text comes as it is, or as a tree in the Atlassian Document Format."""
    if isinstance(node, str):
        return node
    inside = text(node, "text", "attrs.text", "attrs.url") + "".join(map(_plain, payloads.members(node, "content")))
    return inside + ("\n" if text(node, "type") in ("paragraph", "heading", "codeBlock", "hardBreak") else "")
