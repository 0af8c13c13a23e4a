from datetime import timedelta

import pytest

from automations.events import catalog
from integrations import registry
from integrations.base import SourceField
from integrations.events import EventPage, EventType
from tests.support import events


@pytest.fixture
def hook(application):
    return events.connect(application)


class Feed(EventType):
    """A polled event whose service is a list. An exception in it is raised when a poll gets that far."""

    id = display_name = "polled"
    quick_filter = "labels"
    fields = (SourceField(name="topic", label="Topic", default_value="all"), SourceField(name="mood", label="Mood"))
    sifting_fields = ("mood",)
    poll_every = timedelta(minutes=5)

    def __init__(self):
        self.happened, self.polls = [], 0

    def poll(self, link, parameters, cursor):
        self.polls += 1
        if cursor is None:
            yield EventPage([], str(len(self.happened)))
            return
        for position in range(int(cursor), len(self.happened)):
            event = self.happened[position]
            if isinstance(event, Exception):
                raise event
            yield EventPage([event() if callable(event) else event], str(position + 1))

    def latest(self, link, parameters):
        return self.happened[-1] if self.happened else None


@pytest.fixture
def feed(monkeypatch):
    feed, integration = Feed(), registry.integration("webhook")
    offered = catalog.types_of
    monkeypatch.setattr(catalog, "types_of", lambda each: [*offered(each), *([feed] if each is integration else [])])
    return feed
