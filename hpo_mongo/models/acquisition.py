"""How promising a point is, from a model's mean and deviation there. Losses are minimised; scores are maximised.

Improvements are scored by their logarithms, which still rank points where the values themselves round to zero.
"""

from __future__ import annotations

import numpy as np
from scipy.special import erfcx, log_ndtr

from hpo_mongo.models.kernels import Floats

_LEAST_DEVIATION = 1e-9


def log_expected_improvement(mean: Floats, deviation: Floats, best: float | Floats) -> Floats:
    deviation = np.maximum(deviation, _LEAST_DEVIATION)
    z = (best - mean) / deviation
    # h(z) = pdf(z) + z cdf(z) = max(z, 0) + h(-|z|), and h(-t) = pdf(t) (1 - t mills(t)), which tends to pdf(t) / t^2.
    t = np.abs(z)
    rest = np.where(t < 1e3, 1 - t * np.sqrt(np.pi / 2) * erfcx(t / np.sqrt(2)), 1 / (3 + t * t))
    tail = np.log(rest / np.sqrt(2 * np.pi)) - 0.5 * t * t
    score: Floats = np.log(deviation) + np.where(z > 0, np.log(t + np.exp(tail)), tail)
    return score


def log_probability_below(mean: Floats, deviation: Floats, level: float) -> Floats:
    score: Floats = log_ndtr((level - mean) / np.maximum(deviation, _LEAST_DEVIATION))
    return score


def confidence_bound(mean: Floats, deviation: Floats, kappa: float) -> Floats:
    """The upper confidence bound of the negated loss."""
    return kappa * deviation - mean


def log_mean_exp(scores: Floats) -> Floats:
    """Over the first axis."""
    top = scores.max(axis=0)
    mean: Floats = top + np.log(np.exp(scores - top).mean(axis=0))
    return mean
