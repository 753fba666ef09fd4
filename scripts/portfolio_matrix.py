"""Every candidate pipeline on one table: its out-of-fold predictions, its test predictions and its cost."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from hpo_mongo.automl import plain, table
from hpo_mongo.automl.bagging import Bagger
from hpo_mongo.automl.components import LEARNERS
from hpo_mongo.automl.task import FOLDS, Task, own_splits, usable_splits

MAX_TRAINING_ROWS = 1600
MAX_TEST_ROWS = 2000
SECONDS = 3.0


@dataclass
class Run:
    config: dict[str, Any]
    seconds: float
    out_of_fold: plain.Array
    test: plain.Array


@dataclass
class Matrix:
    task: Task
    y_test: plain.Array
    runs: list[Run]


def measure(rows: pd.DataFrame, regression: bool, candidates: list[dict[str, Any]]) -> Matrix:
    task, x_test, y_test = _split(rows, regression)
    bagger, runs = Bagger(task, LEARNERS), []
    for config in candidates:
        if task.kind not in LEARNERS[config["learner"]["name"]].tasks:
            continue
        start = time.process_time()
        try:
            bag = bagger.train(config, SECONDS)
        except (ValueError, FloatingPointError) as error:
            print(f"  {config['learner']['name']} failed: {error}")
            continue
        seconds = time.process_time() - start
        if len(bag.models) == len(task.splits):
            model = plain.average(bag.models, [1] * len(bag.models), task.n_classes)
            test = model.predict(x_test) if regression else model.predict_proba(x_test)
            runs.append(Run(config, seconds, bag.predictions.astype(np.float32), test.astype(np.float32)))
    return Matrix(task, y_test, runs)


def _split(rows: pd.DataFrame, regression: bool) -> tuple[Task, plain.Array, plain.Array]:
    y, n_classes = rows["target"].to_numpy(), 0
    if not regression:
        classes, y = np.unique(y, return_inverse=True)
        n_classes = len(classes)
    size = min(int(0.7 * len(y)), MAX_TRAINING_ROWS)
    x, x_test, y, y_test = train_test_split(
        rows.drop(columns="target"), y, train_size=size, random_state=0, stratify=None if regression else y
    )
    encoded = table.encode(x)
    splits = usable_splits(own_splits(y, n_classes, None, FOLDS, 0), y, n_classes, None)
    task = Task(encoded.x, encoded.levels, y, n_classes, None, splits, 0)
    return task, encoded.encoder.transform(x_test[:MAX_TEST_ROWS]), y_test[:MAX_TEST_ROWS]
