"""Temperature scaling: from any classifier's scores to probabilities that can be averaged and believed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hpo_mongo.automl.plain import Array, Model, logarithm, softmax_head

MAX_VALUES = 50_000
BIAS_PENALTY = 2.0
SCALE_PENALTY = 1.0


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
