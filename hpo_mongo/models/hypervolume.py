"""Expected hypervolume improvement: the acquisition for several objectives, each with an independent model."""

from __future__ import annotations

import numpy as np

from hpo_mongo.history.pareto import non_dominated
from hpo_mongo.models.acquisition import log_expected_improvement
from hpo_mongo.models.kernels import Floats

_MOST_BOXES = 64
_FAR_BELOW = 1e3  # stands for minus infinity beside standardised losses


def open_boxes(points: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Lower and upper corners [b, k] of disjoint boxes below `reference` that no point dominates.

    They cover that whole region while there are few of them. Past that the smallest are dropped, which can only
    understate an improvement.
    """
    k = len(reference)
    front = points[non_dominated(points)]
    floor = front.min(axis=0) - 0.1
    low, high = np.full((1, k), -_FAR_BELOW), reference[None]
    before, at = np.tri(k, k, -1, dtype=bool), np.eye(k, dtype=bool)
    for point in front[np.argsort(front[:, 0])]:
        cut = (point < high).all(axis=1)
        # Part j of a cut box is better than the point in objective j, and in none before it.
        lows = np.where(before, np.maximum(low[cut], point)[:, None], low[cut, None]).reshape(-1, k)
        highs = np.where(at, point, high[cut, None]).reshape(-1, k)
        solid = (lows < highs).all(axis=1)
        low, high = np.concatenate([low[~cut], lows[solid]]), np.concatenate([high[~cut], highs[solid]])
        if len(low) > _MOST_BOXES:
            largest = np.argsort(-(high - np.maximum(low, floor)).prod(axis=1))[:_MOST_BOXES]
            low, high = low[largest], high[largest]
    return low, high


def log_hypervolume_improvement(means: Floats, deviations: Floats, low: Floats, high: Floats) -> Floats:
    """For predictions [k, ..., m]. In each box, the expected volume gained is a product over the objectives."""
    gains = np.ones((*means.shape[1:], len(low)))
    for mean, deviation, lower, upper in zip(means, deviations, low.T, high.T, strict=True):
        edges, index = np.unique([lower, upper], return_inverse=True)
        below = np.exp(log_expected_improvement(mean[..., None], deviation[..., None], edges))
        starts, ends = index.reshape(2, -1)
        gains *= below[..., ends] - below[..., starts]
    score: Floats = np.log(np.maximum(gains.sum(axis=-1), 1e-300))
    return score
