"""How long a pipeline will take: the components' own estimates, corrected by the times measured so far."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpo_mongo.automl.bagging import Config, data_options, parameters
from hpo_mongo.automl.components.base import Learner
from hpo_mongo.automl.components.data import encoded_width
from hpo_mongo.automl.components.features import PREPROCESSORS
from hpo_mongo.automl.task import Shape, Task

MAX_CELLS = 150_000_000
MIN_ROWS = 200
SHORTEST_SHARE = 0.1
"""An anytime learner is worth starting with this share of the time that it would like."""


class Costs:
    def __init__(self, task: Task, learners: Mapping[str, Learner]) -> None:
        self._task, self._learners = task, learners
        self._log_ratios: defaultdict[str, list[float]] = defaultdict(list)

    def _estimates(self, config: Config) -> tuple[float, float]:
        """Seconds of preprocessing and of learning, for all folds."""
        task, learner = self._task, self._learners[config["learner"]["name"]]
        imputation, encoding, scaling = data_options(config, learner)
        encoded = replace(task.shape, columns=encoded_width(task, encoding))
        features = PREPROCESSORS[config["features"]["name"]]
        shape = replace(encoded, columns=features.width(config["features"], encoded))
        if max(encoded.cells, shape.cells) > max(MAX_CELLS, task.shape.cells):
            return math.inf, math.inf
        front = _data_cost(task, encoded, imputation, encoding, scaling) + features.cost(config["features"], encoded)
        return len(task.splits) * front, len(task.splits) * learner.cost(parameters(config["learner"]), shape)

    def _correction(self, name: str) -> float:
        """The learner's own ratio of measured to estimated time, drawn toward that of the others."""
        means = [np.mean(ratios) for ratios in self._log_ratios.values()]
        own = self._log_ratios.get(name, [])
        return math.exp((sum(own) + 0.5 * sum(means) / (len(means) + 1)) / (len(own) + 0.5))

    def full(self, config: Config) -> float:
        return sum(self._estimates(config)) * self._correction(config["learner"]["name"])

    def least(self, config: Config) -> float:
        """The time to set aside: less if the learner can stop early, and more if a wrong guess cannot be undone."""
        name = config["learner"]["name"]
        front, learning = self._estimates(config)
        share = SHORTEST_SHARE if self._learners[name].anytime else 1.5
        return (1.5 * front + share * learning) * self._correction(name)

    def observe(self, config: Config, seconds: float) -> None:
        if config["learner"]["name"] in self._learners and math.isfinite(estimate := sum(self._estimates(config))):
            self._log_ratios[config["learner"]["name"]].append(math.log((seconds + 0.02) / (estimate + 0.02)))


def _data_cost(task: Task, encoded: Shape, imputation: str | None, encoding: str, scaling: str | None) -> float:
    """One fold's worth."""
    per_cell, per_column = 1e-8, 0.0
    if imputation:
        per_cell += 1e-7 if task.has_missing and imputation == "median" else 3e-8
    if scaling and not task.is_sparse:
        per_cell += {"quantile": 2e-7, "arcsinh": 9e-8}.get(scaling, 2e-8)
        per_column = {"quantile": 1.5e-4, "arcsinh": 3e-5}.get(scaling, 0.0)
    numbers = task.shape.cells * per_cell * task.n_numeric / task.shape.columns + per_column * task.n_numeric
    categories = 0.0 if encoding == "ordinal" else len(task.levels) * (3e-4 + 2e-7 * encoded.rows)
    return 0.002 + numbers + categories + 5e-9 * encoded.cells


def thinned(task: Task, seconds: float) -> Task:
    """The task with only as many training rows as boosting can make something of in the time."""
    shape = task.shape
    per_row = 1e-6 * (0.3 + 0.2 * shape.outputs) * (shape.columns * shape.density + 10) * len(task.splits)
    rows = max(MIN_ROWS, int(seconds / per_row))
    if rows >= shape.rows:
        return task
    rng = np.random.default_rng(task.seed)
    splits = []
    for train, valid in task.splits:
        kept = rng.permutation(train)
        examples = np.unique(task.y[kept], return_index=True)[1] if task.n_classes else np.arange(0)
        splits.append((np.sort(kept[np.union1d(np.arange(min(rows, len(kept))), examples)]), valid))
    return replace(task, splits=splits)
