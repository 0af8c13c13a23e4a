"""Many slow runs at once: time beside the ideal, a worker's memory and connections, and a small automation's wait."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple

import psutil

from benchmarks.measure import IDLE_AGENT, Pipeline, median, peaks, print_table
from benchmarks.services import SlowService
from tests.support.install import Install
from tests.support.servers import Postgres, Redis, wait_until

CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'"
MODEL_SECONDS = 5


def http_agent(servers, service, workers, *, items=1000, stages=3, at_once=200, rounds=3):
    connection = {"id": "slow", "integrationId": "http", "config": {"baseUrl": f"{service.url}/1"}}
    agent = {"id": "slow", "kind": "HTTP", "connection": "slow", "path": "/step", "maxCostUsd": 0.001}
    budgets = {"budgets": [{"period": "DAILY", "amount": 100}]}
    with Install(*servers, env={"STAGEWRIGHT_CONCURRENCY": str(at_once // workers)}) as install:
        pipeline = Pipeline(install, stages, agent=agent | budgets, connections=[connection])
        install.start("web", "beat", *["worker"] * workers)
        pipeline.sweep(at_once, until="DONE")
        seconds, cpu_seconds = astuple(median([pipeline.sweep(items, until="DONE") for _ in range(rounds)]))
        install.run("verify_ledger")
    ideal = items * stages / at_once
    figures = f"{ideal:.1f}", f"{seconds:.1f}", f"{seconds / ideal:.2f}", f"{cpu_seconds / items / stages * 1000:.1f}"
    return [f"{workers} of {at_once // workers} at once", *figures]


def model_agent(servers, service, *, items=3000, at_once=500):
    connection = {"id": "llm", "integrationId": "openai", "config": {"baseUrl": f"{service.url}/{MODEL_SECONDS}"}}
    model = {"connection": "llm", "name": "slow", "maxOutputTokens": 100, "price": {"input": 1, "output": 5}}
    agent = {"id": "slow", "kind": "MODEL", "model": model}
    with Install(*servers, env={"STAGEWRIGHT_CONCURRENCY": str(at_once)}) as install, ThreadPoolExecutor(1) as aside:
        backlog = Pipeline(install, 1, agent=agent, connections=[connection])
        small = Pipeline(install, 1, agent=IDLE_AGENT, slug="small")
        install.start("web", "beat")
        worker = psutil.Process(install.worker(env={"PGAPPNAME": "worker"}).pid)
        backlog.sweep(1, until="DONE")
        service.most_held = 0
        with closing(install.connect()) as database:
            gauges = (lambda: worker.memory_info().rss, lambda: database.execute(CONNECTIONS).fetchone()[0])
            with peaks(*gauges) as peak:
                working = aside.submit(backlog.sweep, items, until="DONE")
                wait_until(lambda: service.held >= at_once, "every slot to be taken", 120)
                waits = []
                for _ in range(3):
                    waits.append(small.sweep(1, until="DONE").seconds)
                    time.sleep(1)
                assert not working.done(), "The backlog ran out before the small automation was measured."
                working.result()
        install.run("verify_ledger")
    return [
        f"{service.most_held}",
        f"{peak[0] / 1e6:.0f}",
        f"{peak[1]}",
        f"{max(waits):.1f}",
        f"{max(waits) / MODEL_SECONDS:.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["http", "model"])
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    options, service = parser.parse_args(), SlowService()
    with Postgres(durable=True) as postgres, Redis() as redis:
        if options.only != "model":
            rows = [http_agent([postgres, redis], service, workers, rounds=options.rounds) for workers in (1, 2)]
            print_table(["Workers", "Ideal seconds", "Seconds", "Times the ideal", "CPU ms a call"], rows)
        if options.only != "http":
            headings = ["Calls at once", "Worker's peak MB", "Its connections", "Longest wait, s", "Times a run"]
            print_table(headings, [model_agent([postgres, redis], service)])


if __name__ == "__main__":
    main()
