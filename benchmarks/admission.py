"""Rows admitted a second from a CSV file, and whether the worker's memory grows with the file."""

import argparse

import psutil

from benchmarks.measure import peaks, print_table, running
from tests.support.servers import Postgres, Redis


def admit(servers, rows):
    """Each file gets a new worker. The shape has no stages, so that admitting is all that it does."""
    with running(servers, stages=0) as (pipeline, [worker]):
        process = psutil.Process(worker.pid)
        with peaks(lambda: process.memory_info().rss) as peak:
            reading = pipeline.sweep(rows, until="READY")
    return reading, peak[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    sizes = parser.parse_args().rows
    table = []
    with Postgres(durable=True) as postgres, Redis() as redis:
        for database, servers in {"PostgreSQL": [postgres, redis], "SQLite": []}.items():
            results = [admit(servers, rows) for rows in sizes]
            table += [
                [
                    database,
                    f"{rows:,}",
                    f"{rows / reading.seconds:,.0f}",
                    f"{reading.cpu_seconds / rows * 1000:.3f}",
                    f"{peak / 1e6:.0f}",
                    f"{peak / results[0][1]:.2f}",
                ]
                for rows, (reading, peak) in zip(sizes, results, strict=True)
            ]
    print_table(["Database", "Rows", "Rows a second", "CPU ms a row", "Worker's peak MB", "Times the first"], table)


if __name__ == "__main__":
    main()
