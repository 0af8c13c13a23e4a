import pytest

from ledger import book
from ledger.models import Cause, Ledger, Status
from tests.support.ledgers import admit, make_ledger, python_agent, stage

COHORT = "0195a3c0-0000-7000-8000-000000000000"
PLACES = [
    ("read", Status.READY, ""),
    ("read", Status.FAILED, "Timed out"),
    ("check", Status.DEAD, "No total"),
    ("read", Status.IGNORED, "Spam"),
    ("check", Status.IGNORED, "Spam"),
    ("check", Status.IGNORED, "Copy"),
    ("done", Status.DONE, ""),
]


@pytest.fixture
def ledger(application):
    """The items k00 to k20, three in each place. The first ten are a cohort."""
    agent = python_agent(application)
    ledger = make_ledger(application, stage("read", agent), stage("check", agent))
    for group_id, numbers in (COHORT, range(10)), (None, range(10, 21)):
        Ledger.objects.update(intake_group_id=group_id)
        admit(ledger, {f"k{number:02}": {"number": number} for number in numbers})
    with book.opened(ledger.id, "test") as opened:
        for number, item in enumerate(ledger.items.order_by("id")):
            stage_id, status, error = PLACES[number % len(PLACES)]
            opened.move(item, status, Cause.ADVANCED, stage_id=stage_id, error=error, attempts=number % 3)
    return ledger
