"""Random search."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.history import History
from hpo_mongo.optimizers.adapter import Proposal

if TYPE_CHECKING:
    from hpo_mongo.space import Space


class Random:
    """Independent draws from the priors. It never reads the history, so a point can come up again."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        return [Proposal(x) for x in self.space.sample(rng, n)]
