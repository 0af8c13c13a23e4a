"""GitLab's webhook and its events."""

import re
from typing import Any

from basics import paths
from integrations import payloads, signatures
from integrations.base import Link
from integrations.events import Delivery, Event, LabelledEvent, Receipt, Webhook, require_signature
from integrations.payloads import required, text

# A body does not say whether its user is a bot, but GitLab names its own by a pattern.
_BOT = re.compile(r"(project|group)_\d+_bot\w*|service_account_\w+|(support|alert)-bot|gitlab[\w-]*-bot", re.IGNORECASE)


class IssueOpened(LabelledEvent):
    id = "issue_opened"
    display_name = "Issue opened"


class MergeRequestOpened(LabelledEvent):
    id = "merge_request_opened"
    display_name = "Merge request opened"


class CommentCreated(LabelledEvent):
    id = "comment_created"
    display_name = "Comment created"


_TYPES = {
    ("issue", "open"): IssueOpened.id,
    ("work_item", "open"): IssueOpened.id,
    ("merge_request", "open"): MergeRequestOpened.id,
    ("note", "create"): CommentCreated.id,
    ("note", ""): CommentCreated.id,  # Before 16.11, a note had no action.
}


class GitLabWebhook(Webhook):
    def verify(self, link: Link, secret: str, delivery: Delivery) -> None:
        if secret.startswith(signatures.STANDARD_PREFIX):
            signatures.require_standard(secret, delivery)
        else:
            require_signature(delivery.headers.get("X-Gitlab-Token"), secret)

    def read(self, link: Link, delivery: Delivery, payload: Any) -> Receipt:
        thing = paths.read(payload, "object_attributes")
        if not (type := _TYPES.get((text(payload, "object_kind"), text(thing, "action")))):
            return Receipt()
        author, written = text(payload, "user.username"), text(thing, "note", "description")
        is_bot = bool(_BOT.fullmatch(author) or paths.read(thing, "system"))
        labels = (payloads.names(payload, at, "title") for at in ("labels", "issue.labels", "merge_request.labels"))
        event = Event(
            type,
            required(payload, "object_attributes.id"),
            title=text(payload, "object_attributes.title", "issue.title", "merge_request.title", "commit.title"),
            text=written,
            author=author,
            url=text(thing, "url"),
            labels=next(filter(None, labels), []),
            payload=payload,
            automatic=payloads.why_automatic(link.config.identity, author, is_bot=is_bot, written=written),
        )
        return Receipt([event])
