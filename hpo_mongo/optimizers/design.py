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


class Batch:
    """The points proposed in one call, which the history does not hold yet."""

    def __init__(self, history: History, taken: Floats | None = None) -> None:
        self.history = history
        self.points: list[Floats] = [] if taken is None else list(taken)
        self._keys: set[int] = set() if taken is None else set(point_keys(taken))

    def add_unseen(self, x: Floats, most: int = 1) -> int:
        """Add the first rows of `x` that are in neither the history nor the batch. Returns how many."""
        seen, added = self.history.seen_keys(), 0
        for row, key in enumerate(point_keys(x)):
            if added == most:
                break
            if key not in seen and key not in self._keys:
                self._keys.add(key)
                self.points.append(x[row])
                added += 1
        return added

    @property
    def n_left(self) -> float:
        """The number of points of the space that are still unseen."""
        return self.history.space.size - self.history.n_seen - len(self._keys)

    def add_random(self, n: int, rng: np.random.Generator) -> int:
        """Add up to `n` unseen random points. Returns how many were found."""
        space = self.history.space
        added = self.add_unseen(space.sample(rng, 2 * n + 16), n) if self.n_left > 0 else 0
        if added < n and (left := self.n_left) > 0:
            # The priors may all but hide what is left, so give every level the same odds. A miss has odds of exp(-12).
            count = 256 if math.isinf(left) else int(min(12 * n * space.size / left, 50_000))
            added += self.add_unseen(_even_sample(space, count, rng), n - added)
        return added

    def gap_filler(self, rng: np.random.Generator) -> Floats:
        """A full row whose every coordinate lies in a gap that the latest points left."""
        history, own = self.history, self.points[-_MEMORY:]
        rows = range(max(len(history) + len(own) - _MEMORY, 0), len(history))
        earlier = history.x.take([row for row in rows if history.records[row].kind != IGNORED], axis=0)
        return _fill_gaps(history.space, np.concatenate([earlier, own]) if own else earlier, rng)

    def add_spread(self, rng: np.random.Generator) -> int:
        """Add the next point of the space-filling design. Returns 0 if no point is unseen."""
        return self.add_unseen(self.history.space.snap(self.gap_filler(rng)[None])) or self.add_random(1, rng)

    def stacked(self, start: int = 0) -> Floats:
        points = self.points[start:]
        return np.array(points) if points else np.empty((0, self.history.space.dim))


def initial_design(history: History, n: int, rng: np.random.Generator) -> Floats:
    """The next `n` points of a space-filling start; fewer only when a discrete space has no unseen point left.

    Each coordinate goes into a gap that the earlier trials left, and each choice takes an option that is behind its
    share. Unlike a fixed sequence, this needs no state to resume, fills in around the user's own start points, and
    stays even inside every branch of a conditional space.
    """
    batch = Batch(history)
    while len(batch.points) < n and batch.add_spread(rng):
        pass
    return batch.stacked()


def only_unseen(history: History, x: Floats, taken: Floats | None = None) -> Floats:
    """The rows of `x` that are neither in the history nor in `taken`, each once, in order."""
    batch = Batch(history, taken)
    start = len(batch.points)
    batch.add_unseen(x, len(x))
    return batch.stacked(start)


def unseen_points(history: History, n: int, rng: np.random.Generator, taken: Floats | None = None) -> Floats:
    """Up to `n` distinct random points that are neither in the history nor in `taken`; none if none can be found."""
    batch = Batch(history, taken)
    start = len(batch.points)
    batch.add_random(n, rng)
    return batch.stacked(start)


def _fill_gaps(space: Space, earlier: Floats, rng: np.random.Generator) -> Floats:
    draws = rng.random((_DRAWS, space.dim))
    # Distances wrap around, or the ends of a range would always look emptiest.
    apart = np.abs(earlier[:, None] - draws)
    room = np.fmin.reduce(np.minimum(apart, 1 - apart), axis=0, initial=1.0)
    point: Floats = draws[room.argmax(axis=0), np.arange(space.dim)]
    for column in np.flatnonzero(space.n_options).tolist():
        odds, taken = space.option_odds(column), earlier[:, column]
        taken = taken[taken >= 0].astype(np.intp)
        owed = np.maximum(odds * (len(taken) + 1) - np.bincount(taken, minlength=len(odds)), 0).cumsum()
        point[column] = owed.searchsorted(draws[0, column] * owed[-1], side="right")
    return point


def _even_sample(space: Space, n: int, rng: np.random.Generator) -> Floats:
    x = space.from_unit(rng.random((n, space.dim)))
    for column in np.flatnonzero((space.n_levels <= _MOST_LEVELS) | (space.n_options > 0)).tolist():
        if space.n_options[column]:
            x[:, column] = rng.choice(np.flatnonzero(space.option_odds(column)), n)
        else:
            x[:, column] = rng.choice(space.levels(column, _MOST_LEVELS), n)
    return space.snap(x)
