"""Support vector machines with a Gaussian kernel."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse, special
from sklearn.svm import SVC, SVR
from sklearn.utils.sparsefuncs import mean_variance_axis

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Array, Model, chain, times
from hpo_mongo.automl.task import Shape

MAX_CLASSES = 40
MARGIN_TO_LOGIT = 3.0


def _fit(params: Params, fold: Fold) -> Model:
    variances = mean_variance_axis(fold.x, 0)[1] if sparse.issparse(fold.x) else fold.x.var(axis=0)
    gamma = params["gamma"] / (variances.sum() or 1.0)
    settings = {"C": params["C"], "gamma": gamma, "tol": 1e-2, "max_iter": 30 * len(fold.y)}
    if not fold.n_classes:
        return fold.fit(SVR(epsilon=0.1, **settings))
    machine = fold.fit(SVC(decision_function_shape="ovo", **settings))
    if fold.n_classes == 2:
        return machine
    to_duels, to_classes = _duels(fold.n_classes)
    return chain(machine.decision_function, times(to_duels), special.log_expit, times(to_classes)).transform


def _duels(n_classes: int) -> tuple[Array, Array]:
    """A class scores the log odds of winning all its duels, which needs no inner cross-validation as Platt's does."""
    first, second = np.triu_indices(n_classes, 1)
    margins = MARGIN_TO_LOGIT * np.eye(len(first), dtype=np.float32)
    return np.hstack([margins, -margins]), np.eye(n_classes)[np.concatenate([first, second])]


def _cost(params: Params, shape: Shape) -> float:
    if shape.n_classes > MAX_CLASSES:
        return math.inf
    pair = (2e-8 + 6e-10 * shape.cells / shape.rows) * (1 if shape.n_classes else 2)
    return float(0.003 + pair * shape.rows**2 * (1 + params["C"] / 30))


SVM = Learner(
    "svm",
    _fit,
    {"C": hp.float("svm.C", 0.1, 300.0, log=True), "gamma": hp.float("svm.gamma", 0.02, 20.0, log=True)},
    _cost,
    sparse=True,
)
