"""Settling a set and claiming the next in one transaction."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger import audit, book
from ledger.feed import StageFeed
from runtime.models import Period
from runtime.spend.limits import open_account
from tests.support import ledgers as do
from tests.support.spend import paid_agent

pytestmark = [pytest.mark.django_db, pytest.mark.engine]


def exchange(ledger, jobs, room=100, **result):
    return StageFeed().exchange(ledger.id, [do.result_of(job, **result) for job in jobs], room)


@pytest.fixture
def ledger(application):
    agent = do.python_agent(application)
    return do.make_ledger(application, do.stage("a", agent), do.stage("b", agent, maxRunning=3))


def test_an_item_that_moves_on_is_claimed_again_with_its_whole_history(ledger):
    [item] = do.admit(ledger, 1)
    [job] = exchange(ledger, do.claim(ledger))
    assert (job.run.stage_id, job.run.attempt) == ("b", 1)
    assert exchange(ledger, [job]) == []
    assert do.causes(item) == ["ADMITTED", "CLAIMED", "ADVANCED", "CLAIMED", "ADVANCED"]
    assert audit.problems() == []


def test_items_that_already_waited_go_first_and_the_cap_counts_those_that_just_left(ledger):
    items = do.admit(ledger, 8)
    at_a = do.claim(ledger)
    at_b = exchange(ledger, at_a[:5])
    assert [job.run.subject_id for job in at_b] == [item.id for item in items[:3]]
    again = exchange(ledger, at_b + at_a[5:])
    assert [job.run.subject_id for job in again] == [item.id for item in items[3:6]]
    assert audit.problems() == []


def test_nothing_is_claimed_while_spend_accounts_are_locked(ledger):
    do.admit(ledger, 1)
    assert exchange(ledger, do.claim(ledger), cost=5) is None
    assert do.where(ledger) == {("b", "READY"): 1}


def test_the_item_of_a_late_result_can_be_claimed_while_a_group_runs_out_of_money(application, time_machine):
    stages = do.stage("free", do.python_agent(application)), do.stage("paid", paid_agent(application).slug)
    ledger = do.make_ledger(application, *stages, policy={"retrySeconds": 0})
    do.admit(ledger, 1)
    late = do.claim(ledger)
    do.outlive_leases(time_machine)
    with book.opened(ledger.id, "test") as opened:
        opened.ledger.intake_group_id = open_account("group", {Period.TOTAL: 0}).id
        opened.admit("dear", "", {}, stage_id="paid")

    assert len(exchange(ledger, late)) == 1
    assert do.where(ledger) == {("free", "CLAIMED"): 1, ("paid", "READY"): 1}
    assert audit.problems() == []


def test_a_set_of_any_size_takes_as_many_queries(application):
    agent, counts = do.python_agent(application), []
    for size in 2, 60:
        ledger = do.make_ledger(application, do.stage("a", agent), do.stage("b", agent))
        do.admit(ledger, size)
        jobs = do.claim(ledger)
        with CaptureQueriesContext(connection) as queries:
            assert len(exchange(ledger, jobs)) == size
        counts.append(len(queries))
    assert counts[0] == counts[1] <= 20
