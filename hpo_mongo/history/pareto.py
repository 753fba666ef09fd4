"""Dominance and hypervolume over an array of losses [n, k]. Lower is better in every column."""

from __future__ import annotations

import numpy as np

from hpo_mongo.history.outcomes import Floats, Mask, Rows


def non_dominated(losses: Floats) -> Mask:
    """Which rows no other row beats. Equal rows do not beat each other."""
    rest = np.lexsort(losses.T[::-1])
    front = np.zeros(len(losses), dtype=bool)
    if losses.shape[1] == 2 and len(losses):
        ordered = losses[rest]
        improves = np.append(True, ordered[1:, 1] < np.minimum.accumulate(ordered[:-1, 1]))
        differs = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
        front[rest] = improves[differs][np.cumsum(differs) - 1]
        return front
    while len(rest):
        # Nothing beats the first of the remaining rows in lexicographic order.
        others, first = losses[rest], losses[rest[0]]
        front[rest[(others == first).all(axis=1)]] = True
        rest = rest[(others < first).any(axis=1)]
    return front


def normalised(losses: Floats) -> Floats:
    """Each objective scaled to [0, 1] by its finite values. Infinities go to the ends."""
    finite = np.isfinite(losses)
    low = np.min(losses, axis=0, where=finite, initial=np.inf)
    high = np.max(losses, axis=0, where=finite, initial=-np.inf)
    varies = high > low
    scaled: Floats = (losses - np.where(np.isfinite(low), low, 0.0)) / np.where(varies, high - low, 1.0)
    return scaled.clip(0.0, 1.0)


def crowding(losses: Floats) -> Floats:
    """The room around each row of one front (Deb's crowding distance); infinite at the extremes."""
    room = np.zeros(len(losses))
    for column in normalised(losses).T:
        by_value = np.argsort(column, kind="stable")
        room[by_value[1:-1]] += column[by_value[2:]] - column[by_value[:-2]]
        room[by_value[[0, -1]]] = np.inf
    return room


def order(losses: Floats, limit: int | None = None) -> Rows:
    """Rows front by front, the least crowded first in each. With `limit`, only the first so many."""
    rest = np.arange(len(losses))
    wanted = len(losses) if limit is None else min(limit, len(losses))
    fronts = [rest[:0]]
    while len(losses) - len(rest) < wanted:
        on_front = non_dominated(losses[rest])
        front, rest = rest[on_front], rest[~on_front]
        fronts.append(front[np.argsort(-crowding(losses[front]), kind="stable")])
    return np.concatenate(fronts)[:wanted]


def hypervolume(losses: Floats, reference: Floats) -> float:
    """The exact volume that the rows dominate, up to `reference`. The cost grows as n to the power k - 1."""
    losses = losses[(losses < reference).all(axis=1)]
    if not len(losses):
        return 0.0
    if losses.shape[1] == 1:
        return float(reference[0] - losses.min())
    losses = losses[non_dominated(losses)]
    losses = losses[np.argsort(losses[:, -1])]
    heights = np.diff(losses[:, -1], append=reference[-1])
    if losses.shape[1] == 2:
        return float(heights @ (reference[0] - losses[:, 0]))
    slices = (height * hypervolume(losses[: i + 1, :-1], reference[:-1]) for i, height in enumerate(heights) if height)
    return float(sum(slices))
