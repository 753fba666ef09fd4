"""Classifiers that model each class as a Gaussian: naive Bayes, and linear and quadratic discriminant analysis."""

from __future__ import annotations

import math

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Model
from hpo_mongo.automl.task import Shape

MAX_COLUMNS = 2000


def _fit_naive_bayes(params: Params, fold: Fold) -> Model:
    return fold.fit(GaussianNB(var_smoothing=params["smoothing"]))


def _fit_discriminant(params: Params, fold: Fold) -> Model:
    if params["quadratic"]:
        return fold.fit(QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=params["shrinkage"], tol=0.0))
    return fold.fit(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=params["shrinkage"]))


def _discriminant_cost(params: Params, shape: Shape) -> float:
    if shape.columns > MAX_COLUMNS or (params["quadratic"] and shape.has_lone_row):
        return math.inf
    covariances = shape.cells * (3e-8 + 1e-10 * shape.columns) + 3e-8 * shape.n_classes * shape.columns**2
    return 0.005 + covariances + 5e-10 * shape.columns**3 * (shape.n_classes if params["quadratic"] else 1)


NAIVE_BAYES = Learner(
    "naive_bayes",
    _fit_naive_bayes,
    {"smoothing": hp.float("naive_bayes.smoothing", 1e-4, 1.0, log=True)},
    lambda params, shape: 0.003 + 5e-9 * shape.cells * (3 + shape.n_classes),
    tasks=("classification",),
)
DISCRIMINANT = Learner(
    "discriminant",
    _fit_discriminant,
    {
        "quadratic": hp.choice("discriminant.quadratic", [False, True]),
        "shrinkage": hp.float("discriminant.shrinkage", 1e-3, 1.0, log=True),
    },
    _discriminant_cost,
    tasks=("classification",),
    features=("none", "selection", "pca", "kernel_pca", "nystroem"),
)
