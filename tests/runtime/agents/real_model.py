"""A model stage against a real server. Its name keeps it out of the usual run: see docs/development.md."""

import os

import pytest

from accounts.access import OPERATOR
from integrations import connections
from runtime.agents import verbs
from runtime.models import Run
from tests.support import ledgers

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.timeout(900)]

INVOICES = {"A-1": {"text": "Total: 42.5"}, "A-2": {"text": "Paper, 3 boxes. Total: 130"}}


@pytest.fixture
def work_through(application):
    def run(instruction, *, max_tokens=40, **stage):
        service = {"id": "llm", "integrationId": "openai", "config": {"baseUrl": os.environ["MODEL_URL"]}}
        model = {
            "connection": "llm",
            "name": os.environ["MODEL_NAME"],
            "maxOutputTokens": max_tokens,
            "price": {"input": 1, "output": 5},
            "output": "PROMPTED",
        }
        connections.create(application, service, actor=OPERATOR)
        verbs.create(application, {"id": "reader", "kind": "MODEL", "model": model}, actor=OPERATOR)
        ledger = ledgers.make_ledger(
            application, ledgers.stage("read", "reader", instruction=instruction, **stage), policy={"maxAttempts": 1}
        )
        ledgers.admit(ledger, INVOICES)
        ledgers.work(slots=1)
        items = [ledgers.item(ledger, key) for key in INVOICES]
        for item in items:
            run = Run.objects.get(subject_id=item.id)
            print(
                f"\n{item.key}: {item.status} {item.last_error}\n  {run.steps.count()} calls, ending in {run.answer!r}"
            )
            assert item.cost == run.input_tokens * 1000 + run.output_tokens * 5000 > 0
        return items

    return run


def test_good_answers_advance(work_through):
    items = work_through('Reply with exactly {"advance": true}')

    assert "DONE" in {item.status for item in items}


def test_an_item_advances_with_its_value_or_fails_with_a_reason(work_through):
    for item in work_through("Find the total.", produces=[{"path": "total", "type": "NUMBER"}]):
        if item.status == "DONE":
            assert isinstance(item.data["total"], int | float)
        else:
            assert item.last_error and item.data == INVOICES[item.key]


def test_answers_that_are_cut_off_advance_nothing(work_through):
    for item in work_through("Describe the invoice.", max_tokens=2):
        assert item.status == "DEAD"
        assert "cut off at 2 tokens" in item.last_error
