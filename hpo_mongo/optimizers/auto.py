"""The default optimizer: a Gaussian process for as long as it is worth its cost and gets somewhere, else TPE."""

from __future__ import annotations

from functools import partial
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.documents import JOB_STATE_RUNNING
from hpo_mongo.history import History, ranking
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.bayes import Bayes
from hpo_mongo.optimizers.tpe import TPE

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_LONG_HISTORY = 1000
_RECENT = 32
_PATIENCE, _FIRST_STALL = 4, 13


class Auto:
    """The choice depends on the documents alone, never on a clock, so a seeded serial run is reproducible."""

    def __init__(self, space: Space) -> None:
        self._thorough, self._cheap = Bayes(space, partial(GpSurrogate, kernel="matern32")), TPE(space)

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        if (
            len(history) >= _LONG_HISTORY
            or workers_would_wait(history)
            or (_stalled(history, n) and rng.random() < 0.5)
        ):
            return self._cheap.propose(history, n, rng)
        # Scripts count on getting max_evals trials, so a space that is used up goes to TPE, which repeats points.
        return self._thorough.propose(history, n, rng) or self._cheap.propose(history, n, rng)


def _stalled(history: History, n: int) -> bool:
    """Whether the best trial has stood for a while, as it does on a loss too rugged for the process."""
    if len(history.settled) < _FIRST_STALL or history.n_objectives > 1:
        return False
    # Trials that ran beside the best one could not build on it.
    patience = _PATIENCE + len(history.open_rows) + n - 1
    return ranking.best(history) not in history.settled[-patience:]


def workers_would_wait(history: History) -> bool:
    """Whether real workers have lately finished trials faster than the Gaussian process proposes them."""
    docs = [history.docs[row] for row in history.settled[-_RECENT:]]
    timed = [doc for doc in docs if doc.get("owner") and doc.get("duration") is not None]
    if len(timed) < 4:
        return False
    # One owner may have many slots, and a slot that waits shows no running trial, so both are counted.
    running = sum(history.docs[row]["state"] == JOB_STATE_RUNNING for row in history.open_rows)
    workers = max(len({str(doc["owner"]) for doc in timed}), running)
    seconds_to_propose = 0.002 + 3e-5 * min(len(history), 200)
    return bool(median(doc["duration"] for doc in timed) < workers * seconds_to_propose)
