"""Everything that can be read from a `Trials`, whatever its store."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hpo_mongo import tables
from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_ERROR,
    STATUS_OK,
    Result,
    TrialDoc,
    Vals,
    miscs_to_idxs_vals,
)
from hpo_mongo.exceptions import needing_extra
from hpo_mongo.history import History, Outcomes, ranking
from hpo_mongo.space import Space
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.view import View

if TYPE_CHECKING:
    import pandas


class TrialsViews:
    def _bind(self, ledger: Ledger) -> None:
        self._ledger, self._view = ledger, View(ledger)
        self._shown: list[TrialDoc] = []
        self._shown_revision = -1

    @property
    def exp_key(self) -> str | None:
        return self._ledger.exp_key

    @property
    def _exp_key(self) -> str | None:
        return self.exp_key

    @_exp_key.setter
    def _exp_key(self, exp_key: str | None) -> None:
        self._bind(type(self._ledger)(self._ledger.store, exp_key))

    @property
    def _visible(self) -> list[TrialDoc]:
        """As in hyperopt, what the user does to the list `trials.trials` shows until the next refresh."""
        return self._shown if self._shown_revision == self._ledger.revision else self._ledger.visible

    @property
    def trials(self) -> list[TrialDoc]:
        """The trial documents, without errors and cancelled trials."""
        self._view.exposed = True
        if self._shown_revision != self._ledger.revision:
            self._trials = list(self._ledger.visible)
            self._ledger.experiment.share_description()
        return self._shown

    @property
    def _trials(self) -> list[TrialDoc]:
        return self.trials

    @_trials.setter
    def _trials(self, docs: list[TrialDoc]) -> None:
        self._shown, self._shown_revision = docs, self._ledger.revision

    def __len__(self) -> int:
        return len(self._visible)

    def __iter__(self) -> Iterator[TrialDoc]:
        return iter(self.trials)

    def __getitem__(self, item: Any) -> NoReturn:
        raise NotImplementedError("An index could mean a position or a tid. Use trials.trials[position].")

    @property
    def failed(self) -> list[TrialDoc]:
        """The trials that ended in an error, each with its `error`, `traceback` and `cause`."""
        self._view.exposed = True
        return [doc for doc in self._ledger.docs if doc["state"] == JOB_STATE_ERROR]

    @property
    def tids(self) -> list[Any]:
        return [doc["tid"] for doc in self._visible]

    @property
    def specs(self) -> list[Any]:
        return [doc["spec"] for doc in self._visible]

    @property
    def results(self) -> list[Result]:
        return [doc["result"] for doc in self.trials]

    @property
    def miscs(self) -> list[dict[str, Any]]:
        return [doc["misc"] for doc in self.trials]

    @property
    def idxs_vals(self) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
        return miscs_to_idxs_vals([doc["misc"] for doc in self._visible])

    @property
    def idxs(self) -> dict[str, list[Any]]:
        return self.idxs_vals[0]

    @property
    def vals(self) -> dict[str, list[Any]]:
        return self.idxs_vals[1]

    def losses(self, bandit: Any = None) -> list[Any]:
        if bandit is not None:
            return [bandit.loss(doc["result"], doc["spec"]) for doc in self._visible]
        return [doc["result"].get("loss") for doc in self._visible]

    def statuses(self, bandit: Any = None) -> list[Any]:
        if bandit is not None:
            return [bandit.status(doc["result"], doc["spec"]) for doc in self._visible]
        return [doc["result"].get("status") for doc in self._visible]

    def count_by_state_synced(self, arg: int | Iterable[int], trials: Iterable[TrialDoc] | None = None) -> int:
        states = set(arg) if isinstance(arg, Iterable) else {arg}
        return sum(doc["state"] in states for doc in (self._visible if trials is None else trials))

    def _best(self) -> TrialDoc:
        edited = len(self._visible) != len(self._ledger.visible)
        return self._view.best_trial(self._visible if edited else None)

    @property
    def best_trial(self) -> TrialDoc:
        """The successful trial with the lowest loss, among those that are points of the latest space."""
        best = self._best()
        self._view.exposed = True
        return best

    @property
    def argmin(self) -> Vals:
        """The raw values of the best trial. For a choice that is the option's index."""
        return dict(self._ledger.experiment.translate(self._best())[0])

    @property
    def best_params(self) -> Any:
        """The best trial's point, as the objective got it."""
        experiment = self._ledger.experiment
        if experiment.description is None:  # imported results, before any search has given a space
            return tables.named_params(experiment, self._best())
        return experiment.point(self.argmin)

    @property
    def best_loss(self) -> float | None:
        """The best trial's loss, averaged over its replicates, or None if there is none yet."""
        return self._view.best_loss()

    @property
    def pareto_front(self) -> list[TrialDoc]:
        """The feasible trials that no other beats on every one of the `losses`."""
        outcomes = self._view.outcomes()
        self._view.exposed = True
        return [outcomes.docs[row] for row in ranking.pareto_front(outcomes, self._ledger.experiment.fits)]

    def average_best_error(self, bandit: Any = None) -> float:
        """The `true_loss` of the best trial, averaged over which one is really best given each `loss_variance`."""
        results = [doc["result"] for doc in self._visible if doc["result"].get("status") == STATUS_OK]
        rows = [(r["loss"], r.get("loss_variance", 0), r.get("true_loss", r["loss"])) for r in results]
        table = np.array(sorted(row for row in rows if not np.isnan(row[0])), dtype=float)
        if not len(table):
            raise ValueError("There is no average best error, because no trial has succeeded.")
        loss, variance, true_loss = table[table[:, 0] <= table[0, 0] + 3 * np.sqrt(table[0, 1])].T
        draws = np.random.default_rng(0).normal(loss, np.sqrt(variance), (1000, len(loss)))
        return float(true_loss[draws.argmin(axis=1)].mean() if variance.any() else true_loss[0])

    @property
    def attachments(self) -> MutableMapping[str, Any]:
        return self._ledger.store.blobs.attachments(self.exp_key, None)

    def trial_attachments(self, trial: TrialDoc) -> MutableMapping[str, Any]:
        return self._ledger.store.blobs.attachments(self.exp_key, trial)

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each trial, errors included: its outcome, its decoded parameters and its result's other fields."""
        with needing_extra("sklearn"):
            import pandas

        docs = (doc for doc in self._ledger.docs if doc["state"] != JOB_STATE_CANCEL)
        rows = list(tables.trial_rows(self._ledger.experiment, docs))
        return pandas.DataFrame(rows, columns=None if rows else tables.COLUMNS)

    def history_for(self, space: Space) -> History:
        """The trials as arrays in the terms of `space`, for an optimizer."""
        if not self._view.searching and self._ledger.experiment.space is not space:
            self._ledger.use(space)  # a search that is driven by hand
        return self._view.history(space)

    def outcomes(self) -> Outcomes:
        """How each trial ended, as arrays."""
        return self._view.outcomes()
