"""A scrambled Sobol sequence that any driver can continue from the history alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import only_unseen, unseen_points

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_BITS = 30


class _Sequence:
    """The Sobol sequence that starts at the point `first`, which also seeds its scrambling."""

    def __init__(self, space: Space, first: Floats) -> None:
        from scipy.stats import qmc

        unit = np.nan_to_num(first, nan=0.5)
        for column in np.flatnonzero(space.n_options).tolist():
            odds, option = space.option_odds(column), int(unit[column])
            unit[column] = odds[:option].sum() + odds[option] / 2
        start = np.minimum(unit * 2**_BITS, 2**_BITS - 1).astype(np.int64)
        self._engine = qmc.Sobol(space.dim, bits=_BITS, seed=np.random.default_rng(start))
        # Flipping the same bits of every point leaves them as evenly spread as they were.
        self._flips = start ^ self._draw(1)[0]

    def points(self, position: int, n: int) -> Floats:
        """`n` points of the unit cube, from `position` on, which must be past the first."""
        if position < self._engine.num_generated:
            self._engine.reset().random(1)
        if position > self._engine.num_generated:
            self._engine.fast_forward(position - self._engine.num_generated)
        return np.asarray(((self._draw(n) ^ self._flips) + 0.5) / 2**_BITS)

    def _draw(self, n: int) -> NDArray[np.int64]:
        return np.asarray(self._engine.random(n) * 2**_BITS, dtype=np.int64)


class Sobol:
    """The first trial is random and fixes the sequence; trial i is its point i.

    Each call has a seed of its own, so the history is all that calls, resumed runs and other drivers share. In a
    discrete space a point that comes up again is replaced by an unseen one, until none is left.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._sequence: _Sequence | None = None

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        space = self._space
        x = space.sample(rng, 0 if len(history) else 1)
        if len(x) < n and space.dim:
            if len(x):
                sequence = _Sequence(space, x[0])  # not kept: another driver's first point may be the one stored
            else:
                sequence = self._sequence = self._sequence or _Sequence(space, history.x[0])
            unit = sequence.points(len(history) + len(x), n - len(x))
            x = only_unseen(history, np.concatenate([x, space.snap(space.from_unit(unit))]))
        if len(x) < n:
            x = np.concatenate([x, unseen_points(history, n - len(x), rng, x)])
        return [Proposal(row) for row in x]
