"""Trials in MongoDB, and a worker that runs in the calling process."""

from __future__ import annotations

import logging
import math
import pickle
import sys
import time
from collections.abc import Iterable
from typing import Any, cast

from hpo_mongo.base import Trials
from hpo_mongo.documents import DEFAULT_CMD, Result, TrialDoc
from hpo_mongo.documents import JOB_STATE_DONE as JOB_STATE_DONE
from hpo_mongo.documents import JOB_STATE_ERROR as JOB_STATE_ERROR
from hpo_mongo.documents import JOB_STATE_NEW as JOB_STATE_NEW
from hpo_mongo.documents import JOB_STATE_RUNNING as JOB_STATE_RUNNING
from hpo_mongo.domain import Ctrl
from hpo_mongo.exceptions import DatabaseError, InvalidArgument, InvalidTrial
from hpo_mongo.exceptions import ReserveTimeout as ReserveTimeout
from hpo_mongo.execution.command import run_worker
from hpo_mongo.execution.objective import Limits, publish
from hpo_mongo.execution.supervisor import Environment
from hpo_mongo.execution.worker import Worker, WorkerOptions
from hpo_mongo.mongo_jobs import MongoJobs as MongoJobs
from hpo_mongo.storage import lifecycle, snapshot
from hpo_mongo.storage.mongo_ledger import MongoLedger
from hpo_mongo.storage.url import as_mongo_str as as_mongo_str
from hpo_mongo.storage.url import parse_url as parse_url

logger = logging.getLogger(__name__)

OperationFailure = DatabaseError
InvalidMongoTrial = InvalidTrial

_WORKER_OPTIONS = (
    "exp_key",
    "workdir",
    "poll_interval",
    "max_jobs",
    "max_jobs_in_db",
    "max_consecutive_failures",
    "reserve_timeout",
    "last_job_timeout",
)


class Shutdown(Exception):
    """For launchers' own signal handlers. `hpo-worker` hands its trials back on SIGTERM without raising it."""


class WaitQuit(Exception):
    """For launchers' own signal handlers. `hpo-worker` finishes its trials on SIGUSR1 without raising it."""


def _handle(target: Any) -> MongoJobs:
    if isinstance(target, MongoTrials):
        return target.handle
    return target if isinstance(target, MongoJobs) else MongoJobs(target)


class MongoTrials(Trials):
    """The trials of one experiment in MongoDB. `fmin` queues them, and `hpo-worker` processes run them.

    `arg` is a URL or a collection, and defaults to the HPO_MONGO_URL variable. Opening changes nothing in the
    database. A pickled or copied `MongoTrials` is a plain `Trials` with the same trials.
    """

    asynchronous = True
    _ledger: MongoLedger

    def __init__(
        self,
        arg: Any = None,
        exp_key: str | None = None,
        cmd: Any = None,
        workdir: str | None = None,
        refresh: bool = True,
    ) -> None:
        if not isinstance(exp_key, str | int | None):
            raise InvalidArgument(f"exp_key must be a string, but it is {exp_key!r:.200}.")
        self.handle, self.cmd, self.workdir = _handle(arg), cmd, workdir
        self._published: dict[Any, str] = {}
        self._bind(MongoLedger(self.handle.store, exp_key))
        if refresh:
            self.refresh()
            if exp_key is None and not self._ledger.docs and not self._ledger.experiment.record:
                self._mention_other_experiments()

    def _mention_other_experiments(self) -> None:
        """hyperopt shows everything without a key, so its users would take an empty history for a lost one."""
        if keys := self.handle.store.trials.distinct("exp_key", {"slot": None}):
            logger.warning("There are no trials without an exp_key. To open hyperopt's, pass one of %.500r.", keys)

    def view(  # type: ignore[override]  # hyperopt's two classes order their arguments differently
        self, exp_key: str | None = None, cmd: Any = None, workdir: str | None = None, refresh: bool = True
    ) -> MongoTrials:
        """Another experiment in the same collection or, without a key, this one."""
        other = cast(MongoTrials, super().view(self.exp_key if exp_key is None else exp_key, refresh))
        other.cmd, other.workdir, other._published = cmd or self.cmd, workdir or self.workdir, {}
        return other

    def __repr__(self) -> str:
        return f"MongoTrials({self.handle.store.connection.url!r}, exp_key={self.exp_key!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Trials, (), snapshot.take(self._ledger)

    @property
    def _worker_url(self) -> str | None:
        connection = self.handle.store.connection
        return None if connection.is_mock else connection.url

    @property
    def _workdir(self) -> str | None:
        return None if self.workdir is None else str(self.workdir)

    def _insert_trial_docs(self, docs: Iterable[TrialDoc]) -> list[Any]:
        docs = list(docs)
        bare = [doc for doc in docs if doc["state"] == JOB_STATE_NEW and "objective" not in doc]
        if bare and (objective := self._attached_objective()):
            for doc in bare:
                doc["objective"] = objective
        return super()._insert_trial_docs(docs)

    def _attached_objective(self) -> str | None:
        """hyperopt's way to queue trials without `fmin` is to attach the pickled domain. Its own files are no use."""
        store = self.handle.store
        files = store.blobs.list_files(self.exp_key, {"filename": DEFAULT_CMD[1], "collection": self.handle.jobs.name})
        if files and files[-1]["_id"] not in self._published:
            domain = pickle.loads(store.blobs.get(files[-1]["_id"], runnable=True)[0])
            self._published = {files[-1]["_id"]: publish(store, self.exp_key, domain, Limits())}
        return self._published[files[-1]["_id"]] if files else None

    def refresh_tids(self, tids: Any = None) -> None:
        self.refresh()

    def reload(self) -> None:
        """Read every trial again. Unlike `refresh()`, this sees any edit that was made in a Mongo shell."""
        self._bind(MongoLedger(self.handle.store, self.exp_key))
        self.refresh()

    def cancel_unfinished(self) -> None:
        """Cancel this experiment's queued and running trials, such as those that a `timeout` left to the workers."""
        self._ledger.store.trials.apply_all(lifecycle.cancel(self._ledger.selection))
        self.refresh()

    def delete_all(self, cond: dict[str, Any] | None = None) -> None:
        """Delete this experiment with its files or, given a Mongo query, only its trials that match."""
        self._ledger.delete(cond)
        self.reload()


class MongoWorker:
    """Runs queued trials one at a time in this process. Without an `exp_key` it serves every experiment."""

    def __init__(
        self,
        mj: Any = None,
        poll_interval: float = 1.0,
        workdir: str | None = None,
        exp_key: str | None = None,
        logfilename: str | None = None,
    ) -> None:
        self.mj = _handle(mj)
        self.poll_interval, self.workdir, self.exp_key = poll_interval, workdir, exp_key

    def run_one(
        self, host_id: Any = None, reserve_timeout: float | None = None, erase_created_workdir: bool = False
    ) -> None:
        """Wait for a trial and run it. An exception from the objective is recorded on the trial, not raised."""
        options = WorkerOptions(
            exp_keys=None if self.exp_key is None else [self.exp_key],
            environments=[Environment(workdir=self.workdir)],
            in_process=True,
        )
        worker, deadline = Worker(self.mj.store, options), time.monotonic() + (reserve_timeout or math.inf)
        try:
            worker.start()
            while not worker.slots[0].step():
                if time.monotonic() > deadline:
                    reasons = "".join(f" Declined: {entry['reason']}." for entry in worker.dispatcher.declined())
                    raise ReserveTimeout(f"No trial could be claimed within {reserve_timeout:g} s.{reasons}")
                time.sleep(min(float(self.poll_interval), 0.1))
        finally:
            worker.slots[0].close()
            worker.close(0.0)


class MongoCtrl(Ctrl):
    """A handle on a stored trial, from outside its objective."""

    def __init__(self, trials: MongoTrials, current_trial: TrialDoc, read_only: bool = False) -> None:
        super().__init__(trials, current_trial)
        self.read_only = read_only

    def checkpoint(self, result: Result | None = None) -> None:
        if result is not None and not self.read_only:
            self.trials.handle.update(self.current_trial, {"result": result})


def main_worker_helper(options: Any, args: Any = None) -> int:
    """Run `hpo-worker` with flags that are given as attributes of `options`, and return its exit code."""
    given = {name: getattr(options, name, None) for name in _WORKER_OPTIONS}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None]
    if not getattr(options, "use_subprocesses", True):
        flags.append("--no-subprocesses")
    return run_worker(flags, getattr(options, "mongo", None))


def main_worker() -> int:
    """Run `hpo-worker` with this program's command line, and return its exit code."""
    return run_worker(sys.argv[1:])


def main() -> None:
    sys.exit(main_worker())
