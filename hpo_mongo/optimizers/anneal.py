"""Random search in a window that follows the best trials and narrows over time."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import IGNORED, Floats
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import only_unseen, unseen_points
from hpo_mongo.optimizers.observations import observe

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_MOST_RANKED = 512
_WIDENINGS = np.repeat([0.0, 0.02, 0.05, 0.1, 0.2, 0.4, 1.0], 4)


class Anneal:
    """A point is repeated only once a discrete space is used up."""

    def __init__(self, space: Space, avg_best_idx: float = 2.0, shrink_coef: float = 0.1) -> None:
        for name, value, least in (("avg_best_idx", avg_best_idx, 1), ("shrink_coef", shrink_coef, 0)):
            if not isinstance(value, Real) or not least <= value < math.inf:
                raise InvalidArgument(f"{name} must be a finite number of at least {least}, not {value!r}")
        self._space, self._avg_best_idx, self._shrink_coef = space, avg_best_idx, shrink_coef
        self._results = np.zeros(space.dim)  # for each parameter, the ended trials in which it was active
        self._counted = 0

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        ended = [row for row in history.settled[self._counted :] if history.records[row].kind != IGNORED]
        self._results += np.isfinite(history.x[ended]).sum(axis=0)
        self._counted = len(history.settled)
        # A window narrower than a step would offer the same point for ever, so wider ones stand behind it.
        widths = np.maximum(1 / (1 + self._results * self._shrink_coef), _WIDENINGS[:, None])
        ranked = observe(history, _MOST_RANKED, rng).x
        batch = np.empty((0, self._space.dim))
        for _ in range(n):
            near = self._near(self._centre(ranked, rng), widths, rng)
            fresh = only_unseen(history, near, batch)
            if not len(fresh):
                fresh = unseen_points(history, 1, rng, batch)
            batch = np.concatenate([batch, fresh[:1] if len(fresh) else near[:1]])
        return [Proposal(x) for x in batch]

    def _centre(self, ranked: Floats, rng: np.random.Generator) -> Floats:
        """One of the best trials, completed from runners-up in case a choice turns to another branch."""
        centre = np.full(self._space.dim, np.nan)
        known = np.isfinite(ranked)
        while len(missing := np.flatnonzero(np.isnan(centre) & known.any(axis=0))):
            rows = np.flatnonzero(known[:, missing[0]])
            row = rows[min(rng.geometric(1 / self._avg_best_idx), len(rows)) - 1]
            centre[missing] = ranked[row, missing]
        return centre

    def _near(self, centre: Floats, widths: Floats, rng: np.random.Generator) -> Floats:
        """A point for each row of `widths`. A choice is redrawn with odds equal to its width."""
        prior, lots = self._space.from_unit(rng.random(widths.shape)), rng.random(widths.shape)
        numbers = np.clip(centre - widths / 2, 0, 1 - widths) + lots * widths
        x = np.where(self._space.n_options > 0, np.where(lots < widths, prior, centre), numbers)
        return self._space.snap(np.where(np.isnan(centre), prior, x))
