"""Putting the points that the past suggests in place of some of an optimizer's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpo_mongo.documents import TrialDoc, set_vals, vals_of
from hpo_mongo.optimizers.race_table import config_id
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.warmstart.transfer import LAST_TRIAL, Transfer


class WarmStarted:
    """Wraps any `suggest` function. Foreign losses stay in here: the optimizer sees only this experiment's trials."""

    def __init__(self, algo: Callable[..., Any], sources: Sequence[Ledger]) -> None:
        self._algo, self._sources = algo, sources
        self._transfer: Transfer | None = None

    def __call__(self, new_ids: Sequence[int], domain: Any, trials: Any, seed: int) -> list[TrialDoc]:
        docs, space = list(self._algo(new_ids, domain, trials, seed)), domain.space
        history = trials.history_for(space)
        if len(history) >= LAST_TRIAL:
            return docs
        if self._transfer is None:
            self._transfer = Transfer(space, self._sources)
        # Under racing, only a configuration's one first run can become another's.
        configs = [doc["misc"].get("run", {}).get("config") for doc in docs]
        raced = {None} | set(history.config_id.tolist())
        free = [
            doc for doc, c in zip(docs, configs, strict=True) if c is None or (c not in raced and configs.count(c) == 1)
        ]
        own = space.encode([vals_of(doc) for doc in docs])
        points = self._transfer.propose(history, len(free), own, np.random.default_rng([seed, 1]))
        for doc, x in zip(free, points, strict=False):
            set_vals(doc, space.labels, space.decode(x))
            doc["misc"]["warm_start"] = True
            if "run" in doc["misc"]:
                doc["misc"]["run"]["config"] = config_id(history, x)
        return docs
