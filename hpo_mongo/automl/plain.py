"""Fitted building blocks made of scikit-learn, numpy and pandas parts only, so that a pickle needs nothing else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

Array = NDArray[Any]
Matrix = Any
"""A two-dimensional array, or a sparse matrix in CSR form."""
Model = Any
"""A scikit-learn estimator or transformer."""

as_column = methodcaller("reshape", -1, 1)


def chain(*steps: Model | Callable[[Any], Any]) -> Pipeline:
    """A pipeline of estimators and functions."""
    parts = [step if hasattr(step, "fit") else FunctionTransformer(step) for step in steps]
    return Pipeline([(f"step{position}", part) for position, part in enumerate(parts)])


def clip(low: float, high: float) -> Callable[[Array], Array]:
    return methodcaller("clip", low, high)


def times(matrix: Array) -> Callable[[Array], Array]:
    return methodcaller("dot", matrix)


def logarithm(smoothing: float) -> list[Callable[[Array], Array]]:
    return [partial(np.add, smoothing), np.log]


def softmax_head(scale: float, bias: Array, classes: Array, width: int) -> LogisticRegression:
    """Computes softmax(scale * scores + bias). With a `width` of 1 the score is that of the second of two classes."""
    head = LogisticRegression()
    head.classes_, head.n_features_in_ = classes, width
    if len(classes) == 2:
        head.coef_, head.intercept_ = scale * np.array([[-1.0, 1.0][-width:]]), np.diff(bias)
    else:
        head.coef_, head.intercept_ = scale * np.eye(width), bias
    return head


def linear_head(scale: float, offset: float) -> LinearRegression:
    head = LinearRegression()
    head.coef_, head.intercept_, head.n_features_in_ = np.array([scale]), offset, 1
    return head


def average(models: Sequence[Model], weights: Sequence[float], n_classes: int) -> Model:
    """The weighted mean of fitted models. The call to `fit` trains nothing, because they are frozen."""
    members = [(f"model{position}", FrozenEstimator(model)) for position, model in enumerate(models)]
    if n_classes:
        voters = VotingClassifier(members, voting="soft", weights=list(weights))
    else:
        voters = VotingRegressor(members, weights=list(weights))
    rows = max(n_classes, 2)
    return voters.fit(np.zeros((rows, 1)), np.arange(rows))
