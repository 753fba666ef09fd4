"""A worker: slots that each claim, evaluate and record in a loop. `hpo-worker` and `fmin(n_workers=)` both run it."""

from __future__ import annotations

import math
import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hpo_mongo import __version__
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.bell import Bell
from hpo_mongo.execution.dispatch import Dispatcher
from hpo_mongo.execution.health import Health
from hpo_mongo.execution.keeper import Keeper
from hpo_mongo.execution.objective import Objectives
from hpo_mongo.execution.outcome import Declined, Interrupted, Outcome
from hpo_mongo.execution.runners import Children, InProcess
from hpo_mongo.execution.supervisor import Environment
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.storage.presence import Presence
from hpo_mongo.storage.store import Doc, Store

DEFAULT_LEASE = 30.0
DEFAULT_TRIALS_PER_CHILD = 1000
_MIN_POLL_SECONDS = 0.002
_SIGNAL_SECONDS = 2.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@dataclass(frozen=True)
class WorkerOptions:
    exp_keys: list[str | None] | None = None
    """The one experiment to serve, in a list, or None for all."""
    environments: Sequence[Environment] = (Environment(),)
    """One for each slot."""
    lease: float = DEFAULT_LEASE
    poll_interval: float = 1.0
    trials_per_child: int = DEFAULT_TRIALS_PER_CHILD
    max_trials: float = math.inf
    in_process: bool = False


def thread_shares(slots: int) -> dict[str, str]:
    """Variables that share this process's cores out among slots, unless the user has set one."""
    if slots == 1 or any(name in os.environ for name in _THREAD_VARIABLES):
        return {}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return dict.fromkeys(_THREAD_VARIABLES, str(max(1, cores // slots)))


class Commons:
    """What the workers of one process share: their copies of objectives, and the trials that they may still run."""

    def __init__(self, store: Store, max_trials: float) -> None:
        self.objectives = Objectives(store)
        self._allowance = max_trials
        self._lock = threading.Lock()

    def take_allowance(self, trials: int = 1) -> bool:
        """Reserve the right to run a trial or, with -1, give it back."""
        with self._lock:
            if self._allowance < trials:
                return False
            self._allowance -= trials
            return True


class Worker:
    def __init__(
        self,
        store: Store,
        options: WorkerOptions,
        on_end: Callable[[Attempt, Outcome | None], None] = lambda attempt, outcome: None,
        may_claim: Callable[[], bool] = lambda: True,
        commons: Commons | None = None,
    ) -> None:
        """`on_end` is called after each claim, with no outcome if the trial was handed back."""
        self.store, self.options, self.on_end, self.may_claim = store, options, on_end, may_claim
        self.me = Presence(store, presence.WORKER, (options.exp_keys or [None])[0], options.lease)
        self.keeper = Keeper(store, self.me, self._status, self.attempts)
        self.health = Health(store, self.me, self.keeper.announce)
        self.dispatcher = Dispatcher(store, self.me, options.exp_keys, self.health, self.keeper.announce)
        self.commons = commons or Commons(store, options.max_trials)
        self.objectives = self.commons.objectives
        self.slots = [Slot(self, environment) for environment in options.environments]
        self.stopping = self.draining = False
        self.error: Exception | None = None
        """What stopped the worker, if it was not asked to."""
        self.busy_at = time.monotonic()
        self._threads: list[threading.Thread] = []

    def _status(self) -> Doc:
        return {
            "version": __version__,
            "exclusive": self.options.exp_keys is not None,
            "slots": 0 if self.draining else len(self.slots),
            "gpus": self.options.environments[0].gpus,
            "declined": self.dispatcher.declined(),
            "failing": list(self.health.failing()),
            "set_aside": self.health.set_aside(),
        }

    def attempts(self) -> list[Attempt]:
        return [attempt for slot in self.slots if (attempt := slot.attempt) is not None]

    def start(self) -> None:
        """Start in the background. With `in_process`, the caller runs the one slot by `join`."""
        self.store.prepare()
        self.keeper.start()
        if not self.options.in_process:
            self._threads = [threading.Thread(target=slot.run, name="hpo-slot", daemon=True) for slot in self.slots]
            for thread in self._threads:
                thread.start()

    def join(self, seconds: float) -> bool:
        """Whether all slots have ended within this time."""
        if self.options.in_process and not self.stopping:
            self.slots[0].run()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def wake(self) -> None:
        for slot in self.slots:
            slot.wake.set()

    def drain(self) -> None:
        """Finish the running trials and claim no more."""
        self.draining = True
        self.keeper.announce()
        self.wake()

    def stop(self) -> None:
        """Hand the running trials back."""
        self.stopping = self.draining = True
        self.wake()

    def close(self, seconds: float) -> None:
        """Stop, and wait about this long for that to be recorded. Leases cover whatever is not."""
        self.stop()
        self.join(seconds)
        self.keeper.close(1.0)
        self.objectives.close()


class Slot:
    def __init__(self, worker: Worker, environment: Environment) -> None:
        self._worker = worker
        self._children = Children(worker.objectives, environment, worker.options.trials_per_child)
        self.in_process = InProcess(worker.objectives, environment)
        self.attempt: Attempt | None = None
        self.wake = Bell()
        self._warm: str | None = None
        self._jitter = random.Random()

    def run(self) -> None:
        worker, idle_since = self._worker, time.monotonic()
        try:
            while not worker.draining and worker.may_claim() and worker.commons.take_allowance():
                self.wake.clear()
                if self.step():
                    idle_since = time.monotonic()
                    continue
                worker.commons.take_allowance(-1)
                self._children.tidy()
                # In proportion to the wait so far, so that a busy pool is quick and an idle one is cheap.
                pause = min(max((time.monotonic() - idle_since) / 3, _MIN_POLL_SECONDS), worker.options.poll_interval)
                self.wake.wait(pause * self._jitter.uniform(0.75, 1.0))
        except Exception as error:
            if not (worker.stopping and isinstance(error, DatabaseError)) or self.attempt is not None:
                worker.error = error
            worker.stop()
        finally:
            self.close()

    def close(self) -> None:
        self._children.close()
        self.in_process.close()

    def step(self) -> bool:
        """Claim a trial and see it through. False if there was none to run."""
        worker = self._worker
        # Changing experiments can cost a new child, so it is not done for a small difference.
        attempt = self.attempt = worker.dispatcher.claim(self._warm, 3 * self._children.start_seconds)
        if attempt is None:
            return False
        started, outcome = time.monotonic(), None
        try:
            outcome = self._evaluate(attempt)
        except Declined as refusal:
            if not worker.draining:  # else the signal may have ended a child that was still loading
                worker.dispatcher.decline(attempt.doc["exp_key"], attempt.doc["objective"], str(refusal))
            attempt.release()
        except Interrupted:
            attempt.release(lifecycle.RELEASED, "the worker was stopped")
        except BaseException:
            attempt.release(lifecycle.RELEASED, "the worker was interrupted")
            raise
        else:
            self._record(attempt, outcome)
            self._warm = attempt.doc["exp_key"]
            worker.dispatcher.charge(attempt, time.monotonic() - started)
            worker.busy_at = time.monotonic()
        self.attempt = None
        worker.on_end(attempt, outcome)
        return outcome is not None

    def _evaluate(self, attempt: Attempt) -> Outcome:
        worker = self._worker
        objective = worker.objectives.get(attempt.doc["exp_key"], attempt.doc["objective"])
        if worker.stopping:
            raise Interrupted
        if worker.options.in_process and not objective.manifest.limits:
            outcome = self.in_process.run(attempt, objective, lambda: worker.stopping)
        else:
            outcome = self._children.run(attempt, objective, lambda: worker.stopping or attempt.lost)
        if outcome.failure is not None:
            # A scheduler signals the whole tree, and the objective's processes may have got theirs first.
            deadline = time.monotonic() + (_SIGNAL_SECONDS if outcome.failure.cause == lifecycle.LOST else 0.02)
            while not worker.stopping and time.monotonic() < deadline:
                time.sleep(0.01)
        # Even after a result: the objective may have caught the signal and returned half of one.
        if worker.stopping:
            raise Interrupted
        if outcome.failure is not None and (outcome.missing_module or "").split(".")[0] in objective.manifest.packages:
            raise Declined(f"it lacks the package {outcome.missing_module}")
        return outcome

    def _record(self, attempt: Attempt, outcome: Outcome) -> None:
        if outcome.failure is not None and outcome.failure.cause == lifecycle.LOST:
            attempt.lose(outcome.failure.message)
        elif attempt.store.shared:
            self._worker.health.record(attempt, outcome)
        else:
            attempt.record(outcome)
