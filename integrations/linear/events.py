"""Linear's webhook and its events."""

import json
from datetime import timedelta
from typing import Any

from basics import paths
from integrations import payloads, signatures
from integrations.base import Link
from integrations.events import Delivery, Event, EventType, LabelledEvent, Receipt, Webhook, require_signature
from integrations.payloads import required, text

TOLERANCE = timedelta(minutes=1)


class IssueCreated(LabelledEvent):
    id = "issue_created"
    display_name = "Issue created"


class CommentCreated(EventType):
    id = "comment_created"
    display_name = "Comment created"


_TYPES = {("Issue", "create"): IssueCreated.id, ("Comment", "create"): CommentCreated.id}


class LinearWebhook(Webhook):
    def verify(self, link: Link, secret: str, delivery: Delivery) -> None:
        require_signature(delivery.headers.get("Linear-Signature"), signatures.hex_digest(secret, delivery.body))
        # The timestamp in the header is not signed. The one in the body is.
        try:
            stamp = text(json.loads(delivery.body), "webhookTimestamp")
        except (ValueError, RecursionError):
            stamp = ""
        signatures.require_fresh(stamp, delivery, TOLERANCE, per_second=1000)

    def read(self, link: Link, delivery: Delivery, payload: Any) -> Receipt:
        if not (type := _TYPES.get((text(payload, "type"), text(payload, "action")))):
            return Receipt()
        written = text(payload, "data.description", "data.body")
        known_as = text(payload, "actor.id", "data.creatorId", "data.userId"), text(payload, "actor.email")
        by_app = text(payload, "actor.type").lower() in ("oauthclient", "integration")
        is_bot = by_app or bool(paths.read(payload, "data.botActor"))
        event = Event(
            type,
            required(payload, "data.id"),
            title=text(payload, "data.title", "data.issue.title"),
            text=written,
            author=text(payload, "actor.name", "data.user.name"),
            url=text(payload, "url", "data.url"),
            labels=payloads.names(payload, "data.labels", "name"),
            payload=payload,
            automatic=payloads.why_automatic(link.config.identity, *known_as, is_bot=is_bot, written=written),
        )
        return Receipt([event])
