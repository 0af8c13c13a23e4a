"""How quickly signed events from many senders at once are answered, and whether each becomes exactly one item."""

import argparse
import hmac
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from benchmarks.measure import IDLE_AGENT, apply, metered, print_table, stages_of
from tests.support.install import Install
from tests.support.servers import Postgres, Redis, wait_until

SECRET = "the-benchmark-secret"
WARM_UP = 200
EVENT = {"kind": "INTEGRATION_EVENT", "integrationId": "webhook", "integrationConfigId": "in", "eventType": "received"}
HOOK = {"id": "in", "integrationId": "webhook", "secrets": {"webhookSecret": {"env": "HOOK_SECRET"}}}


@contextmanager
def listening(servers, *, stages):
    """A running install whose one automation takes signed events. The ledger is audited afterwards."""
    automation = EVENT | {"slug": "events", "active": True, "workShape": {"stages": stages_of(IDLE_AGENT, stages)}}
    with Install(*servers, env={"HOOK_SECRET": SECRET}) as install:
        apply(install, {"connections": [HOOK], "agents": [IDLE_AGENT], "automations": [automation]})
        install.start("web", "beat", "worker")
        yield install
        install.run("verify_ledger")


def send(port, key):
    """Returns the seconds from connecting until the answer is read."""
    body = json.dumps({"id": key, "lines": [{"number": n, "text": "Paper, toner and pens"} for n in range(100)]})
    headers = {"X-Signature": hmac.new(SECRET.encode(), body.encode(), "sha256").hexdigest()}
    started = time.perf_counter()
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/hooks/default/in", body, headers)
        response = connection.getresponse()
        answer = response.read()
    assert response.status == 200, answer
    return time.perf_counter() - started


def send_all(install, keys, senders, *, total):
    """Returns each answer's time, how long the sending took, and how long until `total` items were finished."""
    finished = "SELECT sum(count) FROM ledger_stagetally WHERE status = 'DONE'"
    with metered() as working:
        with metered() as sending, ThreadPoolExecutor(senders) as threads:
            times = list(threads.map(lambda key: send(install.port, key), keys))
        wait_until(lambda: install.sql(finished) == [(total,)], "the items", 900, every=0.05)
    return times, sending.seconds, working.seconds


def measure(servers, events, senders):
    with listening(servers, stages=1) as install:
        send_all(install, [f"warm-{n}" for n in range(WARM_UP)], senders, total=WARM_UP)
        times, sending, working = send_all(install, range(events), senders, total=WARM_UP + events)
        [(items,)] = install.sql("SELECT count(*) FROM ledger_item")
        assert items == WARM_UP + events
    percentiles = statistics.quantiles(times, n=100, method="inclusive")
    answers = [f"{seconds * 1000:,.0f}" for seconds in (percentiles[49], percentiles[98], max(times))]
    return [f"{events / sending:,.0f}", *answers, f"{items - WARM_UP:,}", f"{working:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2000)
    parser.add_argument("--senders", type=int, default=20)
    parser.add_argument("--only", default="", help="Only the database whose name has this in it.")
    asked = parser.parse_args()
    with Postgres(durable=True) as postgres, Redis() as redis:
        table = [
            [database, *measure(servers, asked.events, asked.senders)]
            for database, servers in {"PostgreSQL": [postgres, redis], "SQLite": []}.items()
            if asked.only.lower() in database.lower()
        ]
    headings = ["Events a second", "Median ms", "p99 ms", "Slowest ms", "Items", "Seconds until the last is finished"]
    print_table(["Database", *headings], table)


if __name__ == "__main__":
    main()
