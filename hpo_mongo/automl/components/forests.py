"""Random forests and extra trees, grown for as long as there is time."""

from __future__ import annotations

import math
import time
from functools import partial

from sklearn import ensemble

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Model
from hpo_mongo.automl.task import Shape

TREES = 64
MAX_LEAF_VALUES = 20_000


def _tried_columns(params: Params, columns: int) -> int:
    return max(1, round(math.pow(columns, params["column_power"])))


def _fit(classifier: type, regressor: type, params: Params, fold: Fold) -> Model:
    rows, columns = fold.x.shape
    forest = (partial(classifier, criterion="entropy") if fold.n_classes else regressor)(
        n_estimators=2,
        max_features=_tried_columns(params, columns),
        # Larger leaves on a large table keep the stored model small.
        min_samples_leaf=max(params["min_samples_leaf"], rows * max(1, fold.n_classes // 4) // MAX_LEAF_VALUES),
        warm_start=True,
        random_state=fold.seed,
    )
    start = time.monotonic()
    fold.fit(forest)
    while forest.n_estimators < TREES:
        now = time.monotonic()
        affordable = 0.7 * forest.n_estimators * (fold.deadline - now) / max(now - start, 1e-9)
        if affordable < 1:
            break
        forest.n_estimators = int(min(TREES, forest.n_estimators + affordable))
        fold.fit(forest)
    return forest


def _cost(seconds_per_cell: float, params: Params, shape: Shape) -> float:
    visits = shape.rows * math.log2(shape.rows + 1) * (3 + _tried_columns(params, shape.columns))
    return TREES * (8e-4 + seconds_per_cell * visits)


def _forest(name: str, classifier: type, regressor: type, seconds_per_cell: float) -> Learner:
    space = {
        "column_power": hp.float(f"{name}.column_power", 0.3, 1.0),
        "min_samples_leaf": hp.int(f"{name}.min_samples_leaf", 1, 20, log=True),
    }
    fit, cost = partial(_fit, classifier, regressor), partial(_cost, seconds_per_cell)
    return Learner(name, fit, space, cost, scaled=False, sparse=True, anytime=True)


RANDOM_FOREST = _forest("random_forest", ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, 3e-8)
EXTRA_TREES = _forest("extra_trees", ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, 1e-8)
