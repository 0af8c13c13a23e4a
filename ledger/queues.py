"""The items that wait at a stage, in the order in which they are picked up."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from basics.prepared import Given, Prepared
from ledger.book import Book
from ledger.models import Item

_FRONT = Prepared(
    Item.objects.filter(
        ledger_id=Given("ledger"), generation=Given("generation"), stage_id=Given("stage"), due_at__isnull=False
    ).order_by("due_at", "id")
)


@dataclass(frozen=True)
class Queue:
    book: Book
    stage_id: str
    has_stored: bool
    """Whether the database has any, before the book's unsaved moves."""
    only_groups: Sequence[str] | None = None

    def stored(self) -> QuerySet[Item]:
        ledger = self.book.ledger
        items = ledger.items.filter(stage_id=self.stage_id, due_at__isnull=False).order_by("due_at", "id")
        items = items.exclude(group_id__in=ledger.held_groups) if ledger.held_groups else items
        return items if self.only_groups is None else items.filter(group_id__in=self.only_groups)

    def front(self, most: int) -> list[Item]:
        """Items that the book has just moved here are among them, so one write can record two moves."""
        ledger = self.book.ledger
        if ledger.held_groups or self.only_groups is not None:
            return list(self.stored()[:most])
        where = {"ledger": ledger.id, "generation": ledger.generation, "stage": self.stage_id}
        stored = _FRONT.first(most, **where) if self.has_stored else []
        if not (unsaved := self.book.unsaved_queue(self.stage_id)):
            return stored
        merged = {item.id: item for item in (*stored, *unsaved)}
        return sorted(merged.values(), key=lambda item: (item.due_at, item.id.int))[:most]
