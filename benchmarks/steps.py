"""Durable steps a second: items through three stages that do nothing, beside peers on the same PostgreSQL."""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.measure import median, metered, print_table, running
from tests.support.servers import Postgres, Redis

STAGES = 3
PEERS = {
    "DBOS, a queue": ("dbos_steps.py", "queue"),
    "DBOS, called from 4 threads": ("dbos_steps.py", "4"),
    "Procrastinate, 2 workers of 10": ("procrastinate_steps.py", "2x10"),
    "Procrastinate, 2 workers of 25": ("procrastinate_steps.py", "2x25"),
    "Celery, a message a step, 2 workers": ("celery_steps.py", "2"),
    "Celery, a message a step, 4 workers": ("celery_steps.py", "4"),
}


def stagewright(servers, workers, items, rounds, at_once=50):
    with running(servers, stages=STAGES, workers=workers, at_once=at_once) as (pipeline, _):
        return [pipeline.sweep(items, until="DONE") for _ in range(rounds)]


def peer(postgres, redis, script, tuning, items, rounds):
    """A peer is given a database. For each number on its input, it does that many items and prints the number."""
    database = postgres.create_database()
    command = [sys.executable, Path(__file__).with_name("peers") / script, postgres.url(database), tuning]
    env = os.environ | {"CELERY_BROKER_URL": redis.url}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def work(count):
            with metered() as reading:
                print(count, file=child.stdin, flush=True)
                if child.stdout.readline().strip() != str(count):
                    sys.exit(f"{script} did not finish its items.")
            return reading

        work(200)
        readings = [work(items) for _ in range(rounds)]
    postgres.drop_database(database)
    return readings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--only", default="", help="run only the rows whose name contains this")
    options = parser.parse_args()
    results = {}
    with Postgres(durable=True) as postgres, Redis() as redis:
        contenders = {
            "Stagewright, PostgreSQL, 1 worker": partial(stagewright, [postgres, redis], 1),
            "Stagewright, PostgreSQL, 1 worker, 500 at once": partial(stagewright, [postgres, redis], 1, at_once=500),
            "Stagewright, PostgreSQL, 2 workers": partial(stagewright, [postgres, redis], 2),
            "Stagewright, SQLite, 1 worker": partial(stagewright, [], 1),
            **{name: partial(peer, postgres, redis, *how) for name, how in PEERS.items()},
        }
        for name, run in contenders.items():
            if options.only in name:
                readings = run(options.items, options.rounds)
                results[name] = median(readings)
                print(f"{name}: {', '.join(f'{each.seconds:.2f} s' for each in readings)}", file=sys.stderr)

    steps = options.items * STAGES
    rivals = [reading for name, reading in results.items() if name in PEERS] or list(results.values())
    quickest, leanest = min(each.seconds for each in rivals), min(each.cpu_seconds for each in rivals)
    print_table(
        ["System", "Steps a second", "Times the quickest peer", "CPU ms a step", "Times the leanest peer"],
        [
            [
                name,
                f"{steps / reading.seconds:,.0f}",
                f"{quickest / reading.seconds:.1f}",
                f"{reading.cpu_seconds / steps * 1000:.2f}",
                f"{reading.cpu_seconds / leanest:.2f}",
            ]
            for name, reading in results.items()
        ],
    )


if __name__ == "__main__":
    main()
