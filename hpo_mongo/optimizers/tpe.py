"""The tree-structured Parzen estimator: propose where good trials are dense and the others are not."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.history import History, ranking
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import initial_design, only_unseen, unseen_points

if TYPE_CHECKING:
    from hpo_mongo.space import Space


@dataclass
class TPE:
    space: Space
    prior_weight: float = 1.0
    n_startup_jobs: int | None = None
    n_EI_candidates: int | None = None
    gamma: float | None = None
    quantile: float | None = None

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        ranked = ranking.order(history)
        x = np.empty((0, self.space.dim))
        if len(ranked) < max(6 if self.n_startup_jobs is None else self.n_startup_jobs, 1):
            x = initial_design(history, n, rng)
        while len(x) < n:
            point = self._next(history, x, rng) if len(ranked) else self.space.sample(rng, 1)
            x = np.concatenate([x, point])
        return [Proposal(row) for row in x]

    def _next(self, history: History, taken: Floats, rng: np.random.Generator) -> Floats:
        space, ranked = self.space, ranking.order(history)
        n, count = len(ranked), self.n_EI_candidates or 32
        size = (self.quantile or 0.15) * n if self.gamma is None else self.gamma * math.sqrt(n)
        m = min(max(math.ceil(size), 1), 25)
        good = history.x[ranked[:m]]
        others = np.concatenate([ranked[m : m + 100], np.flatnonzero(history.pending | history.failed)[-100:]])
        points = np.concatenate([good, history.x[others], taken])
        weights = np.log((m + 0.5) / np.arange(1, m + 1))
        weights /= weights.sum()
        known = weights @ ~np.isnan(good) + 1e-12
        spread = np.sqrt(weights @ np.nan_to_num(good - weights @ np.nan_to_num(good) / known) ** 2 / known)
        width = np.maximum(np.maximum(0.7 * spread, (n + 2) ** -0.75), 0.4 * space.steps)
        unordered, shape = space.n_options > 0, (count, space.dim)
        x = good[rng.choice(m, count, p=weights)]
        x = np.where(unordered, x, 1 - np.abs(1 - np.abs(x + width * rng.standard_normal(shape))))
        redraw = np.isnan(x) | (rng.random(shape) < np.where(unordered, 0.3, 0.3 / max(space.dim, 1)))
        x = space.snap(np.where(redraw, space.from_unit(rng.random(shape)), x))
        apart = x[:, None, :] - points
        same = np.log(0.3 + 0.7 * space.n_options * (apart == 0))
        terms = np.where(unordered, same, -0.5 * (apart / width) ** 2 - np.log(2.5 * width))
        kernels = np.exp(np.where(np.isnan(apart), 0, terms).sum(axis=2).clip(-600, 600))
        prior = self.prior_weight + 1e-9
        scores = (m * kernels[:, :m] @ weights + prior) / (kernels[:, m:].sum(axis=1) + prior)
        x = x[np.argsort(-scores)]
        fresh = only_unseen(history, x, taken)
        if not len(fresh):
            fresh = unseen_points(history, 1, rng, taken)
        return (fresh if len(fresh) else x)[:1]
