"""What earlier experiments say about where to look, weighted by how well each has predicted this one so far."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpo_mongo.exceptions import SpaceChanged
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.models.warping import warp
from hpo_mongo.optimizers.design import only_unseen
from hpo_mongo.optimizers.maximize import ranked_candidates
from hpo_mongo.optimizers.observations import observe
from hpo_mongo.space import Space
from hpo_mongo.storage.ledger import Ledger

logger = logging.getLogger(__name__)

LAST_TRIAL = 60
Q = dict(first=2, mode="stack", share=0.6, trust=0.2, check=5, kappa=0.5, taf=8)


@dataclass(frozen=True)
class _Task:
    model: GpSurrogate
    leaders: Floats
    """Its best points, as points of this space."""


def _learn(space: Space, source: Ledger, rng: np.random.Generator) -> _Task | None:
    history, model = History(space, source.experiment.describe), GpSurrogate(space)
    history.sync(source.docs)
    try:
        seen = observe(history, model.capacity, rng)
    except SpaceChanged as error:
        logger.warning("The experiment %r is no help here: %s", source.exp_key, error)
        return None
    if not np.isfinite(seen.x).any():
        logger.warning("The experiment %r has no result on any of this space's parameters.", source.exp_key)
        return None
    model.fit(seen.x, seen.losses[:, 0], rng)
    leaders = seen.x[:4]
    return _Task(model, space.snap(np.where(np.isnan(leaders), space.from_unit(rng.random(leaders.shape)), leaders)))


def _agreement(predicted: Floats, losses: Floats) -> Floats:
    """Kendall's tau of each task's predictions, [tasks, n], with the losses."""
    order = np.sign(losses[:, None] - losses)
    tau: Floats = (np.sign(predicted[:, :, None] - predicted[:, None, :]) * order).sum(axis=(1, 2))
    return tau / max(np.abs(order).sum(), 1)


class Transfer:
    def __init__(self, space: Space, sources: Sequence[Ledger]) -> None:
        rng = np.random.default_rng(0)
        self._space = space
        self._tasks = [task for source in sources if (task := _learn(space, source, rng))]
        self._residual = GpSurrogate(space)

    def _predict(self, x: Floats) -> Floats:
        return np.array([task.model.predict(x)[0] for task in self._tasks])

    def propose(self, history: History, n: int, taken: Floats, rng: np.random.Generator) -> Floats:
        batch = taken[:0]
        if not self._tasks:
            return batch
        seen = observe(history, LAST_TRIAL, rng)
        borrowed = sum(bool(doc["misc"].get("warm_start")) for doc in history.docs)
        tau = _agreement(self._predict(seen.x), seen.losses[:, 0]) if len(seen.x) > 1 else np.zeros(len(self._tasks))
        k = len(seen.x)
        weights = np.exp(tau * min(k, 10) * 0.4)
        weights /= weights.sum()
        trusted = k >= Q["check"] and tau.max() > Q["trust"] and weights @ tau > Q["trust"]
        allowed = Q["first"]
        if trusted:
            total = len(history) + n
            allowed = Q["share"] * min(total, 20) + 0.25 * max(total - 20, 0) + 1
        leaders = np.concatenate([task.leaders for task in self._tasks])
        while len(batch) < n and borrowed + len(batch) < allowed:
            tried = np.concatenate([history.x, batch])
            if not len(tried):
                score = lambda x: -(weights @ self._predict(x))
            elif not trusted or Q["mode"] == "taf" or k < Q["taf"]:
                best = self._predict(tried).min(axis=1, keepdims=True)
                score = lambda x: weights @ np.logaddexp(0, 10 * (best - self._predict(x)))
            else:
                y, m = warp(seen.losses[:, 0]), weights @ self._predict(seen.x)
                slope = max(np.cov(m, y, bias=True)[0, 1] / (m.var() + 1e-9), 0.3)
                residual = y - slope * m
                size = residual.std() + 0.05
                self._residual.regress(seen.x, (residual - residual.mean()) / size, rng)
                def score(x):
                    mean, deviation = self._residual.predict(x)
                    return -(slope * (weights @ self._predict(x)) + size * (mean - Q["kappa"] * deviation))
            starts = np.concatenate([seen.x[:2], leaders[np.argsort(-score(leaders))]])
            found = ranked_candidates(self._space, score, starts, rng)[:64]
            found = np.concatenate([found, leaders])
            fresh = only_unseen(history, found[np.argsort(-score(found))], np.concatenate([taken, batch]))
            if not len(fresh):
                break
            batch = np.concatenate([batch, fresh[:1]])
        return batch
