"""Increasing transforms that make losses look like draws from a Gaussian process.

Real losses have a long bad tail, which would take all of a model's attention from the good region.
"""

from __future__ import annotations

import numpy as np

from hpo_mongo.models.kernels import Floats


def bounded(losses: Floats) -> Floats:
    """Finite stand-ins, in the same order: an infinite loss goes just past the finite ones. No NaN may be given."""
    finite = np.clip(losses[np.isfinite(losses)], -1e150, 1e150)
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = (high - low) or abs(high) or 1.0
    return np.where(np.isinf(losses), np.where(losses > 0, high + margin, low - margin), np.clip(losses, low, high))


def gaps(losses: Floats) -> Floats:
    """Each finite loss's distance from the least, in units of the typical distance."""
    gap: Floats = losses - losses.min()
    positive = np.sort(gap[gap > 0])
    if not len(positive):
        return gap
    typical = positive[len(positive) // 2]
    scaled: Floats = np.minimum(gap, 1e6 * typical) / typical
    return scaled


def standardized(values: Floats) -> Floats:
    """Along the last axis."""
    centred = values - values.mean(axis=-1, keepdims=True)
    spread = np.sqrt((centred**2).mean(axis=-1, keepdims=True))
    scaled: Floats = centred / np.where(spread > 1e-12, spread, 1.0)
    return scaled


def warp(losses: Floats) -> Floats:
    """The standardised logarithm of the gap to the least loss, plus the typical gap."""
    return standardized(np.log1p(gaps(losses)))


def warps(losses: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """`warp` with each of `offsets` times the typical gap. A large offset leaves the shape as it is.

    Returns [m, n], and the log Jacobians, [m], by which their likelihoods can be compared. The least loss is left out
    of those: its gap is always zero, which would make the smallest offset look best.
    """
    logs = np.log1p(gaps(losses) / offsets[:, None])
    spread = np.maximum(logs.std(axis=1), 1e-12)
    return standardized(logs), -logs.sum(axis=1) - (len(losses) - 1) * np.log(offsets * spread)
