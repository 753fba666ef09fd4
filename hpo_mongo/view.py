"""A ledger as columns: the history that optimizers read, and the best trial."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence

from hpo_mongo.documents import JOB_STATE_ERROR, OPEN_STATES, STATUS_OK, TrialDoc, error_of
from hpo_mongo.exceptions import AllTrialsFailed
from hpo_mongo.history import History, Outcomes, ranking
from hpo_mongo.history.outcomes import OK
from hpo_mongo.space import Space
from hpo_mongo.storage.ledger import Ledger

_ALWAYS_AUDITED = 500
_AUDIT_SHARE = 0.05


class View:
    """Users edit documents, so once any have been handed out the columns are checked against them again."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.searching = False
        self.exposed = False
        self._columns = Outcomes()
        self._generation = -1
        self._next_audit = 0.0

    def history(self, space: Space) -> History:
        history = self._columns
        if not isinstance(history, History) or (history.space is not space and not _alike(history.space, space)):
            history = self._columns = History(space, self.ledger.experiment.describe)
        self.outcomes()
        return history

    def outcomes(self) -> Outcomes:
        docs, generation = self.ledger.docs, self.ledger.generation
        if generation == self._generation and not (self.exposed and self._may_audit()):
            self._columns.sync(docs)
            return self._columns
        started = time.monotonic()
        self._columns.sync(docs, audit=True)
        self._columns.cache.pop(View, None)
        self._next_audit = started + (time.monotonic() - started) / _AUDIT_SHARE
        self._generation = generation
        # Outside a search the user may edit at any time. Inside one, only when a callback asks again.
        self.exposed &= not self.searching
        return self._columns

    def _may_audit(self) -> bool:
        """A callback that reads the trials on every turn must not make a long search quadratic."""
        return not self.searching or len(self.ledger.docs) <= _ALWAYS_AUDITED or time.monotonic() > self._next_audit

    def best_row(self) -> int | None:
        outcomes = self.outcomes()
        checked, best = outcomes.cache.get(View, (0, None))
        fresh = [outcomes.records[row] for row in outcomes.settled[checked:]]
        if successes := [ranking.sort_key(record) for record in fresh if record.kind == OK]:
            unbeaten = best is not None and min(successes) > ranking.sort_key(outcomes.records[best])
            if outcomes.has_replicates or not unbeaten:
                best = ranking.best(outcomes, self.ledger.experiment.fits)
        outcomes.cache[View] = len(outcomes.settled), best
        return best if best is None else int(best)

    def best_loss(self) -> float | None:
        """The loss of the best trial, or the mean over its replicates. None until one is feasible."""
        row, outcomes = self.best_row(), self._columns
        if row is None or outcomes.violation[row] > 0:
            return None
        config = outcomes.config_id[row]
        return float(
            outcomes.loss[row] if config < 0 else outcomes.loss[outcomes.ok & (outcomes.config_id == config)].mean()
        )

    def best_trial(self, among: Sequence[TrialDoc] | None = None) -> TrialDoc:
        if among is None:
            docs, row = self.ledger.docs, self.best_row()
        else:
            docs, outcomes = list(among), Outcomes()
            outcomes.sync(docs)
            row = ranking.best(outcomes, self.ledger.experiment.fits)
        if row is None:
            raise AllTrialsFailed(_why_no_best(docs))
        return docs[row]


def _alike(first: Space, second: Space) -> bool:
    return first.fingerprint == second.fingerprint and first.labels == second.labels


def _why_no_best(docs: Sequence[TrialDoc]) -> str:
    if not docs:
        return "There is no best trial, because there are no trials."
    counts = ", ".join(f"{count} {fate}" for fate, count in Counter(map(_fate, docs)).items())
    last_error = next((pair for doc in reversed(docs) if (pair := error_of(doc))), None)
    detail = "" if last_error is None else f" The last error was {last_error[0]}: {last_error[1]}"
    return f"There is no best trial. Of {len(docs)}: {counts}.{detail}"


def _fate(doc: TrialDoc) -> str:
    if doc["state"] in OPEN_STATES:
        return "did not finish"
    if doc["state"] == JOB_STATE_ERROR:
        return "ended in an error"
    status = doc["result"].get("status")
    if status == STATUS_OK:
        loss = doc["result"].get("loss")
        return "returned a NaN loss" if loss is None or loss != loss else "lie outside the current space"
    return "were cancelled" if status == "new" else f"returned the status {status!r}"
