"""Procrastinate: one job a step, each deferring the next. The tuning is `PROCESSESxJOBS_AT_ONCE`."""

import asyncio
import multiprocessing
import sys
import time

import procrastinate
import psycopg

url, tuning = sys.argv[1:]
processes, at_once = map(int, tuning.split("x"))
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url, max_size=at_once + 2))


@app.task(name="step")
async def step(item, left):
    if left:
        await step.defer_async(item=item, left=left - 1)


def work():
    app.run_worker(concurrency=at_once, fetch_job_polling_interval=0.05)


async def set_up():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()


async def defer(count):
    async with app.open_async():
        await step.batch_defer_async(*({"item": {"number": f"INV-{n:07}"}, "left": 2} for n in range(count)))


if __name__ == "__main__":
    asyncio.run(set_up())
    for _ in range(processes):
        multiprocessing.Process(target=work, daemon=True).start()
    unfinished = "SELECT EXISTS (SELECT FROM procrastinate_jobs WHERE status IN ('todo', 'doing'))"
    with psycopg.connect(url, autocommit=True) as database:
        for line in sys.stdin:
            asyncio.run(defer(int(line)))
            while database.execute(unfinished).fetchone()[0]:
                time.sleep(0.1)
            print(int(line), flush=True)
