"""The source `imap_messages`: each message of a folder, in order of arrival. No flag is read or changed."""

import imaplib
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from imap_tools.errors import MailboxUidsError
from imap_tools.query import AND

from basics.errors import Invalid
from basics.values import shorten
from integrations import keys
from integrations.base import Likeness, Link, Listing, Page, Record, Source, SourceField, pagefuls
from integrations.errors import ServiceError
from integrations.imap import messages, session
from integrations.imap.session import Folder

MESSAGES_AT_ONCE = 50
MAX_MESSAGE_BYTES = 100_000_000
_SAME_IN_A_COPY = ("from", "date", "subject", "text", "attachments")
RESCANNED = "The mailbox was renumbered or the folder changed, so it was read again from the start."


class ImapMessages(Source):
    id = "imap_messages"
    display_name = "Messages in a mailbox"
    description = "Each mail of a folder, with its attachments."
    supports_start_from = True
    fields = (
        SourceField(
            name="search",
            label="Search",
            initial_value="ALL",
            help_text='An IMAP search, such as ALL, FROM "billing@example.com" or SUBJECT invoice.',
        ),
        SourceField(name="folder", label="Folder", help_text="By default the connection's, which is usually INBOX."),
    )

    def check(self, listing: Listing) -> None:
        for path, text in ("query", listing.query.strip()), ("parameters.folder", listing.answer("folder")):
            if not text.isprintable():
                raise Invalid.at(path, "This must be one line of text.")

    def pages(self, link: Link, listing: Listing) -> Iterator[Page]:
        self.check(listing)
        name = listing.answer("folder") or link.config.mailbox
        with session.opened(link, name) as folder, keys.SeenKeys() as seen:
            prefix = f"{name}:{folder.validity}:"
            last = re.fullmatch(re.escape(prefix) + "([0-9]+)", listing.cursor or "")
            if listing.cursor and not last:
                yield Page((), f"{prefix}0", RESCANNED)
            uids = _search(folder, listing, after=int(last[1]) if last else 0)
            records = (record for uid in uids if (record := _record(folder, uid, listing.start_from)))
            for page in pagefuls(records, MESSAGES_AT_ONCE):
                page = [replace(each, repeated=not seen.add(each.key or "")) for each in page]
                yield Page(page, f"{prefix}{page[-1].cursor_value}")
            if uids:
                yield Page((), f"{prefix}{uids[-1]}")


def _search(folder: Folder, listing: Listing, *, after: int) -> list[int]:
    criteria = f"UID {after + 1}:* ({listing.query.strip() or 'ALL'})"
    if listing.start_from:
        # The server compares days in a timezone of its own.
        criteria += f" {AND(date_gte=(listing.start_from - timedelta(days=1)).date())}"
    try:
        found = folder.box.uids(criteria, "US-ASCII" if criteria.isascii() else "UTF-8")
    except imaplib.IMAP4.abort:
        raise
    except (imaplib.IMAP4.error, MailboxUidsError) as error:
        raise ServiceError(f"The mail server refused the search: {shorten(str(error), 300)}") from None
    # A range that ends in * always takes in the newest message, also when that is before its start.
    return sorted(uid for uid in map(int, found) if uid > after)


def _record(folder: Folder, uid: int, start_from: datetime | None) -> Record | None:
    """None for one that has been deleted since the search, or that arrived before the start."""
    position, wanted = f"UID {uid}", f"(INTERNALDATE BODY.PEEK[]<0.{MAX_MESSAGE_BYTES + 1}>)"
    status, answer = folder.box.client.uid("FETCH", str(uid), wanted)
    raw = next((each[1] for each in answer if isinstance(each, tuple)), None)
    if raw is None:
        if not folder.box.uids(position):
            return None
        why = f"The mail server did not hand over this message. It answered {status} {shorten(repr(answer), 200)}."
        return replace(keys.unreadable(f"{folder.validity}:{uid}", position, why), cursor_value=str(uid))
    received = _received(b" ".join(each[0] if isinstance(each, tuple) else each for each in answer))
    if start_from and received and received < start_from:
        return None
    if len(raw) > MAX_MESSAGE_BYTES:
        head = messages.read(raw[:100_000], position)
        record = replace(head, unreadable="The mail is larger than 100 MB.").carrying([])
    else:
        record = messages.read(raw, position)
    data = record.data | {"received": received and received.isoformat()}
    return replace(record, data=data, cursor_value=str(uid), likeness=Likeness(_SAME_IN_A_COPY, received))


def _received(answer: bytes) -> datetime | None:
    found = re.search(rb'INTERNALDATE "([^"]+)"', answer)
    moment = parsedate_to_datetime(found[1].decode().replace("-", " ", 2)) if found else None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)
