"""Finding the replies that people wrote to our own mails."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.core.exceptions import SuspiciousOperation
from django.utils.html import strip_tags
from imap_tools.message import MailMessage
from imap_tools.query import AND
from mailparser_reply import EmailReplyParser

from integrations import keys
from integrations.attachments import MAX_BYTES
from integrations.base import Link
from integrations.imap import messages, session

AT_ONCE = 200
MOST_READ = 30_000
"""Characters from the top of a mail, which is where a reply stands."""

_PARSER = EmailReplyParser(languages=["en", "de", "fr", "es", "it", "nl"])


@dataclass(frozen=True)
class Reply:
    id: str
    token: str
    sender: str
    text: str


@dataclass(frozen=True)
class Found:
    replies: list[Reply]
    cursor: str
    has_more: bool


def fetch(link: Link, cursor: str, *, since: datetime, is_token: Callable[[str], bool]) -> Found:
    """The mails with a token, 32 hex digits, in their references. Of any other mail, only the headers are read."""
    with session.opened(link, link.config.mailbox) as folder:
        # The server compares days in a timezone of its own.
        uids = folder.uids_after(cursor, AND(date_gte=(since - timedelta(days=1)).date()))
        if not (taken := uids[:AT_ONCE]):
            return Found([], cursor, False)
        replies = []
        for head in list(folder.box.fetch(uid_list=[*map(str, taken)], mark_seen=False, headers_only=True, bulk=True)):
            words = re.findall(r"\b[0-9a-f]{32}\b", f"{_header(head, 'in-reply-to')} {_header(head, 'references')}")
            token = next(filter(is_token, words[:50]), None)
            if token and head.uid and not messages.why_automatic(head.obj):
                whole = folder.box.fetch(uid_list=[head.uid], mark_seen=False) if head.size_rfc822 <= MAX_BYTES else ()
                text = "".join(map(own_words, whole))
                identity = keys.fingerprint([_header(head, "message-id"), head.date_str, head.from_, text])
                replies.append(Reply(identity, token, head.from_.lower(), text))
        return Found(replies, folder.cursor_at(taken[-1]), len(uids) > AT_ONCE)


def own_words(mail: MailMessage) -> str:
    """Without what it quotes, which holds the question and its records' text."""
    text = (mail.text or _as_text(mail.html[: MOST_READ * 10]))[:MOST_READ]
    latest = _PARSER.read(f"\n{text}").replies[0]
    lines = [] if latest.headers else latest.content.splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith(">")).strip()


def _as_text(markup: str) -> str:
    above_quote = re.split(r"(?i)<blockquote", markup)[0].rpartition("</head>")[2]
    try:
        return html.unescape(strip_tags(re.sub(r"(?i)<(?=br|/?p\b|/?div|li)", "\n<", above_quote)))
    except SuspiciousOperation:
        # One mail of tangled markup must not hold up those behind it.
        return ""


def _header(mail: MailMessage, name: str) -> str:
    return str(mail.obj.get(name, "")).strip()
