"""Calling an `algo`, and queueing what it proposes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hpo_mongo.documents import TrialDoc, check_trial
from hpo_mongo.domain import Domain
from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.storage.ledger import Ledger

_MASK = 2**64 - 1


def _mix(seed: int, position: int) -> int:
    """SplitMix64, cut to the 31 bits that hyperopt gives an algorithm."""
    x = (seed + (position + 1) * 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return (x ^ (x >> 31)) >> 33


class Proposer:
    def __init__(
        self, trials: Any, ledger: Ledger, domain: Domain, algo: Callable[..., Any], seed: int, tags: dict[str, Any]
    ) -> None:
        """`tags` are fields for each trial that is queued."""
        self._trials, self._ledger, self._domain = trials, ledger, domain
        self._algo, self._seed, self._tags = algo, seed, tags
        self._spare_ids: list[int] = []
        self.exhausted = False

    def propose(self, n: int) -> list[TrialDoc]:
        """Queue up to `n` trials. None go in if another driver was quicker, whose points the next call will see."""
        # The position is part of the seed, so a resumed search goes on where it stopped instead of replaying.
        seed = _mix(self._seed, self._ledger.position)
        if len(self._spare_ids) < n:
            self._spare_ids += self._ledger.store.allocate_ids(n - len(self._spare_ids))
        docs = list(self._algo(self._spare_ids[:n], self._domain, self._trials, seed))
        if len(docs) > n:
            raise InvalidTrial(f"The algorithm was asked for {n} trials and returned {len(docs)}.")
        self.exhausted = not docs
        for doc in docs:
            if type(doc) is not dict or "space" not in doc.get("misc", ()):
                check_trial(doc, self._ledger.exp_key)
                doc["misc"]["space"] = self._domain.space.fingerprint
        added = docs[: self.add(docs)] if docs else []
        used = {doc["tid"] for doc in added}
        self._spare_ids = [tid for tid in self._spare_ids if tid not in used]
        return added

    def add(self, docs: list[TrialDoc]) -> int:
        for doc in docs:
            doc.update(self._tags)
        return self._ledger.add(docs)
