"""`HyperoptSearchCV`."""

from __future__ import annotations

import logging
import time
import warnings
from collections.abc import Mapping
from typing import Any, Self

import joblib
import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import get_tags, indexable

from hpo_mongo.base import Trials
from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_NEW, Result, TrialDoc
from hpo_mongo.exceptions import AllTrialsFailed, InvalidArgument, ObjectiveFailed
from hpo_mongo.fmin import fmin
from hpo_mongo.mongoexp import MongoTrials
from hpo_mongo.sklearn.objective import CrossValidation, Folds
from hpo_mongo.sklearn.results import cv_results
from hpo_mongo.space.identity import identity
from hpo_mongo.transfer import taken_over

logger = logging.getLogger(__name__)

_PASSED_ON = ("scoring", "n_jobs", "verbose", "pre_dispatch", "error_score", "return_train_score")


class HyperoptSearchCV(BaseSearchCV):  # type: ignore[misc]
    """Tunes an estimator by cross-validation. Other arguments and attributes are as in `GridSearchCV`.

    Args:
        space: Gives a dict of the estimator's parameters.
        max_evals: The total number of candidates, those already in `trials` included.
        trials: Where candidates are kept. With a `MongoTrials` its workers evaluate them. A history of the same
            data, estimator and scoring is continued. Any other is left alone, and `trials_` is then a new one.
        algo: A `suggest` function. The default is `auto.suggest`.
        warm_start: Continue `trials_`, or at first `trials`, whatever it was made from.
        refit: With several metrics, the name of the one to optimize. If it is not a name, the first is optimized.
        n_jobs: How many folds of one candidate are fitted at once.
        n_workers: How many candidates are evaluated at once, in local processes.

    Attributes:
        trials_: The trials. Each result holds the candidate's `params` and its row of `cv_results`.
    """

    trials_: Trials

    def __init__(
        self,
        estimator: Any,
        space: Any,
        max_evals: int,
        trials: Trials | None = None,
        algo: Any = None,
        warm_start: bool = False,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        *,
        n_workers: int | None = None,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space, self.max_evals, self.trials, self.algo = space, max_evals, trials, algo
        self.warm_start, self.random_state, self.n_workers = warm_start, random_state, n_workers

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags

    def __sklearn_clone__(self) -> Self:
        """Copying would split a node that two parameters share, and turn a pool into a plain `Trials`."""
        params = self.get_params(deep=False)
        shared = ("space", "trials") if isinstance(self.trials, MongoTrials) else ("space",)
        return type(self)(
            **{key: value if key in shared else clone(value, safe=False) for key, value in params.items()}
        )

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate. `params` go to the estimator's `fit`."""
        self._validate_params()
        self._get_scorers()  # refuses a `refit` that names none of the metrics
        X, y = indexable(X, y)
        params = params if groups is None else {**params, "groups": groups}
        routed = self._get_routed_params_for_fit(params)
        folds = Folds(check_cv(self.cv, y, classifier=is_classifier(self.estimator)), X, y, routed.splitter.split)
        options = {name: getattr(self, name) for name in _PASSED_ON} | {"cv": folds}
        metric = self.refit if isinstance(self.refit, str) else None
        objective = CrossValidation(clone(self.estimator), X, y, params, options, metric, sklearn.get_config())
        self.trials_ = self._history_for(objective)
        self._search(objective)
        self.cv_results_ = cv_results(self._results(objective), self.error_score)
        self.n_splits_ = folds.get_n_splits()
        self._choose()
        if self.refit:
            self._refit((X,) if y is None else (X, y), routed.estimator.fit)
        return self

    def _history_for(self, objective: CrossValidation) -> Trials:
        if self.warm_start and hasattr(self, "trials_"):
            return self.trials_
        if self.trials is None:
            return Trials()
        trials = taken_over(self.trials)
        data = joblib.hash((objective.X, objective.y, objective.fit_params))
        cv = self.cv if isinstance(self.cv, int | None) or hasattr(self.cv, "split") else objective.options["cv"]
        task = identity((data, self.estimator, self.scoring, objective.metric, cv))[:12]
        trials.refresh()
        record = trials._ledger.experiment.record
        # Start points that wait belong to no task yet.
        used = any(doc["state"] != JOB_STATE_NEW or doc.get("objective") for doc in trials._ledger.docs)
        if not self.warm_start and used and record.get("task") != task:
            trials = trials.view(f"{trials.exp_key}-{task}") if isinstance(trials, MongoTrials) else Trials()
            logger.warning(
                "The given trials were not made from this data, estimator and scoring, so the search goes into new "
                "ones, with exp_key=%r. warm_start=True would continue them.",
                trials.exp_key,
            )
        trials._ledger.experiment.update(task=task)
        return trials

    def _search(self, objective: CrossValidation) -> None:
        """Errors in this process propagate by themselves. Those on workers are raised here."""
        trials, earlier = self.trials_, {doc["tid"] for doc in self.trials_.failed}

        def fatal() -> list[TrialDoc]:
            return [doc for doc in trials.failed if doc["tid"] not in earlier] if self.error_score == "raise" else []

        try:
            fmin(
                objective,
                self.space,
                self.algo,
                self.max_evals,
                trials=trials,
                rstate=self.random_state,
                verbose=self.verbose > 0,
                early_stop_fn=lambda _: (bool(fatal()), ()),
                n_workers=self.n_workers,
            )
        except AllTrialsFailed:
            if not fatal() and not any(doc["state"] == JOB_STATE_DONE for doc in trials.trials):
                raise
        for doc in fatal():
            raise ObjectiveFailed(f"Trial {doc['tid']} failed:\n{doc.get('traceback') or doc['error']}")

    def _results(self, objective: CrossValidation) -> list[Result]:
        fits = self.trials_._ledger.experiment.fits
        done = (doc["result"] for doc in self.trials_.trials if doc["state"] == JOB_STATE_DONE and fits(doc))
        results = [result for result in done if "cv_results" in result]
        if not results:
            raise InvalidArgument(
                f"No candidate has been cross-validated. max_evals={self.max_evals} includes the "
                f"{len(self.trials_)} trials that are held, so raise it."
            )
        failed = [result for result in results if not result["cv_results"]]
        if len(failed) == len(results):
            # The data is the likely cause, and the estimator's own exception says best what is wrong with it.
            objective.scores(failed[0]["params"], error_score="raise")
            raise ValueError(failed[0]["failure"])
        if failed:
            message = (
                f"{len(failed)} of {len(results)} candidates could not be fitted. The first:{failed[0]['failure']}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        return results

    def _choose(self) -> None:
        table, scoring = self.cv_results_, self.scoring
        metrics = [key.removeprefix("mean_test_") for key in table if key.startswith("mean_test_")]
        listed = isinstance(scoring, list | tuple | Mapping)
        self.multimetric_ = listed or metrics != ["score"]
        if listed:
            named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
            self.scorer_ = {name: check_scoring(self.estimator, scorer) for name, scorer in named.items()}
        else:
            self.scorer_ = check_scoring(self.estimator, scoring)
        if self.multimetric_:
            self._check_refit_for_multimetric(metrics)
        if self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = self._select_best_index(self.refit, metric, table)
            self.best_params_ = table["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = table[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, data: tuple[Any, ...], params: Mapping[str, Any]) -> None:
        started = time.monotonic()
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        self.best_estimator_.fit(*data, **params)
        self.refit_time_ = time.monotonic() - started
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
