"""From a model's raw outputs to predictions that can be averaged and believed: probabilities, or bounded numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hpo_mongo.automl.plain import Array, Model, clip, linear_head, logarithm, softmax_head

MAX_VALUES = 50_000
BIAS_PENALTY = 2.0
SCALE_PENALTY = 1.0
MAX_STRETCH = 1.2


@dataclass(frozen=True)
class Calibration:
    """softmax(scale * scores + bias). With a `smoothing`, the scores are log(probabilities + smoothing)."""

    scale: float
    bias: Array
    smoothing: float | None

    def apply(self, outputs: Array) -> Array:
        return np.asarray(special.softmax(self.scale * _scores(outputs, self.smoothing) + self.bias, axis=1))

    def steps(self, classes: Array, width: int) -> list[Model]:
        """The same as steps of a pipeline, for outputs of `width` columns."""
        head = softmax_head(self.scale, self.bias, classes, width)
        return [head] if self.smoothing is None else [*logarithm(self.smoothing), head]


def calibrate(outputs: Array, y: Array, weight: Array | None, are_probabilities: bool) -> Calibration:
    """Fit to out-of-fold outputs. Counts of votes, such as a forest's, need the larger smoothing for their zeros."""
    rows = slice(None, None, 1 + outputs.size // MAX_VALUES)
    weight = np.ones(len(y)) if weight is None else weight
    fits = [
        (*_fit(_scores(outputs[rows], smoothing), y[rows], weight[rows]), smoothing)
        for smoothing in ((1e-6, 1e-2) if are_probabilities else (None,))
    ]
    _, solution, smoothing = min(fits, key=lambda fit: fit[0])
    return Calibration(float(np.exp(solution[0])), solution[1:], smoothing)


def _scores(outputs: Array, smoothing: float | None) -> Array:
    if smoothing is not None:
        return np.log(outputs + smoothing)
    return outputs if outputs.shape[1] > 1 else np.hstack([np.zeros_like(outputs), outputs])


def _fit(scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
    """Returns the loss, and the logarithm of the scale followed by the biases."""
    rows, n_classes = scores.shape
    # As if half a row were mislabelled, so that a table without errors does not drive the scale to infinity.
    doubt = 0.5 / (rows + 1)
    # Classes run down the first axis, along which numpy reduces short arrays fastest.
    targets = ((1 - doubt) * np.eye(n_classes)[:, y] + doubt / n_classes) * weight
    scores = np.ascontiguousarray((scores - scores.mean(axis=1, keepdims=True)).T)
    penalty = np.array([SCALE_PENALTY, *[BIAS_PENALTY] * n_classes])

    def loss(solution: Array) -> tuple[float, Array]:
        scaled = np.exp(solution[0]) * scores
        logits = scaled + solution[1:, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        error = np.exp(logits) * weight - targets
        gradient = np.concatenate([[(error * scaled).sum()], error.sum(axis=1)]) + penalty * solution
        return (penalty @ solution**2 / 2 - (targets * logits).sum()) / rows, gradient / rows

    bounds = [(-6, 4)] + [(None, None)] * n_classes
    options = {"maxiter": 30, "gtol": 1e-4}
    found = optimize.minimize(loss, np.zeros(n_classes + 1), jac=True, bounds=bounds, options=options)
    return found.fun, found.x


@dataclass(frozen=True)
class Rescaling:
    """scale * outputs + offset, kept within `bounds`."""

    scale: float
    offset: float
    bounds: Array

    def apply(self, outputs: Array) -> Array:
        return np.asarray(np.clip(self.scale * outputs + self.offset, *self.bounds))

    def steps(self) -> list[Model]:
        """The same as steps of a pipeline, for outputs in one column."""
        return [clip(*(self.bounds - self.offset) / self.scale), linear_head(self.scale, self.offset)]


def plausible_range(y: Array) -> Array:
    """One wild extrapolation would outweigh all other errors, and a score such as a deviance needs positive numbers."""
    low, high = y.min(), y.max()
    margin = (high - low) / 2
    return np.array([low - margin if low < 0 else max(low - margin, low / 2, 1e-9 * margin), high + margin])


def stretch(predictions: Array, y: Array, weight: Array | None, bounds: Array) -> Rescaling:
    """Spread out-of-fold predictions about their mean by least squares, since an average of models lies too near it."""
    centre = np.average(predictions, weights=weight)
    deviations = predictions - centre
    variance = np.average(deviations**2, weights=weight)
    slope = np.average(deviations * (y - centre), weights=weight) / variance if variance else 1.0
    scale = float(np.clip(slope, 1.0, MAX_STRETCH))
    return Rescaling(scale, centre * (1 - scale), bounds)
