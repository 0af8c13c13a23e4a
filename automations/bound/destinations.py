"""Where an automation's messages go: members' Inbox, mail and chats."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User

from accounts import contacts
from accounts.models import Contact, Member, Role
from automations.bound.outputs.documents import Destination
from automations.definition import Binding, OutputDestination
from automations.models import Automation
from basics.errors import Invalid, Refusal
from integrations import mail
from integrations.channels import Channel
from integrations.errors import NotApplied, OutcomeUnknown, ServiceError
from integrations.tools import ToolResult, in_thread
from runtime import alerts

EVERY_MEMBER = Destination(kind="INBOX")


@dataclass(frozen=True)
class Message:
    title: str
    text: str
    page: str
    """A path on this install."""


def of_binding(automation: Automation, binding: Binding) -> Sequence[Destination]:
    """Where this agent's `notify` goes. Raises `Invalid` when the binding names a place that does not exist."""
    application_id = automation.application_id
    if pinned := resolve([binding.output_destination] if binding.output_destination else [], application_id):
        return pinned
    named = automation.definition.destinations or resolve(binding.default_output_destinations, application_id)
    return named or [EVERY_MEMBER]


def resolve(given: Iterable[OutputDestination], application_id: UUID) -> list[Destination]:
    """A binding's own way to name places. One that gives only a `bindingId` names none."""
    found = []
    for each in given:
        if each.integration_config_id:
            found.append({"kind": "CHAT", "connection": each.integration_config_id, "channel": each.address or ""})
        elif each.participant_id:
            found.append({"kind": "EMAIL", "to": _address_of(application_id, each.participant_id)})
        elif each.address:
            found.append({"kind": "EMAIL", "to": each.address})
    return [Destination.parse(each) for each in found]


def _address_of(application_id: UUID, slug: str) -> str:
    try:
        address = contacts.find(application_id, slug).email
    except Refusal as missing:
        raise Invalid(missing.message) from None
    if not address:
        raise Invalid(f"The contact {slug} has no mail address.")
    return address


class Delivery:
    """One message on its way. Made in a transaction, which fills the Inbox, and then sent with no database."""

    def __init__(self, application_id: UUID, places: Sequence[Destination], message: Message, key: str) -> None:
        self._reached: list[str] = []
        self._missed: list[tuple[str, ServiceError]] = []
        self._to_send: list[tuple[str, Callable[[], Awaitable[ToolResult]]]] = []
        title, text, url = message.title, message.text, settings.STAGEWRIGHT_PUBLIC_URL + message.page
        if members := _members(application_id, places):
            alerts.raise_alert(application_id, key, title, text, message.page, members, mail_users=False)
            self._reached.append("Inbox")
        elif any(place.kind == "INBOX" for place in places):
            self._missed.append(("Inbox", NotApplied("No member has the role that the destination names.")))
        for address in _addresses(places):
            self._to_send.append((address, partial(in_thread, mail.send, address, title, f"{text}\n\n{url}")))
        for channel in _channels(places):
            try:
                self._to_send.append((channel.connection_slug, partial(channel.open(application_id), title, text, url)))
            except ServiceError as error:
                self._missed.append((channel.connection_slug, error))

    @property
    def goes_outside(self) -> bool:
        return bool(self._to_send)

    async def send(self) -> ToolResult:
        await asyncio.gather(*(self._try(name, send) for name, send in self._to_send))
        return self.result()

    def result(self) -> ToolResult:
        """Reaching anyone is a success. Raises `NotApplied` only when it provably reached nobody."""
        missed = [f"{name}: {error}" for name, error in self._missed]
        if self._reached:
            return ToolResult({"reached": sorted(self._reached), "missed": sorted(missed)})
        if all(isinstance(error, NotApplied) for _, error in self._missed):
            raise NotApplied(" ".join(["The message reached nobody.", *missed]))
        raise OutcomeUnknown(" ".join(missed))

    async def _try(self, name: str, send: Callable[[], Awaitable[ToolResult]]) -> None:
        try:
            await send()
        except ServiceError as error:
            self._missed.append((name, error))
        else:
            self._reached.append(name)


def tell_of_pause(automation: Automation, incident_key: str, title: str, text: str, link: str) -> None:
    """It only writes rows, which a tick delivers. The Admins are left out, as they get an alert of their own."""
    application_id, places = automation.application_id, automation.definition.destinations
    admins = alerts.admins_of(application_id)
    told = {admin.email.lower() for admin in admins}
    recipients: list[User | Contact | Channel] = [
        *(member for member in _members(application_id, places) if member not in admins),
        *(Contact(email=address) for address in _addresses(places) if address.lower() not in told),
        *_channels(places),
    ]
    if recipients:
        key = f"{incident_key}:destinations"
        alerts.raise_alert(application_id, key, title, text, link, recipients, mail_users=False)


def _members(application_id: UUID, places: Sequence[Destination]) -> list[User]:
    """An Application without members is its operators'."""
    ranks = [Role.values.index(place.role or Role.VIEWER) for place in places if place.kind == "INBOX"]
    if not ranks:
        return []
    members = list(Member.objects.filter(application_id=application_id, user__is_active=True).select_related("user"))
    named = [member.user for member in members if Role.values.index(member.role) >= min(ranks)]
    return named if members else alerts.admins_of(application_id)


def _addresses(places: Sequence[Destination]) -> list[str]:
    return list({place.to.lower(): place.to for place in places if place.to}.values())


def _channels(places: Sequence[Destination]) -> list[Channel]:
    return list(dict.fromkeys(Channel(place.connection, place.channel) for place in places if place.connection))
