"""The options that both estimators take, their checks, and what follows from them."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, clone

from hpo_mongo import Trials
from hpo_mongo.automl.components.base import Learner
from hpo_mongo.automl.scheduler import Algo
from hpo_mongo.automl.search import Pool
from hpo_mongo.exceptions import InvalidArgument

ISOLATED_FROM_SECONDS = 10


class AutoOptions(BaseEstimator):  # type: ignore[misc]
    """The parameters of `AutoClassifier` and `AutoRegressor`.

    Args:
        time_budget: Seconds for the whole of `fit`.
        scoring: A scikit-learn scorer or its name. The default is log loss, or the root mean squared error.
        cv: A number of folds, a splitter or (train, validation) pairs. By default the table's size decides.
        n_workers: Local processes that train at once; -1 for one a core. With `MongoTrials`, beside the cluster.
        trials: Where the search is kept. A `MongoTrials` puts it on the cluster. A later fit resumes it.
        learners: Names of built-in learners, and your own `Learner` objects. The default is all built-in ones.
        max_trials: The most pipelines to train.
        memory_limit: Resident memory at which a pipeline is killed, in bytes or as a size such as "4GB".
        isolate: Whether a single local worker is a child process, so that a crash costs only its trial. By default
            it is, unless the budget is under 10 seconds and all learners are built in.
        preprocessing: False leaves the choice of preprocessors out of the space.
        meta_learning: False ignores what other tables have taught. A path names another file of such knowledge.
        search: False stops after the meta-learned pipelines.
        algo: The optimizer's `suggest` function.
        ensemble: False keeps only the best pipeline.
        show_progressbar: False hides the bar.
        random_state: Seeds the folds, the search and the learners.
    """

    def __init__(
        self,
        time_budget: float = 60.0,
        *,
        scoring: Any = None,
        cv: Any = None,
        n_workers: int | None = None,
        trials: Trials | None = None,
        learners: Sequence[str | Learner] | None = None,
        max_trials: int | None = None,
        memory_limit: int | str | None = None,
        isolate: bool | None = None,
        preprocessing: bool = True,
        meta_learning: bool | str | os.PathLike[str] = True,
        search: bool = True,
        algo: Algo | None = None,
        ensemble: bool = True,
        show_progressbar: bool = True,
        random_state: Any = None,
    ) -> None:
        self.time_budget, self.scoring, self.cv = time_budget, scoring, cv
        self.n_workers, self.trials, self.learners, self.max_trials = n_workers, trials, learners, max_trials
        self.memory_limit, self.isolate = memory_limit, isolate
        self.preprocessing, self.meta_learning, self.search, self.algo = preprocessing, meta_learning, search, algo
        self.ensemble, self.show_progressbar, self.random_state = ensemble, show_progressbar, random_state

    def __sklearn_clone__(self) -> Any:
        """A clone stays on the cluster, which a copy of `MongoTrials` would not."""
        on_cluster = getattr(self.trials, "asynchronous", False)
        params = self.get_params(deep=False)
        copies = {
            name: clone(value, safe=False) for name, value in params.items() if name != "trials" or not on_cluster
        }
        return type(self)(**(params | copies))

    def __getstate__(self) -> dict[str, Any]:
        """A saved model leaves its trials behind: they hold the training table, and a connection."""
        return {**super().__getstate__(), "trials": None}

    def _check_options(self) -> None:
        is_budget = isinstance(self.time_budget, Real) and 0 < float(self.time_budget) < math.inf
        rules = {
            "time_budget": (is_budget, "a positive number of seconds"),
            "scoring": (self._is_scorer(), "one scorer, as from make_scorer, or one of get_scorer_names()"),
            "cv": (not isinstance(self.cv, Integral) or _is_count(self.cv, 2), "at least 2 folds"),
            "n_workers": (self.n_workers == -1 or _is_count(self.n_workers, 1), "a positive whole number, or -1"),
            "max_trials": (_is_count(self.max_trials, 1), "a positive whole number"),
            "trials": (isinstance(self.trials, Trials | None), "a Trials or a MongoTrials"),
            "learners": (isinstance(self.learners, list | tuple | None), "a list of names and Learner objects"),
            "algo": (self.algo is None or callable(self.algo), "a function such as tpe.suggest"),
            "meta_learning": (isinstance(self.meta_learning, bool | np.bool_ | str | os.PathLike), "a bool or a path"),
            "search": (self.search or self.meta_learning, "True when meta_learning is off"),
            "isolate": (self.isolate is not False or self.memory_limit is None, "left on for a memory_limit"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise InvalidArgument(f"{name} must be {expected}, but it is {getattr(self, name)!r:.200}")

    def _is_scorer(self) -> bool:
        if isinstance(self.scoring, str):
            return self.scoring in metrics.get_scorer_names()
        is_bare_metric = inspect.isfunction(self.scoring) and self.scoring.__module__.startswith("sklearn.metrics")
        return self.scoring is None or (callable(self.scoring) and not is_bare_metric)

    def _pool(self) -> Pool:
        trials = Trials() if self.trials is None else self.trials
        if trials.asynchronous or self.n_workers not in (None, 1):
            return Pool(trials, self.n_workers or 0, self.memory_limit)
        isolate = self.isolate
        if isolate is None:
            # A child takes over a second to start, which a short budget cannot spare for well-tried learners.
            is_foreign = any(isinstance(learner, Learner) for learner in self.learners or ())
            isolate = self.time_budget >= ISOLATED_FROM_SECONDS or is_foreign or self.memory_limit is not None
        return Pool(trials, int(isolate), self.memory_limit)


def _is_count(value: Any, least: int) -> bool:
    return value is None or (isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least)
