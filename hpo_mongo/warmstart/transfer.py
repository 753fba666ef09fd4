"""What earlier experiments say about where to look, weighted by how well each has predicted this one so far."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hpo_mongo.exceptions import SpaceChanged
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.models.warping import warp
from hpo_mongo.optimizers.design import only_unseen
from hpo_mongo.optimizers.maximize import ranked_candidates
from hpo_mongo.optimizers.observations import Observations, observe
from hpo_mongo.space import Space
from hpo_mongo.storage.ledger import Ledger

logger = logging.getLogger(__name__)

LAST_TRIAL = 60
"""From here on, the experiment's own history says more than the past does."""

_ON_CREDIT = 2
"""The points that are borrowed before there are results to check the past against. They are all that a lie costs."""
_RESULTS_TO_TRUST = 5
_AGREEMENT_TO_TRUST = 0.2
_RESULTS_TO_CORRECT = 8

Score = Callable[[Floats], Floats]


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


def _allowance(trials: int) -> float:
    """How many of this many trials a trusted past may choose. The optimizer keeps a share, which grows."""
    return 1 + 0.6 * min(trials, 20) + 0.25 * max(trials - 20, 0)


class Transfer:
    def __init__(self, space: Space, sources: Sequence[Ledger]) -> None:
        rng = np.random.default_rng(0)
        self._space = space
        self._tasks = [task for source in sources if (task := _learn(space, source, rng))]
        self._residual = GpSurrogate(space)

    def propose(self, history: History, n: int, taken: Floats, rng: np.random.Generator) -> Floats:
        """Up to `n` points, none of which is in the history or in `taken`."""
        batch = taken[:0]
        if not self._tasks:
            return batch
        seen = observe(history, LAST_TRIAL, rng)
        weights, trusted = self._weigh(seen)
        borrowed = sum(bool(doc["misc"].get("warm_start")) for doc in history.docs)
        allowed = _allowance(len(history) + n) if trusted else _ON_CREDIT
        leaders = np.concatenate([task.leaders for task in self._tasks])
        while len(batch) < n and borrowed + len(batch) < allowed:
            if trusted and len(seen.x) >= _RESULTS_TO_CORRECT:
                score = self._corrected(weights, seen, rng)
            else:
                score = self._improvement(weights, np.concatenate([history.x, batch]))
            starts = np.concatenate([seen.x[:2], leaders[np.argsort(-score(leaders))]])
            found = np.concatenate([ranked_candidates(self._space, score, starts, rng)[:64], leaders])
            fresh = only_unseen(history, found[np.argsort(-score(found))], np.concatenate([taken, batch]))
            if not len(fresh):
                break
            batch = np.concatenate([batch, fresh[:1]])
        return batch

    def _predict(self, x: Floats) -> Floats:
        return np.array([task.model.predict(x)[0] for task in self._tasks])

    def _weigh(self, seen: Observations) -> tuple[Floats, bool]:
        """A weight for each task, and whether together they have ranked the results well enough to be followed."""
        results = len(seen.x)
        tau = _agreement(self._predict(seen.x), seen.losses[:, 0]) if results > 1 else np.zeros(len(self._tasks))
        weights = np.exp(0.4 * min(results, 10) * tau)
        weights /= weights.sum()
        return weights, results >= _RESULTS_TO_TRUST and bool(weights @ tau > _AGREEMENT_TO_TRUST)

    def _improvement(self, weights: Floats, tried: Floats) -> Score:
        """What a point would gain on each past task over the points tried, so that successive picks differ."""
        if not len(tried):
            return lambda x: -(weights @ self._predict(x))
        best = self._predict(tried).min(axis=1, keepdims=True)
        return lambda x: weights @ np.logaddexp(0, 10 * (best - self._predict(x)))

    def _corrected(self, weights: Floats, seen: Observations, rng: np.random.Generator) -> Score:
        """A lower confidence bound of the past's prediction plus a model of where it has been wrong here."""
        losses, predicted = warp(seen.losses[:, 0]), weights @ self._predict(seen.x)
        slope = max(np.cov(predicted, losses, bias=True)[0, 1] / (predicted.var() + 1e-9), 0.3)
        residual = losses - slope * predicted
        size = residual.std() + 0.05
        self._residual.regress(seen.x, (residual - residual.mean()) / size, rng)

        def score(x: Floats) -> Floats:
            mean, deviation = self._residual.predict(x)
            bound: Floats = slope * (weights @ self._predict(x)) + size * (mean - 0.5 * deviation)
            return -bound

        return score
