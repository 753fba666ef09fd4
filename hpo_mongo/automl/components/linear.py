"""Logistic and ridge regression. With a feature preprocessor they become additive, polynomial or kernel models."""

from __future__ import annotations

from sklearn.linear_model import LogisticRegression, Ridge

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.components.features import PREPROCESSORS
from hpo_mongo.automl.plain import Model
from hpo_mongo.automl.task import Shape

MAX_ITERATIONS = 100


def _fit(params: Params, fold: Fold) -> Model:
    if fold.n_classes:
        return fold.fit(LogisticRegression(C=1 / params["penalty"], max_iter=MAX_ITERATIONS))
    return fold.fit(Ridge(alpha=params["penalty"], max_iter=MAX_ITERATIONS))


def _cost(params: Params, shape: Shape) -> float:
    if shape.n_classes or shape.density < 1:
        per_output = 5e-8 * shape.rows + 2e-7 * shape.columns + 3e-10 * shape.cells / shape.density**0.3
        return float(0.003 + 0.6 * MAX_ITERATIONS * (1e-4 + 1e-9 * shape.cells + shape.outputs * per_output))
    return 0.002 + shape.cells * (2e-8 + 6e-11 * min(shape.rows, shape.columns))


LINEAR = Learner(
    "linear",
    _fit,
    {"penalty": hp.float("linear.penalty", 1e-3, 1e3, log=True)},
    _cost,
    features=tuple(PREPROCESSORS),
    sparse=True,
)
