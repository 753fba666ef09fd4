"""`AutoClassifier` and `AutoRegressor`."""

from __future__ import annotations

import time
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from hpo_mongo.automl import inputs
from hpo_mongo.automl.fitting import solve
from hpo_mongo.automl.objective import default_settings
from hpo_mongo.automl.options import AutoOptions
from hpo_mongo.automl.plain import Array, chain
from hpo_mongo.automl.problem import pose


class _AutoEstimator(AutoOptions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        # How far the search gets depends on the clock.
        tags.non_deterministic = self.max_trials is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for pipelines and combine them. The rows of one of the `groups` stay in one fold."""
        start = time.monotonic()
        self._check_options()
        self.__dict__.pop("model_", None)
        with default_settings():
            data = inputs.checked_table(X)
            validate_data(self, data, y, skip_check_array=True)
            problem = pose(self, data, y, sample_weight, groups, is_classifier(self))
            answer, self._leaderboard = solve(self, problem, start + self.time_budget)
        if problem.classes is not None:
            self.classes_ = problem.classes
        # The names as they were given, which need not all be strings.
        self._columns = list(X.columns) if hasattr(self, "feature_names_in_") else None
        self.validation_score_ = -answer.loss
        self.model_ = chain(problem.encoder, *answer.steps)
        return self

    def _apply(self, method: str, X: Any) -> Array:
        check_is_fitted(self)
        data = inputs.checked_table(X)
        validate_data(self, data, reset=False, skip_check_array=True)
        with default_settings():
            return np.asarray(getattr(self.model_, method)(data))

    def predict(self, X: Any) -> Array:
        return self._apply("predict", X)

    def leaderboard(self) -> pd.DataFrame:
        """Every pipeline that was tried, best first, with its score on the validation rows and its weight."""
        check_is_fitted(self)
        return self._leaderboard.copy()

    def export(self) -> Pipeline:
        """The fitted model as a scikit-learn pipeline, whose pickle loads without this package."""
        check_is_fitted(self)
        by_name = [itemgetter(self._columns)] if self._columns else []
        return chain(*by_name, *(step for _, step in self.model_.steps))


class AutoClassifier(ClassifierMixin, _AutoEstimator):  # type: ignore[misc]
    """Finds and combines classification pipelines within a time budget. `AutoOptions` lists the parameters."""

    def predict_proba(self, X: Any) -> Array:
        return self._apply("predict_proba", X)

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second of two classes, or else each class's log probability plus a constant per row."""
        return self._apply("decision_function", X)


class AutoRegressor(RegressorMixin, _AutoEstimator):  # type: ignore[misc]
    """Finds and combines regression pipelines within a time budget. `AutoOptions` lists the parameters."""
