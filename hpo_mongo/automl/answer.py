"""From the library to the final model: the members' weights, then the calibration of their average."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpo_mongo.automl import ensemble
from hpo_mongo.automl.calibration import Calibration, Rescaling, calibrate, plausible_range, stretch
from hpo_mongo.automl.library import Member
from hpo_mongo.automl.metric import LOG_LOSS, Metric
from hpo_mongo.automl.plain import Array, Model, as_column, average

MAX_ROWS = 10_000
MAX_VALUES = 20_000_000
SLOW_ROUNDS = 20
PRIOR_POWERS = (0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Answer:
    weights: dict[Member, float]
    steps: list[Model]
    """From the encoded table to predictions."""
    loss: float


def build_answer(members: Sequence[Member], metric: Metric, classes: Array | None, deadline: float) -> Answer:
    weights = _weights(members, metric, deadline) if len(members) > 1 else np.ones(1)
    chosen = {member: float(weight) for member, weight in zip(members, weights, strict=True) if weight}
    predictions = np.sum([weight * member.predictions for member, weight in chosen.items()], axis=0)
    models, shares = [], []
    for member, weight in chosen.items():
        bag = member.models()
        models += bag
        shares += [weight / len(bag)] * len(bag)
    voters = average(models, shares, metric.task.n_classes)
    if classes is None:
        rescaling = _best_rescaling(predictions, metric)
        steps = [voters.predict, as_column, *rescaling.steps()]
        return Answer(chosen, steps, metric.loss(rescaling.apply(predictions)))
    calibration = best_calibration(predictions, metric)
    steps = [voters.predict_proba, *calibration.steps(classes, len(classes))]
    return Answer(chosen, steps, metric.loss(calibration.apply(predictions)))


def _weights(members: Sequence[Member], metric: Metric, deadline: float) -> Array:
    task = metric.task
    count = min(MAX_ROWS, MAX_VALUES // (len(members) * max(task.n_classes, 1)))
    positions = np.random.default_rng(task.seed).permutation(len(task.validated))[:count]
    stack, rows = np.array([member.predictions[positions] for member in members]), task.validated[positions]
    if metric.is_vectorised:
        return selected_weights(stack, metric, rows, deadline)
    # A score such as accuracy is mostly flat, and easily overfitted, so a smooth loss gets half the say.
    smooth = selected_weights(stack, Metric.smooth(task), rows, deadline)
    start = time.monotonic()
    best_single = metric.loss(stack[0], rows)
    affordable = int((deadline - start) / (SLOW_ROUNDS * (time.monotonic() - start) + 1e-9))
    leaders = stack[: max(1, affordable)]
    direct = np.zeros(len(stack))
    direct[: len(leaders)] = ensemble.select(leaders, lambda stack: metric.losses(stack, rows), deadline)
    blend = (smooth + direct) / 2
    return blend if metric.loss(np.tensordot(blend, stack, 1), rows) <= best_single else direct


def selected_weights(stack: Array, metric: Metric, rows: Array, deadline: float) -> Array:
    summaries = np.array([metric.summary(predictions, rows) for predictions in stack])

    def losses_on(sample: Array) -> ensemble.Losses:
        sampled = rows[sample]
        return lambda candidates: metric.losses(candidates, sampled)

    return ensemble.guarded_select(summaries, losses_on, np.random.default_rng(metric.task.seed), deadline)


def _best_rescaling(predictions: Array, metric: Metric) -> Rescaling:
    task, rows, bounds = metric.task, metric.task.validated, plausible_range(metric.task.y)
    options = [Rescaling(1.0, 0.0, bounds), stretch(predictions, task.y[rows], task.weight_of(rows), bounds)]
    return min(options, key=lambda option: metric.loss(option.apply(predictions)))


def best_calibration(predictions: Array, metric: Metric) -> Calibration:
    """An average of calibrated models is too timid. A score such as F1 also gains from favouring rare classes."""
    task, rows = metric.task, metric.task.validated
    fitted = calibrate(predictions, task.y[rows], task.weight_of(rows), are_probabilities=True)
    if metric.scoring == LOG_LOSS:
        return fitted
    log_prior = np.log(np.bincount(task.y, task.weight) + 1)
    tilted = [replace(fitted, bias=fitted.bias - power * log_prior) for power in PRIOR_POWERS]
    # The others must beat the calibrated probabilities by more than one lucky row could.
    handicaps = np.array([0.0, *[3 / len(rows)] * (len(tilted) + 1)])
    options = [fitted, Calibration(1.0, np.zeros(task.n_classes), 1e-9), *tilted]
    losses = np.array([metric.loss(option.apply(predictions)) for option in options])
    return options[int(np.argmin(losses + handicaps * np.abs(np.nan_to_num(losses[0]))))]
