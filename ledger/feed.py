"""The ledger's side of the run loop."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from accounts import engine
from basics.prepared import Given, Prepared
from ledger import settling
from ledger.book import opened
from ledger.models import Ledger
from ledger.models.items import QUEUED
from ledger.pickup import PickUp
from ledger.starting import FEED
from runtime.feeds import ExchangingFeed, Job, Result

ACTOR = "engine"
NEGLECTED = timedelta(seconds=5)

_DUE = Prepared(
    Ledger.objects.filter(due_at__lte=Given("now")).order_by("due_at").values_list("id", flat=True), plan_once=True
)


class StageFeed(ExchangingFeed):
    name = FEED

    def due(self) -> Sequence[UUID]:
        return _DUE.all(now=timezone.now())

    def claim(self, owner_id: UUID, room: int) -> Sequence[Job]:
        # The loop that calls this looks again by itself, so there is nobody to ring for.
        with opened(owner_id, ACTOR, ring=False) as book:
            return PickUp(book, room).claim()

    def settle(self, owner_id: UUID, results: Sequence[Result]) -> None:
        with opened(owner_id, ACTOR, ring=False) as book:
            settling.settle(book, results)

    def exchange(self, owner_id: UUID, results: Sequence[Result], room: int) -> Sequence[Job] | None:
        with opened(owner_id, ACTOR, ring=False) as book:
            # Spend accounts come last in the order of locks, so nothing can be claimed once they are held.
            holds_accounts = settling.settle(book, results)
            return None if holds_accounts or book.ledger.due_at is None else PickUp(book, room).claim()


def tick() -> None:
    """Asking needs no slot, so it goes on where every worker is too full to look."""
    for ledger in Ledger.objects.filter(due_at__lte=timezone.now() - NEGLECTED):
        asks = [stage.id for stage in ledger.shape.stages if stage.ask]
        unasked = ledger.stage_tallies.filter(stage_id__in=asks, status__in=QUEUED, count__gt=0)
        if unasked.exists() and engine.current().running:
            StageFeed().claim(ledger.id, room=0)
