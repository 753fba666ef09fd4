"""Train one pipeline on every fold. The folds' models are kept and averaged, so nothing is refitted at the end."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any

import numpy as np

from hpo_mongo.automl.calibration import Rescaling, calibrate, plausible_range
from hpo_mongo.automl.components.base import Fold, Learner
from hpo_mongo.automl.components.data import balanced_weights, data_preprocessor
from hpo_mongo.automl.components.features import PREPROCESSORS
from hpo_mongo.automl.plain import Array, Matrix, Model, chain
from hpo_mongo.automl.task import Task

Config = dict[str, Any]
"""A pipeline: `learner` and `features`, each a `name` with parameters, and the data preprocessors."""
EARLY_FOLDS = 2
MAX_CACHED_CELLS = 20_000_000


@dataclass(frozen=True)
class Bag:
    """The models of the first folds, or of all, and their predictions for those folds' validation rows."""

    models: list[Model]
    predictions: Array


def parameters(component: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in component.items() if key != "name"}


def data_options(config: Config, learner: Learner) -> tuple[str | None, str, str | None]:
    """The imputation, encoding and scaling that a pipeline really uses."""
    takes_missing = learner.missing and config["features"]["name"] == "none"
    return (
        None if takes_missing else config.get("imputation", "median"),
        config.get("encoding", "one_hot" if learner.scaled else "ordinal"),
        config.get("scaling", "standard") if learner.scaled else None,
    )


class Bagger:
    def __init__(self, task: Task, learners: Mapping[str, Learner]) -> None:
        self.task, self.learners = task, learners
        self._centre, self._spread = float(task.y.mean()), float(task.y.std()) or 1.0
        self._prepared: dict[Any, tuple[list[Model], Matrix, Matrix]] = {}
        self._cached_cells = 0

    def train(self, config: Config, seconds: float, go_on: Callable[[Bag], bool] | None = None) -> Bag:
        """Stops after a fold if the others would not fit in `seconds`, or if `go_on` says so after the second."""
        task, learner = self.task, self.learners[config["learner"]["name"]]
        y = task.y if task.n_classes else (task.y - self._centre) / self._spread
        weight = balanced_weights(task) if config.get("balancing") == "weights" else task.weight
        start, steps, outputs = time.monotonic(), [], []
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for done in range(1, len(task.splits) + 1):
                now, left = time.monotonic(), len(task.splits) - done
                deadline = now + (start + seconds - now) / (left + 1)
                front, fold = self._fold(config, done - 1, y, weight, deadline)
                output, are_probabilities = _output_of(learner.fit(parameters(config["learner"]), fold), task)
                outputs.append(np.asarray(output(fold.x_valid), dtype=float).reshape(len(fold.y_valid), -1))
                steps.append([*front, output, methodcaller("reshape", -1, outputs[-1].shape[1])])
                spent = time.monotonic() - start
                if left and spent + (1 if learner.anytime else left) * spent / done > 1.2 * seconds:
                    break
                if done == EARLY_FOLDS and left and go_on:
                    bag = self._bag(steps, outputs, weight, are_probabilities)
                    if not go_on(bag):
                        return bag
            return self._bag(steps, outputs, weight, are_probabilities)

    def _fold(
        self, config: Config, index: int, y: Array, weight: Array | None, deadline: float
    ) -> tuple[list[Model], Fold]:
        """Returns the fitted preprocessors, and what the learner sees."""
        task, (train, valid) = self.task, self.task.splits[index]
        options = data_options(config, self.learners[config["learner"]["name"]])
        front, x, x_valid = self._prepare(options, index, y)
        shape = replace(task.shape, rows=len(train), columns=x.shape[1])
        features = PREPROCESSORS[config["features"]["name"]].build(config["features"], shape, task.seed)
        if features is not None:
            front, x, x_valid = [*front, features], features.fit_transform(x, y[train]), features.transform(x_valid)
        has_codes = features is None and options[1] == "ordinal"
        categorical = [task.n_numeric + column for column in range(len(task.levels))] if has_codes and not front else []
        weights = (None, None) if weight is None else (weight[train], weight[valid])
        seed = task.seed + index
        return front, Fold(
            x, y[train], weights[0], x_valid, y[valid], weights[1], task.n_classes, categorical, seed, deadline
        )

    def _prepare(self, options: Any, index: int, y: Array) -> tuple[list[Model], Matrix, Matrix]:
        """Many pipelines share their data preprocessing, which on a small table takes as long as the learner."""
        if (options, index) in self._prepared:
            return self._prepared[options, index]
        train, valid = self.task.splits[index]
        x, x_valid = self.task.x[train], self.task.x[valid]
        step = data_preprocessor(self.task, *options)
        if step is None:
            return [], x, x_valid
        prepared = [step], step.fit_transform(x, y[train]), step.transform(x_valid)
        cells = prepared[1].size + prepared[2].size
        if self._cached_cells + cells <= MAX_CACHED_CELLS:
            self._cached_cells += cells
            self._prepared[options, index] = prepared
        return prepared

    def _bag(
        self, steps: list[list[Model]], outputs: list[Array], weight: Array | None, are_probabilities: bool
    ) -> Bag:
        task, output = self.task, np.concatenate(outputs)
        if not np.isfinite(output).all():
            raise FloatingPointError("The pipeline's predictions are not all finite")
        rows = task.validated[: len(output)]
        if task.n_classes:
            calibration = calibrate(output, task.y[rows], None if weight is None else weight[rows], are_probabilities)
            head = calibration.steps(np.arange(task.n_classes), output.shape[1])
            predictions = calibration.apply(output)
        else:
            rescaling = Rescaling(self._spread, self._centre, plausible_range(task.y))
            head, predictions = rescaling.steps(), rescaling.apply(output[:, 0])
        return Bag([chain(*front, *head) for front in steps], predictions)


def _output_of(model: Model, task: Task) -> tuple[Callable[[Matrix], Array], bool]:
    """The function that gives a fitted model's outputs, and whether those are probabilities."""
    if callable(model):
        return model, False
    methods = ("predict_proba", "decision_function") if task.n_classes else ()
    method = next((name for name in methods if hasattr(model, name)), "predict")
    return getattr(model, method), method == "predict_proba"
