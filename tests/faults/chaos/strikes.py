"""Faults of processes and servers. Each strikes while an outside call is open, and hits the worker that made it."""

import signal
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import psutil
import psycopg
import redis

from tests.faults.chaos.story import LEASE_SECONDS

OUTAGE_SECONDS = 2


class Strikes:
    """A strike is a context manager: entering does the harm, and leaving mends it. Different kinds can overlap."""

    def __init__(self, install, story, model, erp, *, workers, may_freeze_in_transactions):
        self.install, self._model, self._erp = install, model, erp
        self.done = Counter()
        self._story, self._dice = story, story.dice("victims")
        self._may_freeze_in_transactions = may_freeze_in_transactions
        self._calls, self._planned, self._under_way = Counter(), defaultdict(list), {}
        self._lock, self._pool = threading.RLock(), ThreadPoolExecutor(16)
        self._frozen, self._thawed = set(), set()
        self.web = install.spawn("web", "--port", install.port, "--processes", 1)
        self.schedulers = [install.spawn("beat") for _ in range(2)]
        self.workers = [install.spawn("worker") for _ in range(workers)]
        model.on_call = partial(self._on_call, "a model call")
        erp.on_call = partial(self._on_call, "a write")
        erp.on_listing = partial(self._on_call, "a scan")

    @property
    def processes(self):
        return [self.web, *self.schedulers, *self.workers]

    def plan(self, kind, during, times):
        """The seed chooses the calls, among those that every run must make."""
        items, dice = len(self._story.invoices), self._story.dice(f"{kind} during {during}")
        calls = range(1, 4) if during == "a scan" else range(items // 20, items * 8 // 10)
        self._planned[during] += [(number, kind) for number in dice.sample(calls, times)]

    @property
    def to_come(self):
        return [kind for planned in self._planned.values() for _, kind in planned]

    def are_mended(self):
        """Raises what a strike has raised."""
        with self._lock:
            for kind, strike in list(self._under_way.items()):
                if strike.done():
                    self._under_way.pop(kind).result()
            return not self._under_way

    def call_off(self):
        with self._lock:
            self._planned.clear()
        self._pool.shutdown()

    def replace_the_thawed(self):
        """A worker that froze on the point of a write may yet send it, so nobody can say that it did not land."""
        for worker in self._thawed & set(self.workers):
            assert worker.stop() == 0
            self._replace(self.workers, worker, "worker")

    def _on_call(self, during, port):
        with self._lock:
            self._calls[during] += 1
            due = (each for each in self._planned[during] if each[0] <= self._calls[during])
            if not (planned := next((each for each in due if each[1] not in self._under_way), None)):
                return
            self._planned[during].remove(planned)
            kind, struck = planned[1], threading.Event()
            self._under_way[kind] = self._pool.submit(self._strike, kind, port, struck)
            self.done[kind, during] += 1
        struck.wait(60)

    def _strike(self, kind, port, struck):
        with getattr(self, kind.replace(" ", "_"))(port):
            struck.set()

    def _caller(self, port):
        """Or any other worker, if a strike has already got that one. Only under the lock."""
        free = [worker for worker in self.workers if worker not in self._frozen]
        for worker in free:
            if any(line.laddr.port == port for line in psutil.Process(worker.pid).net_connections("tcp4")):
                return worker
        return self._dice.choice(free)

    def _replace(self, processes, ended, role):
        with self._lock:
            processes[processes.index(ended)] = self.install.spawn(role)

    # Processes

    @contextmanager
    def kill_a_worker(self, port):
        with self._lock:
            (worker := self._caller(port)).kill()
            self._replace(self.workers, worker, "worker")
        yield

    @contextmanager
    def stop_a_worker(self, port):
        with self._lock:
            (worker := self._caller(port)).signal(signal.SIGTERM)
            self._replace(self.workers, worker, "worker")
        yield
        assert worker.wait(120) == 0, worker.output

    @contextmanager
    def freeze_a_worker(self, port):
        with self._lock:
            self._frozen.add(worker := self._caller(port))
        worker.freeze()
        while not self._may_freeze_in_transactions and self._is_locked():
            worker.thaw()
            time.sleep(0.1)
            worker.freeze()
        lease_end = datetime.now(UTC) + timedelta(seconds=LEASE_SECONDS)
        yield
        try:
            self.install.wait_until(partial(self._are_reaped, lease_end), "the frozen runs to be reaped", 180, 0.5)
        finally:
            worker.thaw()
            self._thawed.add(worker)
            self._frozen.remove(worker)

    def _is_locked(self):
        if self.install.postgres:
            time.sleep(0.3)
            stalled = "state = 'idle in transaction' AND state_change < now() - interval '0.25 s'"
            with suppress(psycopg.OperationalError):
                return self.install.sql(f"SELECT 1 FROM pg_stat_activity WHERE {stalled}")
            return False
        with closing(self.install.connect()) as connection:
            try:
                connection.executescript("PRAGMA busy_timeout = 1000; BEGIN IMMEDIATE; ROLLBACK")
            except sqlite3.OperationalError:
                return True
        return False

    def _are_reaped(self, lease_end):
        """By then, every living run has been renewed."""
        moment = lease_end.isoformat(" ") if self.install.postgres else f"{lease_end:%Y-%m-%d %H:%M:%S.%f}"
        with suppress(psycopg.OperationalError):
            return not self.install.sql(f"SELECT 1 FROM runtime_run WHERE lease_until <= '{moment}' LIMIT 1")
        return False

    @contextmanager
    def kill_a_scheduler(self, port):
        (scheduler := self._dice.choice(self.schedulers)).kill()
        yield
        time.sleep(OUTAGE_SECONDS)
        self._replace(self.schedulers, scheduler, "beat")

    # Servers

    def restart_the_database(self, port):
        """Every other time it is a crash, from which it must replay its log."""
        restarts = sum(times for (kind, _), times in self.done.items() if kind == "restart the database")
        return _stopped(self.install.postgres, signal.SIGINT if restarts % 2 else signal.SIGQUIT)

    @contextmanager
    def cut_database_connections(self, port):
        """Some are cut as they commit, so that the worker cannot know whether they did."""
        yield
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        for _ in range(10):
            with suppress(psycopg.OperationalError):
                self.install.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
            time.sleep(0.1)

    @contextmanager
    def empty_the_broker(self, port):
        with suppress(redis.ConnectionError):  # Then it is being restarted, which empties it too.
            self.install.empty_broker()
        yield

    def restart_the_broker(self, port):
        return _stopped(self.install.redis, signal.SIGKILL)

    def refuse_model_connections(self, port):
        return _down(self._model)

    def refuse_sink_connections(self, port):
        return _down(self._erp)


@contextmanager
def _stopped(server, stop_signal):
    server.stop_signal = stop_signal
    server.stop()
    del server.stop_signal
    try:
        yield
        time.sleep(OUTAGE_SECONDS)
    finally:
        server.start()


@contextmanager
def _down(service):
    with service.down():
        yield
        time.sleep(OUTAGE_SECONDS)
