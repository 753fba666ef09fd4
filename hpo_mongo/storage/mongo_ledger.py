"""The ledger of an experiment in MongoDB.

Trials have dense slot numbers, so new ones are those past the last slot known. Unfinished ones are
asked for by id, and finished ones that changed carry a flag. Timestamps and scans over the state
index are no use here: both miss concurrent writes.
"""

from __future__ import annotations

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from hpo_mongo.documents import OPEN_STATES, TrialDoc, plain_numbers
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.store import Doc, OneOf, Transition, experiment_selection

_REFRESH_SECONDS = 1.0
_BATCH = 20_000


def _mark(doc: Doc) -> tuple[Any, Any]:
    """What tells that a document changed. The state is there for edits made in a shell, which raise no version."""
    return doc.get("version"), doc.get("state")


def queue_order(doc: TrialDoc) -> tuple[bool, Any, Any]:
    return "slot" not in doc, doc.get("slot", 0), doc["_id"]


class MongoLedger(Ledger):
    store: MongoStore

    def __init__(self, store: MongoStore, exp_key: str | None) -> None:
        super().__init__(store, exp_key)
        self._by_id: dict[Any, TrialDoc] = {}
        self._marks: dict[Any, tuple[Any, Any]] = {}
        self._next_slot = 0
        self._refreshed = 0.0
        self._unnumbered = True
        self._landmarks: tuple[Any, ...] = ()
        self._size = 0

    @property
    def position(self) -> int:
        return self._next_slot

    def sync(self) -> None:
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self.refresh()
        else:
            self._read_open_and_new()

    def refresh(self) -> None:
        self._write_hand_edits()
        size, before = self._size, self._landmarks
        self._survey()
        open_ids = [doc["_id"] for doc in self.open]
        vanished = self._size < size or (open_ids and self.store.trials.count({"_id": OneOf(open_ids)}) < len(open_ids))
        if self._unnumbered or vanished or self._landmarks != before:
            self._read_all()
            return
        marks = self.store.trials.read({"reopened": True, **self.selection}, ("version", "state"))
        self._absorb(self._fetch(doc for doc in marks if doc["_id"] in self._by_id))
        self._read_open_and_new()

    def reload(self) -> None:
        self._write_hand_edits()
        self._survey()
        self._read_all()

    def _survey(self) -> None:
        """Note what would make the cache untrustworthy: a deletion, a new space, or a crash that undid writes."""
        connection, record = self.store.connection, self.experiment.read()
        self._landmarks = record.get("epoch"), self.experiment.fingerprint, connection.outages
        self._size = self.store.trials.size()
        self._refreshed = time.monotonic()

    def _fetch(self, marks: Iterable[Doc]) -> list[TrialDoc]:
        ids = [doc["_id"] for doc in marks if self._marks.get(doc["_id"]) != _mark(doc)]
        batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
        return [doc for batch in batches for doc in self.store.trials.read({"_id": OneOf(batch)})]

    def _read_all(self) -> None:
        if self._by_id:
            marks = self.store.trials.read(self.selection, ("version", "state"))
            present = {doc["_id"] for doc in marks}
            for gone in self._by_id.keys() - present:
                del self._by_id[gone], self._marks[gone]
            changed = self._fetch(marks)
        else:
            changed = self.store.trials.read(self.selection)
        for doc in changed:
            self._keep(doc)
        docs = sorted(self._by_id.values(), key=queue_order)
        self._next_slot = max((doc.get("slot", -1) for doc in docs), default=-1) + 1
        self._unnumbered = bool(docs) and "slot" not in docs[-1]
        self.recount(docs)

    def _read_open_and_new(self) -> None:
        by_version = defaultdict(list)
        for doc in self.open:
            by_version[self._marks[doc["_id"]][0]].append(doc["_id"])
        branches: list[Doc] = [{"_id": {"$in": ids}, "version": {"$ne": old}} for old, ids in by_version.items()]
        branches.append({**self.selection, "slot": {"$gte": self._next_slot}})
        self._absorb(self.store.trials.read({"$or": branches}))

    def _keep(self, doc: TrialDoc) -> TrialDoc:
        self._marks[doc["_id"]] = _mark(doc)
        known = self._by_id.setdefault(doc["_id"], self.store.blobs.make_lazy(doc))
        if known is not doc:
            known.clear()
            known.update(doc)
        return known

    def _absorb(self, docs: list[TrialDoc]) -> None:
        new, reopened = [], False
        for doc in sorted(docs, key=queue_order):
            if doc["_id"] in self._marks:
                reopened |= self._marks[doc["_id"]][1] not in OPEN_STATES
                self._keep(doc)
            else:
                new.append(self._keep(doc))
                self._next_slot = doc["slot"] + 1
        if reopened:
            self.recount([*self.docs, *new])
            return
        self._settle()
        if new:
            self._append(new)

    def _write_hand_edits(self) -> None:
        """Store the outcomes that a framework, driving by hand, has put into unfinished documents."""
        for doc in self.open:
            version, state = self._marks[doc["_id"]]
            if doc["state"] != state:
                fields = {"state": doc["state"], **self.store.blobs.result_fields(doc, doc["result"])}
                self.store.trials.apply(lifecycle.overwrite({"_id": doc["_id"], "version": version}, fields), ())
                self._marks[doc["_id"]] = None, state

    def prepare(self) -> None:
        super().prepare()
        while self._unnumbered:
            self._reserve_tids(self.docs)  # the counter is missing where only the trials were restored
            # Drivers that do this at once give the same trial the same slot.
            for slot, doc in enumerate([doc for doc in self.docs if "slot" not in doc], self._next_slot):
                number = Transition({"_id": doc["_id"], "slot": None}, {"slot": slot}, inc={"version": 1})
                if self.store.trials.apply(number, ()) is None:
                    break
            self.reload()

    def _reserve_tids(self, docs: Sequence[TrialDoc]) -> None:
        tids = [int(doc["tid"]) for doc in docs if isinstance(doc["tid"], Integral)]
        self.store.reserve_ids_below(max(tids, default=-1) + 1)

    def add(self, docs: Sequence[TrialDoc]) -> int:
        rows = [self._row(doc, slot) for slot, doc in enumerate(docs, self._next_slot)]
        inserted = self.store.trials.insert(rows)
        for row in rows[inserted:]:
            self.store.blobs.discard({"packed": row.get("packed")}, {})
        for doc, row in zip(docs[:inserted], rows, strict=False):
            doc["_id"] = row["_id"]
        self._absorb(rows[:inserted])
        return inserted

    def insert(self, docs: Sequence[TrialDoc]) -> None:
        if not self.experiment.record or self._unnumbered:
            self.experiment.update()
            self.prepare()
        self.store.prepare()
        self._reserve_tids(docs)
        while docs := docs[self.add(docs[:_BATCH]) :] if docs else ():
            self._read_open_and_new()

    def delete(self, query: Doc | None = None) -> None:
        """Delete the trials that match or, with no query, the whole experiment. Either frees their files."""
        store = self.store
        if query:
            which = {"$and": [self.selection, query]}
            doomed = store.trials.read(which, ("packed", "_attachments"))
            store.trials.delete(which)
            self.experiment.update(epoch=secrets.token_hex(8))
            for doc in doomed:
                store.blobs.discard(doc, {})
        else:
            files = store.blobs.files_of(self.exp_key)
            store.trials.delete(self.selection)
            for file in files:
                store.blobs.remove(file["_id"])
            store.blobs.delete(self.exp_key)  # what running trials have stored meanwhile
            store.experiments.delete(experiment_selection(self.exp_key))

    def _row(self, doc: TrialDoc, slot: int) -> TrialDoc:
        row = {key: value for key, value in doc.items() if key not in ("_id", "token", "packed", "_attachments")}
        row |= self.store.blobs.result_fields(row, doc["result"])
        return row | {"slot": slot, "version": doc.get("version") or 0, **plain_numbers(doc)}
