"""What happens when trials end: progress, stop rules, and telling the user of errors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from hpo_mongo.documents import JOB_STATE_CANCEL, JOB_STATE_ERROR, TrialDoc, error_of
from hpo_mongo.exceptions import ObjectiveFailed
from hpo_mongo.view import View

logger = logging.getLogger(__name__)

FIRST_TRIALS = 10


class Progress:
    def __init__(self, view: View, bar: Any) -> None:
        self._view, self._bar, self._shown = view, bar, view.ledger.spent

    def __call__(self, ended: Sequence[TrialDoc]) -> None:
        if (loss := self._view.best_loss()) is not None:
            self._bar.postfix = f"best loss: {loss}"
        if (spent := self._view.ledger.spent) > self._shown:
            self._bar.update(spent - self._shown)
            self._shown = spent


class LossThreshold:
    def __init__(self, view: View, threshold: float) -> None:
        self._view, self._threshold = view, threshold

    def __call__(self, ended: Sequence[TrialDoc]) -> bool:
        loss = self._view.best_loss()
        return loss is not None and loss < self._threshold


class EarlyStop:
    """Calls the user's rule once for each trial that ends."""

    def __init__(self, trials: Any, rule: Callable[..., Any]) -> None:
        self._trials, self._rule = trials, rule
        self._state: Sequence[Any] = ()

    def __call__(self, ended: Sequence[TrialDoc]) -> bool:
        for _ in ended:
            stop, self._state = self._rule(self._trials, *self._state)
            if stop:
                return True
        return False


class ErrorReport:
    """Shows each failed trial, with its traceback the first time that one like it is seen."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def __call__(self, ended: Sequence[TrialDoc]) -> None:
        for doc in ended:
            if doc["state"] != JOB_STATE_ERROR:
                continue
            kind, message = error_of(doc) or ("Error", "")
            traceback = doc.get("traceback") or ""
            frames = "".join(line for line in traceback.splitlines() if line.startswith("  File")) + kind
            where = f" on {doc['owner'][0]}" if doc.get("owner") else ""
            detail = f"\n{traceback.rstrip()}" if traceback and frames not in self._shown else f" {kind}: {message}"
            self._shown.add(frames)
            logger.warning("Trial %s failed%s:%s", doc["tid"], where, detail)


class BadObjective:
    """Gives up if the call's first trials all raise and nothing has ever succeeded.

    The first by number, not the first to end: trials that raise end long before those that work.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._inherited = [doc for doc in view.ledger.open if not doc.get("external")][:FIRST_TRIALS]
        self._start = len(view.ledger.docs)

    def __call__(self, ended: Sequence[TrialDoc]) -> bool:
        return any(doc["state"] == JOB_STATE_ERROR for doc in ended) and self.error(FIRST_TRIALS) is not None

    def error(self, at_least: int = 1) -> ObjectiveFailed | None:
        own = [*self._inherited, *self._view.ledger.docs[self._start : self._start + 10 * FIRST_TRIALS]]
        first = [doc for doc in own if doc["state"] != JOB_STATE_CANCEL][:FIRST_TRIALS]
        if len(first) < at_least or not all(doc["state"] == JOB_STATE_ERROR and doc.get("traceback") for doc in first):
            return None
        outcomes = self._view.outcomes()
        if outcomes.ok.any() or outcomes.pruned.any():
            return None
        return ObjectiveFailed(
            f"The objective raised in each of its first {len(first)} trials, so the search was stopped. "
            f"Mend it and run again: these errors will not count toward max_evals. Trial {first[0]['tid']}:\n"
            f"{first[0]['traceback']}"
        )
