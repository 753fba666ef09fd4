"""Any scikit-learn scorer as a loss on stored predictions. The common ones are vectorised over many models."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing

from hpo_mongo.automl.plain import Array
from hpo_mongo.automl.task import Task
from hpo_mongo.exceptions import InvalidArgument

LOG_LOSS, RMSE = "neg_log_loss", "neg_root_mean_squared_error"


def _mean_square(errors: Array, shares: Array) -> Array:
    return np.asarray(np.square(errors) @ shares)


# Functions of each row's probability of the true class, or of its error. Rows are on the last axis.
_VECTORISED: dict[tuple[str, str], Callable[[Array, Array], Array]] = {
    ("classification", LOG_LOSS): lambda hits, shares: -np.log(np.maximum(hits, 1e-15)) @ shares,
    ("regression", RMSE): lambda errors, shares: np.sqrt(_mean_square(errors, shares)),
    ("regression", "neg_mean_squared_error"): _mean_square,
    ("regression", "neg_mean_absolute_error"): lambda errors, shares: np.abs(errors) @ shares,
}


class _StoredClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for a model before a scorer."""

    def __init__(self, predictions: Array, classes: Array) -> None:
        self.predictions, self.classes = predictions, classes
        self.classes_ = classes

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(self.predictions / self.predictions.sum(axis=1, keepdims=True))

    def decision_function(self, X: Any) -> Array:
        scores = np.log(np.maximum(self.predictions, 1e-300))
        return np.asarray(scores if len(self.classes_) > 2 else scores[:, 1] - scores[:, 0])

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.predictions.argmax(axis=1)])


class _StoredRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Array:
        return self.predictions


@dataclass(frozen=True)
class Metric:
    """Minus a score. `rows` are always rows of the task."""

    task: Task
    scoring: Any
    classes: Array | None = None
    inputs: Any = None
    """The table as the user gave it, for a scorer that may read it."""

    @classmethod
    def smooth(cls, task: Task) -> Metric:
        return cls(task, LOG_LOSS if task.n_classes else RMSE)

    @property
    def is_vectorised(self) -> bool:
        return isinstance(self.scoring, str) and (self.task.kind, self.scoring) in _VECTORISED

    def summary(self, predictions: Array, rows: Array) -> Array:
        """All that the loss needs of the predictions. The summary of an average is the average of the summaries."""
        if not self.is_vectorised:
            return predictions
        y = self.task.y[rows]
        return np.asarray(predictions[np.arange(len(y)), y] if self.task.n_classes else predictions - y)

    def losses(self, summaries: Array, rows: Array) -> Array:
        """One loss for each model. The worst possible where the scorer is undefined."""
        weight = self.task.weight_of(rows)
        if self.is_vectorised:
            shares = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()
            return _VECTORISED[self.task.kind, self.scoring](summaries, shares.astype(summaries.dtype))
        losses = np.full(len(summaries), np.inf)
        for position, predictions in enumerate(summaries):
            try:
                losses[position] = -self._score(predictions, rows)
            except ValueError:
                continue  # such as a logarithmic error on a negative prediction; `check` has ruled out bad input
        return np.where(np.isnan(losses), np.inf, losses)

    def loss(self, predictions: Array, rows: Array | None = None) -> float:
        """By default for the first of the validated rows, as many as there are predictions."""
        rows = self.task.validated[: len(predictions)] if rows is None else rows
        return float(self.losses(self.summary(predictions, rows)[None], rows)[0])

    def _score(self, predictions: Array, rows: Array) -> float:
        scorer, y = metrics.get_scorer(self.scoring), self.task.y[rows]
        if self.classes is None:
            model = _StoredRegressor(predictions)
        else:
            model, y = _StoredClassifier(predictions.astype(float), self.classes), self.classes[y]
        inputs = rows[:, None] if self.inputs is None else _safe_indexing(self.inputs, rows)
        weighted = self.task.weight is not None and "sample_weight" in _parameters_of(scorer)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return float(scorer(model, inputs, y, **({"sample_weight": self.task.weight_of(rows)} if weighted else {})))

    def check(self) -> None:
        """Try the scorer on perfect predictions, so that one which does not suit the target fails at once."""
        task, rows = self.task, self.task.validated
        if self.is_vectorised:
            return
        try:
            score = self._score(np.eye(task.n_classes)[task.y[rows]] if task.n_classes else task.y[rows], rows)
        except (AttributeError, TypeError, ValueError) as error:
            raise InvalidArgument(f"scoring={self.scoring!r} cannot score this {task.kind}: {error}") from error
        if np.isnan(score):
            raise InvalidArgument(f"scoring={self.scoring!r} is undefined on the validation rows")


def _parameters_of(scorer: Callable[..., Any]) -> Any:
    return inspect.signature(scorer).parameters
