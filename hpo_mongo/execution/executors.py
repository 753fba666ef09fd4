"""The executor whose trials run on workers: remote ones, a local pool, or both."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence

from hpo_mongo.documents import JOB_STATE_RUNNING, TrialDoc
from hpo_mongo.exceptions import CannotShip
from hpo_mongo.execution.pacing import Pacer
from hpo_mongo.execution.supervisor import Environment
from hpo_mongo.execution.watch import WorkerWatch
from hpo_mongo.execution.worker import Worker, WorkerOptions, thread_shares
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.ledger import Ledger

_STOP_SECONDS = 2.5


class OnWorkers:
    def __init__(self, ledger: Ledger, objective: str, url: str | None, n_workers: int) -> None:
        """`url` is where other workers can join, if any can."""
        self._ledger, self._objective, self._n_workers = ledger, objective, n_workers
        self._watch = None if url is None else WorkerWatch(ledger, objective, url)
        self._pacer = Pacer()
        self._news = threading.Event()
        self._pool: Worker | None = None
        if n_workers:
            import_path = [os.path.abspath(entry) for entry in sys.path]
            environment = Environment(thread_shares(n_workers), import_path=import_path, arguments=list(sys.argv))
            options = WorkerOptions([ledger.exp_key], [environment] * n_workers)
            self._pool = Worker(ledger.store, options, lambda *_: self._news.set())

    def start(self) -> None:
        if self._pool is not None:
            self._pool.start()

    def demand(self, ended: Sequence[TrialDoc]) -> int:
        if ended:
            self._pacer.note_ended(ended)
        self._adopt_strays()
        slots, serving = self._n_workers, set() if self._pool is None else {self._pool.me.id}
        if self._watch is not None:
            self._watch.look()
            slots, serving = max(slots, self._watch.slots), serving | self._watch.serving
        if not slots:
            # One for the first worker to find, which may take it before the watch has seen that worker.
            return int(not any(doc.get("worker") for doc in self._ledger.open if doc["state"] == JOB_STATE_RUNNING))
        # A trial on a worker that is dead or leaving takes none of these slots.
        running = sum(doc["state"] == JOB_STATE_RUNNING and doc.get("worker") in serving for doc in self._ledger.open)
        # A probe waits for a particular worker, and so feeds no other.
        probes = sum(bool(doc.get("avoid")) for doc in self._ledger.queued())
        return max(0, slots - running) + self._pacer.spares(slots) + probes

    def _adopt_strays(self) -> None:
        """No worker claims a trial without an objective, such as one that was inserted by hand meanwhile."""
        trials = self._ledger.store.trials
        for doc in self._ledger.queued():
            if doc.get("objective") is None:
                which = {**trials.identify(doc), "objective": None}
                trials.apply(lifecycle.amend_queued(which, {"objective": self._objective}), ())

    def wait(self, worked: float | None) -> None:
        if worked is not None:
            self._pacer.note_work(worked)
        if self._pool is not None:
            self._check(self._pool)
            if worked is not None:
                self._pool.wake()
        self._news.wait(self._pacer.poll_seconds)
        self._news.clear()

    def _check(self, pool: Worker) -> None:
        if pool.error is not None:
            raise pool.error
        for entry in pool.dispatcher.declined():
            if entry["objective"] == self._objective:
                raise CannotShip(f"A local worker cannot run the objective: {entry['reason']}")

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close(_STOP_SECONDS)
