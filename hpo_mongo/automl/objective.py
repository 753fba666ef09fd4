"""What a trial does: train one pipeline, and attach its out-of-fold predictions and its models."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import sklearn

from hpo_mongo import STATUS_FAIL, STATUS_OK, STATUS_PRUNED, current_trial
from hpo_mongo.automl.bagging import EARLY_FOLDS, Bag, Bagger, Config
from hpo_mongo.automl.components.base import Learner
from hpo_mongo.automl.metric import Metric

TERMS = "automl"
"""The key of a trial's `misc` that holds its terms."""
PREDICTIONS, MODELS = "predictions", "models"


@dataclass(frozen=True)
class Terms:
    """What the driver grants a trial."""

    seconds: float
    deadline: float | None = None
    """By `time.time()`, so only for workers that share the driver's clock."""
    bar: float | None = None
    """The pipeline has lost the race if its loss on the first folds is above this."""
    shift: float = 0.0
    """What the other folds add to the loss of the incumbent."""


def default_settings() -> Any:
    """The user's global settings of scikit-learn are meant for the user's own pipelines."""
    return sklearn.config_context(transform_output="default", enable_metadata_routing=False)


class Objective:
    """It holds the table, and is the same for every trial, so a worker fetches the table once."""

    def __init__(self, metric: Metric, learners: Mapping[str, Learner]) -> None:
        self._metric, self._bagger = metric, Bagger(metric.task, learners)

    def __call__(self, config: Config) -> dict[str, Any]:
        trial = current_trial()
        assert trial is not None
        return self.run(config, Terms(**trial.current_trial["misc"][TERMS]))

    def run(self, config: Config, terms: Terms) -> dict[str, Any]:
        start = time.monotonic()
        # A result that is late is lost, so some time is left for storing it.
        seconds = min(terms.seconds, 0.85 * ((terms.deadline or math.inf) - time.time()))
        try:
            with default_settings():
                result = self._train(config, terms, seconds)
        except Exception as error:
            # Raising would have the worker replace its process, which takes longer than most pipelines.
            result = {"status": STATUS_FAIL, "failure": f"{type(error).__name__}: {error}"}
        spent = time.monotonic() - start
        return result | {"pipeline": config, "seconds": spent, "hurried": spent > 0.6 * seconds}

    def _train(self, config: Config, terms: Terms, seconds: float) -> dict[str, Any]:
        metric, splits = self._metric, self._metric.task.splits

        def in_the_race(bag: Bag) -> bool:
            return terms.bar is None or metric.loss(bag.predictions) <= terms.bar

        bag = self._bagger.train(config, seconds, None if terms.bar is None else in_the_race)
        loss, folds = metric.loss(bag.predictions), len(bag.models)
        if folds < len(splits):
            return {"status": STATUS_PRUNED, "loss": loss + terms.shift, "step": folds}
        if not math.isfinite(loss):
            return {"status": STATUS_FAIL, "failure": "The scorer is undefined on this pipeline's predictions"}
        early_rows = sum(len(valid) for _, valid in splits[:EARLY_FOLDS])
        models = cloudpickle.dumps(bag.models)
        return {
            "status": STATUS_OK,
            "loss": loss,
            "early_loss": metric.loss(bag.predictions[:early_rows]),
            "bytes": len(models) + bag.predictions.nbytes,
            # Bare bytes would be stored as they are. In a list they are signed, as whatever is unpickled must be.
            "attachments": {PREDICTIONS: bag.predictions, MODELS: [models]},
        }
