"""Cross-validating one candidate, wherever its trial runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import get_routing_for_object

from hpo_mongo.documents import STATUS_FAIL, STATUS_OK, Result
from hpo_mongo.exceptions import BadSearchSpace

_ALL_FITS_FAILED = re.compile(r"All the \d+ fits failed")


class Folds:
    """A splitter's folds, drawn once so that every candidate is scored on the same ones."""

    def __init__(self, cv: Any, X: Any, y: Any, params: Mapping[str, Any]) -> None:
        self._folds = list(cv.split(X, y, **params))
        self._routing = get_routing_for_object(cv)

    def split(self, *data: Any, **params: Any) -> Iterator[Any]:
        return iter(self._folds)

    def get_n_splits(self, *data: Any, **params: Any) -> int:
        return len(self._folds)

    def get_metadata_routing(self) -> Any:
        return self._routing


@dataclass
class CrossValidation:
    """The objective. A grid of one point leaves scoring, weights and routing to scikit-learn."""

    estimator: Any
    X: Any
    y: Any
    fit_params: dict[str, Any]
    options: dict[str, Any]
    """Arguments of `GridSearchCV`."""
    metric: str | None
    """Which of several to optimize. None is the first."""
    config: dict[str, Any]
    """scikit-learn's settings in the driver."""

    def __call__(self, params: Any) -> Result:
        if not isinstance(params, Mapping):
            raise BadSearchSpace(f"The space must give a dict of the estimator's parameters, not {params!r:.200}.")
        try:
            scores = self.scores(params)
        except ValueError as error:
            if not _ALL_FITS_FAILED.search(str(error)):
                raise
            return {"status": STATUS_FAIL, "params": params, "cv_results": {}, "failure": str(error)}
        means = {key.removeprefix("mean_test_"): mean for key, mean in scores.items() if key.startswith("mean_test_")}
        loss = -means.get(self.metric or "", next(iter(means.values())))
        outcome = {"status": STATUS_FAIL} if np.isnan(loss) else {"status": STATUS_OK, "loss": loss}
        return {**outcome, "params": params, "cv_results": scores}

    def scores(self, params: Mapping[str, Any], **overrides: Any) -> dict[str, float]:
        """The candidate's scores and times, named as in `cv_results_`."""
        grid = {name: [value] for name, value in params.items()}
        with sklearn.config_context(**self.config):
            search = GridSearchCV(self.estimator, grid, refit=False, **self.options | overrides)
            columns = search.fit(self.X, self.y, **self.fit_params).cv_results_
        return {key: float(column[0]) for key, column in columns.items() if not key.startswith(("param", "rank_"))}
