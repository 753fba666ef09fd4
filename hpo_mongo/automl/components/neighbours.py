"""Nearest neighbours."""

from __future__ import annotations

from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Model
from hpo_mongo.automl.task import Shape


def _fit(params: Params, fold: Fold) -> Model:
    kind = KNeighborsClassifier if fold.n_classes else KNeighborsRegressor
    return fold.fit(kind(min(params["k"], len(fold.y)), weights=params["weights"], p=params["p"], algorithm="brute"))


def _cost(params: Params, shape: Shape) -> float:
    return 0.005 + shape.rows**2 / 4 * (1.5e-8 + (1e-9 if params["p"] == 1 else 1e-10) * shape.columns)


NEIGHBOURS = Learner(
    "neighbours",
    _fit,
    {
        "k": hp.int("neighbours.k", 1, 100, log=True),
        "weights": hp.choice("neighbours.weights", ["distance", "uniform"]),
        "p": hp.choice("neighbours.p", [1, 2]),
    },
    _cost,
)
