"""The driver's eye on the workers: how many slots it can fill, and why nothing moves when nothing does."""

from __future__ import annotations

import logging
import math
import shlex
import time

from hpo_mongo.documents import JOB_STATE_NEW, JOB_STATE_RUNNING
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.store import Doc, NoneOf

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_SECONDS_PER_WORKER = 0.002
_QUIET_SECONDS = 3.0


class WorkerWatch:
    def __init__(self, ledger: Ledger, objective: str, url: str) -> None:
        self._ledger, self._objective, self._url = ledger, objective, url
        self.slots = 0
        """The slots that can run this experiment's trials and are not busy with another's, or else its fair share."""
        self.serving: set[str] = set()
        """The workers that those slots belong to."""
        self._due = 0.0
        self._unmanned_since: float | None = None
        self._said: set[str] = set()

    def look(self) -> None:
        if time.monotonic() < self._due:
            return
        store, exp_key = self._ledger.store, self._ledger.exp_key
        workers = presence.live_workers(store, exp_key)
        able = [worker for worker in workers if self._is_able(worker)]
        self.slots = sum(worker["slots"] for worker in able)
        self.serving = {worker["_id"] for worker in able if worker["slots"]}
        if shared := sum(worker["slots"] for worker in able if not worker.get("exclusive")):
            self.slots -= self._ceded(shared)
        self._free_probes(workers)
        self._withdraw_stranded(workers)
        self._say_if_unmanned(bool(workers))
        if self._ledger.experiment.record.get("paused"):
            self._say("The experiment is paused. `hpo resume` lets it go on.")
        self._due = time.monotonic() + max(_LOOK_SECONDS, _SECONDS_PER_WORKER * len(workers))

    def _ceded(self, shared: int) -> int:
        """How many of the shared slots to leave to other experiments. Workers can only choose among queued trials."""
        running = {"state": JOB_STATE_RUNNING, "exp_key": NoneOf([self._ledger.exp_key])}
        docs = self._ledger.store.trials.read(running, ("worker", "exp_key"))
        theirs = [doc["exp_key"] for doc in docs if doc.get("worker") in self.serving]
        return min(len(theirs), shared - math.ceil(shared / (1 + len(set(theirs)))))

    def _is_able(self, worker: Doc) -> bool:
        queued = {self._objective, *(doc.get("objective") for doc in self._ledger.open)}
        refusals = [entry for entry in worker.get("declined", ()) if entry["objective"] in queued]
        for entry in refusals:
            self._say(f"The worker {worker['owner']} declined this experiment: {entry['reason']}")
        if aside := self._objective in worker.get("set_aside", ()):
            part = f" for GPU {worker['gpus']}" if worker.get("gpus") else ""
            self._say(f"The worker {worker['owner']} is set aside{part}: trials that fail there succeed elsewhere.")
        return not aside and all(entry["objective"] != self._objective for entry in refusals)

    def _free_probes(self, workers: list[Doc]) -> None:
        """Let any worker take a probe that no fair judge is left for."""
        trials = self._ledger.store.trials
        for doc in self._ledger.queued():
            if doc.get("avoid") and not any(presence.can_verify(w, doc["objective"], doc["avoid"]) for w in workers):
                trials.apply(lifecycle.amend_queued(trials.identify(doc), {"probe": []}, ("avoid",)), ())

    def _withdraw_stranded(self, workers: list[Doc]) -> None:
        """Cancel what a driver that has gone queued with an objective that every worker declines."""
        refusals = [{entry["objective"] for entry in worker.get("declined", ())} for worker in workers]
        refused = set.intersection(*refusals) - {self._objective} if self.serving else set()
        if stranded := [doc for doc in self._ledger.queued() if doc.get("objective") in refused]:
            store = self._ledger.store
            waiting = {driver["_id"] for driver in presence.live_drivers(store, self._ledger.exp_key)}
            for doc in stranded:
                if doc.get("driver") not in waiting:
                    store.trials.apply(lifecycle.cancel(store.trials.identify(doc), [JOB_STATE_NEW]), ())
                    self._say("No worker can run the trials that an earlier call queued, so they are withdrawn.")

    def _say_if_unmanned(self, manned: bool) -> None:
        key = self._ledger.exp_key
        only = f" --exp-key={shlex.quote(key)}" if isinstance(key, str) else ""
        command = f"hpo-worker --mongo={shlex.quote(self._url)}{only}"
        notice = f"No workers are serving this experiment. Start one with:\n    {command}"
        if manned:
            self._unmanned_since = None
            self._said.discard(notice)
        elif self._unmanned_since is None:  # not since the last look: after an outage, all seem gone for a moment
            self._unmanned_since = time.monotonic()
        elif time.monotonic() - self._unmanned_since > _QUIET_SECONDS:
            self._say(notice)

    def _say(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            logger.warning("%s", notice)
