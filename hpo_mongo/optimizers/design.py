"""Points chosen without a model: the first ones of a search, and unseen ones when a model has run out."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.history import History
from hpo_mongo.history.columns import point_keys
from hpo_mongo.history.outcomes import IGNORED, Floats

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_MEMORY = 128  # how many of the latest points a new one keeps away from
_DRAWS = 8  # candidates for each coordinate
_MOST_LEVELS = 4096


def initial_design(history: History, n: int, rng: np.random.Generator) -> Floats:
    """The next `n` points of a space-filling start; fewer only when a discrete space has no unseen point left.

    Each coordinate goes into a gap that the earlier trials left, and each choice takes an option that is behind its
    share. Unlike a fixed sequence, this needs no state to resume, fills in around the user's own start points, and
    stays even inside every branch of a conditional space.
    """
    rows = range(max(len(history) - _MEMORY, 0), len(history))
    x = history.x[[row for row in rows if history.records[row].kind != IGNORED]]
    start = len(x)
    for _ in range(n):
        point = _fill_gaps(history.space, x[-_MEMORY:], rng)
        if not len(only_unseen(history, point, x[start:])):
            point = unseen_points(history, 1, rng, x[start:])
            if not len(point):
                break
        x = np.concatenate([x, point])
    return x[start:]


def _fill_gaps(space: Space, earlier: Floats, rng: np.random.Generator) -> Floats:
    draws = rng.random((_DRAWS, space.dim))
    point = draws[0]
    if len(earlier):
        # Distances wrap around, or the ends of a range would always look emptiest.
        apart = np.abs(draws[:, None, :] - earlier)
        room = np.fmin.reduce(np.minimum(apart, 1 - apart), axis=1, initial=1.0)
        point = draws[room.argmax(axis=0), np.arange(space.dim)]
    for column in np.flatnonzero(space.n_options).tolist():
        odds, taken = space.option_odds(column), earlier[:, column]
        taken = taken[taken >= 0].astype(np.intp)
        owed = np.maximum(odds * (len(taken) + 1) - np.bincount(taken, minlength=len(odds)), 0).cumsum()
        point[column] = owed.searchsorted(draws[0, column] * owed[-1], side="right")
    return space.snap(point[None])


def only_unseen(history: History, x: Floats, taken: Floats | None = None) -> Floats:
    """The rows of `x` that are neither in the history nor in `taken`, each once, in order."""
    x = x[~history.is_seen(x)]
    keys = set() if taken is None or not len(taken) else set(point_keys(taken))
    rows = []
    for row, key in enumerate(point_keys(x)):
        if key not in keys:
            keys.add(key)
            rows.append(row)
    return x[rows]


def unseen_points(history: History, n: int, rng: np.random.Generator, taken: Floats | None = None) -> Floats:
    """Up to `n` distinct random points that are neither in the history nor in `taken`; none if none can be found."""
    space = history.space
    left = space.size - history.n_seen - (0 if taken is None else len(taken))
    if left <= 0:
        return np.empty((0, space.dim))
    x = only_unseen(history, space.sample(rng, 2 * n + 16), taken)
    if len(x) < min(n, left):
        # The priors may all but hide what is left, so give every level the same odds. A miss has odds of exp(-12).
        count = 256 if math.isinf(left) else int(min(12 * n * space.size / left, 50_000))
        x = only_unseen(history, np.concatenate([x, _even_sample(space, count, rng)]), taken)
    return x[:n]


def _even_sample(space: Space, n: int, rng: np.random.Generator) -> Floats:
    x = space.from_unit(rng.random((n, space.dim)))
    for column in np.flatnonzero(space.n_levels <= _MOST_LEVELS).tolist():
        if space.n_options[column]:
            x[:, column] = rng.choice(np.flatnonzero(space.option_odds(column)), n)
        else:
            x[:, column] = rng.choice(space.levels(column, _MOST_LEVELS), n)
    return space.snap(x)
