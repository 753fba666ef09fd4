"""What only a standalone worker needs: slots with their GPUs, signals, and reasons to exit."""

from __future__ import annotations

import logging
import math
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import FrameType

from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.outcome import Interrupted, Outcome
from hpo_mongo.execution.supervisor import Environment
from hpo_mongo.execution.worker import Commons, Worker, WorkerOptions, thread_shares
from hpo_mongo.storage.store import Store

logger = logging.getLogger(__name__)

FAILURE = 1
_HAND_BACK_SECONDS = 5.0
_WATCH_SECONDS = 0.25
_NOTABLE_SECONDS = 0.05


def environments(slots: int, gpus: Sequence[str], workdir: str | None) -> list[Environment]:
    """Slots take the GPUs in turn: several each if there are more GPUs, and a share of one if there are fewer."""
    threads = thread_shares(slots)
    if not gpus:
        return [Environment(threads, workdir)] * slots
    visible = [",".join(gpus[slot::slots] or [gpus[slot % len(gpus)]]) for slot in range(slots)]
    return [Environment({**threads, "CUDA_VISIBLE_DEVICES": devices}, workdir) for devices in visible]


@dataclass(frozen=True)
class ExitRules:
    reserve_timeout: float = math.inf
    last_job_timeout: float = math.inf
    max_jobs_in_db: float = math.inf
    max_consecutive_failures: float = math.inf


class Fleet:
    def __init__(self, store: Store, options: WorkerOptions, rules: ExitRules) -> None:
        self._store, self._rules = store, rules
        # The slots of each GPU are a worker of their own, so that the others can tell a dead one, and go on.
        by_gpus: dict[str | None, list[Environment]] = {}
        for environment in options.environments:
            by_gpus.setdefault(environment.gpus, []).append(environment)
        commons = Commons(store, options.max_trials)
        self._workers = [
            Worker(store, replace(options, environments=group), self._on_end, self._may_claim, commons)
            for group in by_gpus.values()
        ]
        self._draining = False
        self._started = time.monotonic()
        self._failures = 0
        self._code = 0

    def run(self) -> int:
        """Serve until told to stop, and return the exit code."""
        workers = self._workers
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_stop)
        signal.signal(signal.SIGUSR1, lambda *_: self._drain("SIGUSR1"))
        self._store.give_up_at = math.inf
        try:
            for worker in workers:
                worker.start()
            slots = sum(len(worker.slots) for worker in workers)
            logger.info("Worker %s is ready, with %d slot(s).", workers[0].me.owner, slots)
            while not any(w.stopping for w in workers) and not all(w.join(_WATCH_SECONDS) for w in workers):
                pass
        except Interrupted:
            pass
        finally:
            self._close()
        for worker in workers:
            if worker.error is not None:
                raise worker.error
        return self._code

    def _stop(self) -> None:
        self._draining = True
        for worker in self._workers:
            worker.stop()

    def _close(self) -> None:
        self._stop()
        deadline = time.monotonic() + _HAND_BACK_SECONDS
        for worker in self._workers:  # all of them first, since closing one removes the files that they share
            worker.join(deadline - time.monotonic())
        for worker in self._workers:
            worker.close(0.0)

    def _on_stop(self, number: int, frame: FrameType | None) -> None:
        self._code = 128 + number
        self._store.give_up_at = min(self._store.give_up_at or math.inf, time.monotonic() + _HAND_BACK_SECONDS - 1)
        self._stop()
        if self._workers[0].slots[0].in_process.evaluating:
            raise Interrupted

    def _drain(self, reason: str) -> None:
        if not self._draining:
            self._draining = True
            for worker in self._workers:
                worker.drain()
            logger.info("Exiting once running trials have ended: %s.", reason)

    def _may_claim(self) -> bool:
        workers, rules, now = self._workers, self._rules, time.monotonic()
        if now - self._started > rules.last_job_timeout:
            self._drain("--last-job-timeout has passed")
        elif all(now - worker.busy_at > rules.reserve_timeout and not worker.attempts() for worker in workers):
            self._drain("no trial came within --reserve-timeout")
        elif rules.max_jobs_in_db < math.inf and self._store.trials.size() >= rules.max_jobs_in_db:
            self._drain("the database holds --max-jobs-in-db trials")
        return not self._draining

    def _on_end(self, attempt: Attempt, outcome: Outcome | None) -> None:
        name = f"Trial {attempt.doc['tid']} of {attempt.doc['exp_key']!r}"
        if attempt.lost:
            logger.warning("%s was cancelled or given to another worker, so this attempt is dropped.", name)
        elif outcome is None:
            logger.info("%s was handed back.", name)
        elif outcome.failure is None:
            self._failures = 0
            if (outcome.duration or 0.0) >= _NOTABLE_SECONDS:
                logger.info("%s finished in %.1f s.", name, outcome.duration)
        else:
            self._failures += 1
            logger.warning("%s failed: %s", name, outcome.failure.traceback.rstrip() or outcome.failure.message)
            if self._failures >= self._rules.max_consecutive_failures:
                self._code = self._code or FAILURE
                self._drain(f"{self._failures} trials in a row have failed")
