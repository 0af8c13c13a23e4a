"""GitHub's webhook, and the events that people cause."""

from typing import Any

from integrations import payloads, signatures
from integrations.base import Link
from integrations.events import Delivery, Event, LabelledEvent, Receipt, Webhook, require_signature
from integrations.github import runs
from integrations.payloads import required, text


class IssueOpened(LabelledEvent):
    id = "issue_opened"
    display_name = "Issue opened"


class PullRequestOpened(LabelledEvent):
    id = "pull_request_opened"
    display_name = "Pull request opened"


class CommentCreated(LabelledEvent):
    id = "comment_created"
    display_name = "Comment created"
    description = "On an issue, or in a pull request's conversation."


# The event's type, the key of what was written, and the key of what has the title and the labels.
_KINDS = {
    ("issues", "opened"): (IssueOpened.id, "issue", "issue"),
    ("pull_request", "opened"): (PullRequestOpened.id, "pull_request", "pull_request"),
    ("issue_comment", "created"): (CommentCreated.id, "comment", "issue"),
}


class GitHubWebhook(Webhook):
    def verify(self, link: Link, secret: str, delivery: Delivery) -> None:
        expected = f"sha256={signatures.hex_digest(secret, delivery.body)}"
        require_signature(delivery.headers.get("X-Hub-Signature-256"), expected)

    def read(self, link: Link, delivery: Delivery, payload: Any) -> Receipt:
        kind = delivery.headers.get("X-GitHub-Event", ""), text(payload, "action")
        if kind == ("workflow_run", "completed"):
            return Receipt([runs.event_of(payload)])
        if kind not in _KINDS:
            return Receipt()
        type, written, subject = _KINDS[kind]
        event = Event(
            type,
            required(payload, f"{written}.id"),
            title=text(payload, f"{subject}.title"),
            text=text(payload, f"{written}.body"),
            author=text(payload, f"{written}.user.login"),
            url=text(payload, f"{written}.html_url"),
            labels=payloads.names(payload, f"{subject}.labels", "name"),
            payload=payload,
            automatic=why_automatic(link, payload[written]),
        )
        return Receipt([event])


def why_automatic(link: Link, written: Any) -> str:
    login, is_bot = text(written, "user.login"), text(written, "user.type") == "Bot"
    return payloads.why_automatic(link.config.identity, login, is_bot=is_bot, written=text(written, "body"))
