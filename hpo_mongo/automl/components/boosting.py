"""Gradient boosting by LightGBM, stopped early on the validation rows."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any

import lightgbm

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Model
from hpo_mongo.automl.task import Shape

MAX_ROUNDS = 5000
TIMED_ROUNDS = 3


def _settings(params: Params, fold: Fold) -> dict[str, Any]:
    objective = {0: "regression", 2: "binary"}.get(fold.n_classes, "multiclass")
    return {
        **params,
        "objective": objective,
        "num_class": fold.n_classes if objective == "multiclass" else 1,
        "min_data_in_leaf": max(1, min(params["min_data_in_leaf"], len(fold.y) // 10)),
        "min_data_in_bin": 1,
        "min_data_per_group": 10,
        "bagging_freq": 1,
        "bin_construct_sample_cnt": 20_000,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": fold.seed,
        "verbosity": -1,
    }


def _fit(params: Params, fold: Fold) -> Model:
    settings = _settings(params, fold)
    train = lightgbm.Dataset(fold.x, fold.y, weight=fold.weight, categorical_feature=fold.categorical, params=settings)
    booster = lightgbm.Booster(settings, train)
    booster.add_valid(train.create_valid(fold.x_valid, fold.y_valid, fold.weight_valid, params=settings), "valid")
    rounds = _boost(booster, params["learning_rate"], fold)
    return partial(booster.free_dataset().predict, num_iteration=rounds, raw_score=True, num_threads=1)


def _boost(booster: lightgbm.Booster, rate: float, fold: Fold) -> int:
    """Returns the best number of rounds."""
    losses: list[float] = []
    start, last_gain = time.monotonic(), 0
    # Predicting the validation rows and saving the trees take a share of the time too.
    deadline = start + 0.85 * (fold.deadline - start)
    # Gains far below the noise of the validation loss are not worth the long tail of rounds that they take.
    gain = 0.08 / math.sqrt(len(fold.y_valid))
    for done in range(1, MAX_ROUNDS + 1):
        booster.update()
        losses.append(booster.eval_valid()[0][2])
        if losses[-1] < losses[last_gain] * (1 - gain) - 1e-5:
            last_gain = done - 1
        now = time.monotonic()
        if now > deadline or done - last_gain > 12 + 1 / rate:
            break
        if done == TIMED_ROUNDS:
            # With time for few rounds, longer steps beat stopping halfway.
            affordable = done * (deadline - start) / max(now - start, 1e-9)
            if rate * affordable < 8:
                rate = max(rate, min(8 / affordable, 0.4))
                booster.reset_parameter({"learning_rate": rate})
    return 1 + losses.index(min(losses))


def _cost(params: Params, shape: Shape) -> float:
    leaves = min(params["num_leaves"], shape.rows / params["min_data_in_leaf"] / 2 + 1)
    bins = shape.columns * min(params["max_bin"], shape.rows * shape.density) * (0.3 if params["extra_trees"] else 1)
    tree = 3e-5 + 4e-8 * shape.rows + params["feature_fraction"] * (2e-9 * shape.cells + 4e-9 * bins * leaves)
    rounds = (20 if params["extra_trees"] else 10) / params["learning_rate"]
    return float(0.005 + 2e-7 * shape.cells + rounds * shape.outputs * (tree + 4e-6 * leaves))


BOOSTING = Learner(
    "boosting",
    _fit,
    {
        "learning_rate": hp.float("boosting.learning_rate", 0.01, 0.3, log=True),
        "num_leaves": hp.int("boosting.num_leaves", 2, 256, log=True),
        "min_data_in_leaf": hp.int("boosting.min_data_in_leaf", 1, 100, log=True),
        "feature_fraction": hp.float("boosting.feature_fraction", 0.1, 1.0),
        "bagging_fraction": hp.float("boosting.bagging_fraction", 0.5, 1.0),
        "lambda_l2": hp.float("boosting.lambda_l2", 1e-3, 30.0, log=True),
        "max_bin": hp.choice("boosting.max_bin", [63, 255]),
        "extra_trees": hp.choice("boosting.extra_trees", [False, True]),
    },
    _cost,
    features=("none", "selection"),
    scaled=False,
    missing=True,
    sparse=True,
    anytime=True,
)
