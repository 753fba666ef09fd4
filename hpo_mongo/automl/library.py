"""The finished pipelines that the ensemble is chosen from, and the bound on what they take up."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Mapping, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hpo_mongo import JOB_STATE_DONE, STATUS_OK
from hpo_mongo.automl.bagging import Config
from hpo_mongo.automl.objective import MODELS, PREDICTIONS
from hpo_mongo.automl.plain import Array, Model

MAX_MEMBERS = 60
MAX_BYTES = 1_000_000_000
BEST_PER_LEARNER = 2


@dataclass(eq=False)
class Member:
    tid: int
    result: Mapping[str, Any]
    attachments: MutableMapping[str, Any]

    @property
    def config(self) -> Config:
        return dict(self.result["pipeline"])

    @property
    def loss(self) -> float:
        return float(self.result["loss"])

    @cached_property
    def predictions(self) -> Array:
        predictions: Array = self.attachments[PREDICTIONS]
        return predictions

    def models(self) -> list[Model]:
        return list(pickle.loads(self.attachments[MODELS][0]))


class Library:
    def __init__(self, trials: Any) -> None:
        self._trials = trials
        self.members: list[Member] = []
        """Best first."""
        self.results: dict[int, Mapping[str, Any]] = {}

    def collect(self) -> None:
        """Take in the trials that have ended."""
        for doc in self._trials.trials:
            if doc["state"] == JOB_STATE_DONE and doc["tid"] not in self.results:
                self.add(doc["tid"], doc["result"], self._trials.trial_attachments(doc))

    def add(self, tid: int, result: Mapping[str, Any], attachments: MutableMapping[str, Any]) -> None:
        self.results[tid] = result
        if result["status"] == STATUS_OK and MODELS in attachments and PREDICTIONS in attachments:
            self.members = sorted([*self.members, Member(tid, result, attachments)], key=lambda member: member.loss)
            self.keep(self._worth_keeping())

    def _worth_keeping(self) -> list[Member]:
        """The best of each learner come first, because an ensemble gains more from them than from near copies."""
        ranks: dict[Member, int] = {}
        counts: dict[str, int] = {}
        for member in self.members:
            name = member.config["learner"]["name"]
            ranks[member] = counts[name] = counts.get(name, 0) + 1
        kept: list[Member] = []
        room = MAX_BYTES
        for member in sorted(self.members, key=lambda member: min(ranks[member], BEST_PER_LEARNER + 1)):
            if not kept or (len(kept) < MAX_MEMBERS and member.result["bytes"] <= room):
                kept.append(member)
                room -= member.result["bytes"]
        return kept

    def keep(self, kept: Collection[Member]) -> None:
        """Delete the stored models and predictions of all the others."""
        for member in self.members:
            if member not in kept:
                for name in list(member.attachments):
                    del member.attachments[name]
        self.members = [member for member in self.members if member in kept]
