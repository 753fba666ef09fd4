"""Bayesian optimization: fit a surrogate to the history, and try the point that it finds most promising."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import initial_design, only_unseen, unseen_points
from hpo_mongo.optimizers.maximize import ranked_candidates
from hpo_mongo.optimizers.observations import Observations, observe
from hpo_mongo.optimizers.outlook import Outlook, Surrogate

if TYPE_CHECKING:
    from hpo_mongo.space import Space

__all__ = ["Bayes", "Surrogate"]

_STARTUP, _SMALLEST_DESIGN = 3, 4
_MOST_PENDING = 100
_MOST_CENTRED = 64


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Bayes:
    """`surrogate` builds a model from the space, once for each objective. No point is proposed twice.

    The model takes over from a space-filling design once `n_startup_jobs` trials have ended. After that,
    `random_share` of the proposals are drawn from the priors.
    """

    def __init__(
        self,
        space: Space,
        surrogate: Callable[[Space], Surrogate] = GpSurrogate,
        acquisition: str = "ei",
        n_startup_jobs: int | None = None,
        random_share: float = 0.0,
        kappa: float = 2.0,
    ) -> None:
        if n_startup_jobs is not None and not n_startup_jobs >= 0:
            raise InvalidArgument(f"n_startup_jobs must not be negative, not {n_startup_jobs!r}")
        if not 0 <= random_share <= 1:
            raise InvalidArgument(f"random_share must be between 0 and 1, not {random_share!r}")
        self._space, self._random_share = space, random_share
        self._n_startup = _STARTUP if n_startup_jobs is None else n_startup_jobs
        self._n_design = _SMALLEST_DESIGN if n_startup_jobs is None else 0
        self._outlook = Outlook(space, surrogate, acquisition, kappa)

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        seen = observe(history, self._outlook.capacity, rng)
        starting = len(history.settled) < self._n_startup or len(history) < self._n_design
        if starting or not self._informative(history, seen):
            return [Proposal(x) for x in _central_design(history, n, rng)]
        # On matrices this small, more threads only fight each other and the trials.
        with _thread_pools().limit(limits=1):
            return [Proposal(x) for x in self._modelled(history, seen, n, rng)]

    def _informative(self, history: History, seen: Observations) -> bool:
        if len(seen.rows) < 2 or not self._space.dim:
            return False
        return bool((seen.losses != seen.losses[0]).any() or history.violation[seen.rows].any())

    def _modelled(self, history: History, seen: Observations, n: int, rng: np.random.Generator) -> Floats:
        self._outlook.fit(history, seen, rng)
        unfinished = history.x[history.open_rows[-_MOST_PENDING:]]
        batch = unfinished[:0]
        for _ in range(n):
            if len(unfinished):
                self._outlook.expect(unfinished)
            unfinished = self._next_point(history, seen, batch, rng)
            if not len(unfinished):
                break
            batch = np.concatenate([batch, unfinished])
        return batch

    def _next_point(self, history: History, seen: Observations, batch: Floats, rng: np.random.Generator) -> Floats:
        """One row, or none when the space is used up."""
        if rng.random() >= self._random_share:
            candidates = ranked_candidates(self._space, self._outlook.score, seen.x, rng)
            for some in np.split(candidates, [4, 64]):  # hashing all of them is rarely needed
                if len(fresh := only_unseen(history, some, batch)):
                    return fresh[:1]
        return unseen_points(history, 1, rng, batch)


def _central_design(history: History, n: int, rng: np.random.Generator) -> Floats:
    """A space-filling start, in which each number's first value lies near the middle of its range."""
    x, space = initial_design(history, n, rng), history.space
    if len(history) >= _MOST_CENTRED:
        return x
    active = np.isfinite(x)
    first = active & (active.cumsum(axis=0) == 1) & (space.n_options == 0) & np.isnan(history.x).all(axis=0)
    moved = space.snap(np.nan_to_num(np.where(first, 0.5 + 0.1 * (x - 0.5), x)))
    return moved if len(only_unseen(history, moved)) == len(x) else x
