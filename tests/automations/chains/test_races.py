from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from accounts.access import OPERATOR
from automations.chains import verbs
from automations.models import Automation
from tests.support.chains import imported

pytestmark = [pytest.mark.engine, pytest.mark.django_db(transaction=True)]


def twice_at_once(work):
    start = Barrier(2)

    def racer(_):
        start.wait(60)
        try:
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(racer, range(2)))


def test_two_imports_make_one_chain_and_two_placements_take_two_slots(application):
    assert sorted(twice_at_once(lambda: imported(application).action)) == ["created", "unchanged"]

    chain = Automation.objects.get()
    placed = twice_at_once(lambda: verbs.place(chain, verbs.Place(host_surface="acfm"), actor=OPERATOR))
    assert {each.automation.definition.chain.host_slot_ref for each in placed} == {"1", "2"}
