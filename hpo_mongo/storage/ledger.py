"""One experiment's trials as this process knows them, kept up to date at a cost that ignores finished ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpo_mongo.documents import (
    JOB_STATE_NEW,
    JOB_VALID_STATES,
    OPEN_STATES,
    TrialDoc,
    counts_toward_budget,
    origin_of,
)
from hpo_mongo.storage.experiment import Experiment
from hpo_mongo.storage.memory import MemoryStore
from hpo_mongo.storage.store import Selection, Store

if TYPE_CHECKING:
    from hpo_mongo.space import Space


class Ledger:
    def __init__(self, store: Store, exp_key: str | None) -> None:
        self.store, self.exp_key = store, exp_key
        self.experiment = Experiment(store, exp_key)
        self.docs: list[TrialDoc] = []
        """Every trial, in the order of insertion. A trial stays the same dict for as long as it exists."""
        self.visible: list[TrialDoc] = []
        """Those that are neither errors nor cancelled."""
        self.open: list[TrialDoc] = []
        self.ended: list[TrialDoc] = []
        """The others, in the order in which they were seen to end."""
        self.spent = 0
        """How many of `ended` count toward the budget."""
        self.generation = 0
        """Rises when a trial that had ended may have changed."""
        self.revision = 0
        """Rises when `visible` changes."""

    @property
    def selection(self) -> Selection:
        """This experiment's trials in the store."""
        return {"exp_key": self.exp_key}

    @property
    def position(self) -> int:
        """A number for the next trial that no earlier one had."""
        raise NotImplementedError

    def sync(self) -> None:
        """Take in new trials and the changes to unfinished ones."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Also take in the changes to finished trials that can be found cheaply."""
        raise NotImplementedError

    def reload(self) -> None:
        """Check every trial."""
        raise NotImplementedError

    def add(self, docs: Sequence[TrialDoc]) -> int:
        """Insert trials after the last one known. Returns how many went in before another process's."""
        raise NotImplementedError

    def insert(self, docs: Sequence[TrialDoc]) -> None:
        """Insert trials whatever other processes do, and whatever the budget."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Get ready for a search."""
        self.store.prepare()
        self.reload()

    def use(self, space: Space) -> None:
        """Read the trials in the terms of this space from now on."""
        experiment = self.experiment
        is_new = experiment.fingerprint != space.fingerprint
        # An edit that cannot be matched is refused before anything is stored.
        for origin in map(origin_of, self.docs if is_new else ()):
            if origin["space"] not in (None, space.fingerprint):
                space.description.translate(origin["vals"], experiment.describe(origin["space"]))
        experiment.use(space)
        if is_new:
            self.recount()

    def counted(self) -> int:
        return self.spent + sum(map(counts_toward_budget, self.open)) if self.open else self.spent

    def queued(self) -> list[TrialDoc]:
        return [doc for doc in self.open if doc["state"] == JOB_STATE_NEW]

    def _append(self, docs: Sequence[TrialDoc]) -> None:
        self.docs += docs
        self.revision += 1
        for doc in docs:
            state = doc["state"]
            if state in JOB_VALID_STATES:
                self.visible.append(doc)
            if state in OPEN_STATES:
                self.open.append(doc)
            else:
                self._end(doc)

    def _settle(self) -> None:
        still_open = []
        for doc in self.open:
            state = doc["state"]
            if state in OPEN_STATES:
                still_open.append(doc)
                continue
            self._end(doc)
            if state not in JOB_VALID_STATES:
                del self.visible[next(i for i in reversed(range(len(self.visible))) if self.visible[i] is doc)]
                self.revision += 1
        self.open = still_open

    def _end(self, doc: TrialDoc) -> None:
        self.ended.append(doc)
        self.spent += counts_toward_budget(doc)
        if doc["misc"].get("space") != self.experiment.fingerprint:
            self.experiment.align(doc)

    def recount(self, docs: Sequence[TrialDoc] | None = None) -> None:
        """Work everything out anew from the documents."""
        docs = self.docs if docs is None else docs
        self.docs, self.visible, self.open, self.ended, self.spent = [], [], [], [], 0
        self.generation += 1
        self._append(docs)


class MemoryLedger(Ledger):
    store: MemoryStore

    def __init__(self, store: MemoryStore, exp_key: str | None) -> None:
        super().__init__(store, exp_key)
        self._taken = 0

    @property
    def selection(self) -> Selection:
        # As in hyperopt, a `Trials` without a key shows whatever was put into it.
        return {} if self.exp_key is None else {"exp_key": self.exp_key}

    @property
    def position(self) -> int:
        return max(self.store.next_id, len(self.docs))

    def _take(self, start: int) -> list[TrialDoc]:
        docs = self.store.trials.docs[start:]
        self._taken = start + len(docs)
        return docs if self.exp_key is None else [doc for doc in docs if doc["exp_key"] == self.exp_key]

    def sync(self) -> None:
        if self.open:
            self._settle()
        if len(self.store.trials.docs) > self._taken:
            self._append(self._take(self._taken))

    def refresh(self) -> None:
        self.store.reindex()
        self.experiment.read()
        self.recount(self._take(0))

    def reload(self) -> None:
        self.refresh()

    def add(self, docs: Sequence[TrialDoc]) -> int:
        self.store.trials.insert(docs)
        self.sync()
        return len(docs)

    def insert(self, docs: Sequence[TrialDoc]) -> None:
        self.store.trials.insert(docs)
