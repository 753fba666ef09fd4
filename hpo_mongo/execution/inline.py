"""The executor that needs no worker: the driver evaluates each trial itself."""

from __future__ import annotations

import pickle
import time
from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.domain import Domain
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.objective import Objectives
from hpo_mongo.execution.running import RunningTrial, evaluate
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.lifecycle import Holder

_THE_DRIVER = Holder()


class Inline:
    def __init__(self, ledger: Ledger, domain: Domain, objective: str | None, trials: Any, reraise: bool) -> None:
        self._ledger, self._domain, self._objective = ledger, domain, objective
        self._trials, self._reraise = trials, reraise

    def start(self) -> None:
        """There is nothing to start."""

    def demand(self, ended: Sequence[TrialDoc]) -> int:
        return 1

    def wait(self, worked: float | None) -> None:
        attempt = Attempt.claim(self._ledger.store, self._ledger.selection, _THE_DRIVER)
        if attempt is None:
            time.sleep(0.01)  # another thread has the trial
            return
        try:
            trial = RunningTrial(attempt.doc, attempt, self._trials)
            outcome, error = evaluate(self._domain_of(attempt.doc), trial, Exception)
            attempt.record(outcome)
        except BaseException:
            attempt.release(lifecycle.RELEASED, "the driver was interrupted")
            raise
        if error is not None and self._reraise:
            raise error

    def _domain_of(self, doc: TrialDoc) -> Domain:
        if self._objective is None or doc.get("objective") in (None, self._objective):
            return self._domain
        objectives = Objectives(self._ledger.store)
        try:
            queued_with: Domain = pickle.loads(
                objectives.get(doc["exp_key"], doc["objective"]).payload_file.read_bytes()
            )
        finally:
            objectives.close()
        return queued_with

    def close(self) -> None:
        """There is nothing to stop."""
