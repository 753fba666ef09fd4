"""Finding where a score is highest, without gradients, so that any surrogate and any kind of parameter will do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.history.outcomes import Floats

if TYPE_CHECKING:
    from hpo_mongo.space import Space

Score = Callable[[Floats], Floats]


def ranked_candidates(space: Space, score: Score, known: Floats, rng: np.random.Generator) -> Floats:
    """Valid points, highest score first. `known` holds the points tried so far, best first."""
    x = np.concatenate([space.sample(rng, 64), _neighbours(space, _leaders(space, known), 160, 0.2, rng)])
    scores = score(x)
    for radius in (0.15, 0.07, 0.03):
        near = _neighbours(space, x[np.argsort(-scores)[:5]], 96, radius, rng)
        x, scores = np.concatenate([x, near]), np.concatenate([scores, score(near)])
    return x[np.argsort(-scores)]


def _leaders(space: Space, known: Floats) -> Floats:
    """The best few points, and the best one of every branch."""
    rows = np.arange(min(len(known), 4))
    if space.is_conditional:
        rows = np.concatenate([rows, np.unique(np.isfinite(known).argmax(axis=0))])
    return known[rows]


def _neighbours(space: Space, parents: Floats, n: int, radius: float, rng: np.random.Generator) -> Floats:
    """Each changes a random subset of a parent's active parameters, by steps of varied size."""
    x = parents[rng.integers(len(parents), size=n)]
    fresh = space.from_unit(rng.random(x.shape))
    inactive = np.isnan(x)
    lots = rng.random(x.shape) + inactive
    changed = lots <= np.maximum(lots.min(axis=1, keepdims=True), rng.random((n, 1)) ** 2)
    steps = rng.standard_normal(x.shape) * np.maximum(radius * rng.lognormal(-0.3, 0.7, (n, 1)), 0.8 * space.steps)
    moved = np.where(space.n_options > 0, fresh, x + steps)
    return space.snap(np.where(inactive, fresh, np.where(changed, moved, x)))
