"""How long one item takes through three stages that do nothing, on an idle system."""

import argparse
import random
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime

from benchmarks import events
from benchmarks.measure import print_table
from tests.support.servers import Postgres, Redis, wait_until

WARM_UP = 5
FINISHED = "SELECT admitted_at FROM ledger_item WHERE key = '{}' AND status = 'DONE'"


def one_item(install, database, key):
    """Milliseconds until another process can see it finished: from its admission, and from sending its event."""
    # A pause of any length, so that items meet the scheduler's tick as often as they would by chance.
    time.sleep(random.uniform(0.3, 0.6))
    sent = time.time()
    events.send(install.port, key)
    found = []
    wait_until(lambda: found.extend(database.execute(FINISHED.format(key))) or found, "the item", every=0.002)
    seen, [(admitted_at,)] = time.time(), found
    admitted = datetime.fromisoformat(str(admitted_at)).replace(tzinfo=UTC).timestamp()
    return (seen - admitted) * 1000, (seen - sent) * 1000


def measure(servers, items):
    with events.listening(servers, stages=3) as install, closing(install.connect()) as database:
        times = [one_item(install, database, f"item-{n}") for n in range(WARM_UP + items)][WARM_UP:]
    admitted, sent = zip(*times, strict=True)
    figures = statistics.median(admitted), statistics.quantiles(admitted, n=10)[-1], statistics.median(sent)
    return [f"{figure:.0f}" for figure in figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=50)
    parser.add_argument("--only", default="", help="run only the rows whose name contains this")
    options = parser.parse_args()
    with Postgres(durable=True) as postgres, Redis() as redis:
        systems = {"PostgreSQL and Redis": [postgres, redis], "SQLite and Redis": [None, redis], "SQLite alone": []}
        table = [[name, *measure(each, options.items)] for name, each in systems.items() if options.only in name]
    print_table(["System", "Median ms from admission", "p90 ms", "Median ms from sending the event"], table)


if __name__ == "__main__":
    main()
