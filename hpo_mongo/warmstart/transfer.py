"""What earlier experiments say about where to look, for as long as they predict this one."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hpo_mongo.exceptions import SpaceChanged
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.bayes import Bayes
from hpo_mongo.optimizers.design import only_unseen
from hpo_mongo.optimizers.maximize import ranked_candidates
from hpo_mongo.optimizers.observations import Observations, observe
from hpo_mongo.space import Space
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.warmstart.informed import InformedSurrogate, predictions

logger = logging.getLogger(__name__)

LAST_TRIAL = 60
"""From here on, the experiment's own history says more than the past does."""

_ON_CREDIT = 2
"""The points that are borrowed before there are results to check the past against. They are all that a lie costs."""
_RESULTS_TO_TRUST = 5
_AGREEMENT_TO_TRUST = 0.2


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


def _allowance(trials: int) -> int:
    """How many of this many trials a trusted past may choose. The rest stay the optimizer's own."""
    return int(2 + 0.6 * trials)


class Transfer:
    def __init__(self, space: Space, sources: Sequence[Ledger]) -> None:
        rng = np.random.default_rng(0)
        self._space = space
        self._tasks = [task for source in sources if (task := _learn(space, source, rng))]
        self._past = [task.model for task in self._tasks]
        # The past's models are of the first objective alone.
        first = iter([InformedSurrogate(space, self._past)] if self._past else [])
        self._informed = Bayes(space, lambda space: next(first, None) or GpSurrogate(space), n_startup_jobs=0)

    def propose(self, history: History, n: int, taken: Floats, rng: np.random.Generator) -> Floats:
        """Up to `n` points, none of which is in the history or in `taken`."""
        if not self._tasks:
            return taken[:0]
        borrowed = sum(bool(doc["misc"].get("warm_start")) for doc in history.docs)
        if not self._is_trusted(observe(history, LAST_TRIAL, rng)):
            return self._favourites(history, min(n, _ON_CREDIT - borrowed), taken, rng)
        n = min(n, _allowance(len(history) + n) - borrowed)
        points = [proposal.x for proposal in self._informed.propose(history, n, rng)] if n > 0 else []
        return only_unseen(history, np.array(points), taken) if points else taken[:0]

    def _is_trusted(self, seen: Observations) -> bool:
        """Whether the tasks that have ranked this experiment's results best have ranked them well enough."""
        if len(seen.x) < _RESULTS_TO_TRUST:
            return False
        tau = _agreement(predictions(self._past, seen.x), seen.losses[:, 0])
        return bool(np.average(tau, weights=np.exp(0.4 * min(len(seen.x), 10) * tau)) > _AGREEMENT_TO_TRUST)

    def _favourites(self, history: History, n: int, taken: Floats, rng: np.random.Generator) -> Floats:
        batch, leaders = taken[:0], np.concatenate([task.leaders for task in self._tasks])
        for _ in range(n):
            score = self._improvement(np.concatenate([history.x, batch]))
            found = ranked_candidates(self._space, score, leaders[np.argsort(-score(leaders))], rng)
            found = np.concatenate([found[:64], leaders])
            fresh = only_unseen(history, found[np.argsort(-score(found))], np.concatenate([taken, batch]))
            batch = np.concatenate([batch, fresh[:1]])
        return batch

    def _improvement(self, tried: Floats) -> Callable[[Floats], Floats]:
        """What a point would gain on the past tasks over the points tried, so that successive picks differ."""
        if not len(tried):
            return lambda x: -predictions(self._past, x).sum(axis=0)
        best = predictions(self._past, tried).min(axis=1, keepdims=True)
        return lambda x: np.logaddexp(0, 10 * (best - predictions(self._past, x))).sum(axis=0)
