"""The store behind `Trials`. It changes the user's own dicts in place."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from datetime import datetime
from numbers import Integral
from typing import Any

from hpo_mongo.documents import OPEN_STATES, Result, TrialDoc
from hpo_mongo.storage.results import Packed, pack, unpack, unpickled
from hpo_mongo.storage.store import Before, Doc, NoneOf, OneOf, Selection, Transition, utc_now

_IDENTITY = "$identity"


def matches(doc: Doc, selection: Selection) -> bool:
    for field, test in selection.items():
        value, kind = doc.get(field), type(test)
        if kind is OneOf:
            passed = value in test.values
        elif kind is NoneOf:
            passed = value not in test.values
        elif kind is Before:
            passed = value is not None and value < test.time
        else:
            passed = doc is test if field == _IDENTITY else value == test
        if not passed:
            return False
    return True


def _change(doc: Doc, transition: Transition) -> None:
    changes = {}
    for field, value in (transition.set or {}).items():
        if "." in field:
            outer, inner = field.split(".", 1)
            doc[outer][inner] = value
        else:
            changes[field] = value
    if transition.stamp:
        changes.update(dict.fromkeys(transition.stamp, utc_now()))
    if transition.inc:
        for field, amount in transition.inc.items():
            changes[field] = doc.get(field, 0) + amount
    if transition.push:
        for field, item in transition.push.items():
            changes[field] = [*doc.get(field, ()), item]
    for field in transition.unset:
        outer, _, inner = field.rpartition(".")
        (doc[outer] if outer else doc).pop(inner, None)
    # In one step, because the driver reads documents without the lock.
    doc.update(changes)


class MemoryTable:
    def __init__(self, lock: threading.RLock) -> None:
        self.docs: list[Doc] = []
        self._lock = lock
        self._open: dict[int, Doc] = {}
        self._indexed = 0

    def reindex(self) -> None:
        """Take account of edits made by hand."""
        with self._lock:
            self._open, self._indexed = {}, 0

    def _candidates(self, selection: Selection) -> Iterable[Doc]:
        if _IDENTITY in selection:
            return [selection[_IDENTITY]]
        if selection.get("state") not in OPEN_STATES:
            return self.docs
        for doc in self.docs[self._indexed :]:
            if doc["state"] in OPEN_STATES:
                self._open[id(doc)] = doc
        self._indexed = len(self.docs)
        return self._open.values()

    def _change(self, doc: Doc, transition: Transition) -> Doc:
        _change(doc, transition)
        if doc.get("state") in OPEN_STATES:
            self._open[id(doc)] = doc
        else:
            self._open.pop(id(doc), None)
        return doc

    def insert(self, docs: Sequence[Doc]) -> int:
        with self._lock:
            self.docs.extend(docs)
        return len(docs)

    def apply(self, transition: Transition, fields: Sequence[str] | None = None) -> Doc | None:
        with self._lock:
            for doc in self._candidates(transition.expect):
                if matches(doc, transition.expect):
                    return self._change(doc, transition)
            if not transition.upsert:
                return None
            self.docs.append(dict(transition.expect))
            return self._change(self.docs[-1], transition)

    def apply_all(self, transition: Transition) -> int:
        with self._lock:
            return len([self._change(doc, transition) for doc in self.read(transition.expect)])

    def read(self, selection: Selection, fields: Sequence[str] | None = None) -> list[Doc]:
        with self._lock:
            found = [doc for doc in self._candidates(selection) if matches(doc, selection)]
            return found if fields is None else [{key: doc[key] for key in fields if key in doc} for doc in found]

    def latest(self, selection: Selection, n: int, fields: Sequence[str]) -> list[Doc]:
        with self._lock:
            return list(itertools.islice((doc for doc in reversed(self.docs) if matches(doc, selection)), n))

    def count(self, selection: Selection) -> int:
        return len(self.read(selection))

    def size(self) -> int:
        return len(self.docs)

    def distinct(self, field: str, selection: Selection) -> list[Any]:
        return list({doc.get(field): None for doc in self.read(selection)})

    def delete(self, selection: Selection) -> int:
        with self._lock:
            before = len(self.docs)
            self.docs = [doc for doc in self.docs if not matches(doc, selection)]
            self.reindex()
            return before - len(self.docs)

    def identify(self, doc: Doc) -> Selection:
        return {_IDENTITY: doc}


def attachment_key(doc: TrialDoc, name: str) -> str:
    """hyperopt's name for a trial's attachment among the experiment's."""
    return f"ATTACH::{doc['tid']}::{name}"


class _TrialAttachments(MutableMapping[str, Any]):
    def __init__(self, everything: MutableMapping[str, Any], doc: TrialDoc) -> None:
        self._everything, self._prefix = everything, attachment_key(doc, "")

    def __getitem__(self, name: str) -> Any:
        return self._everything[f"{self._prefix}{name}"]

    def __setitem__(self, name: str, value: Any) -> None:
        self._everything[f"{self._prefix}{name}"] = value

    def __delitem__(self, name: str) -> None:
        del self._everything[f"{self._prefix}{name}"]

    def __iter__(self) -> Iterator[str]:
        keys = map(str, list(self._everything))
        return (key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class MemoryBlobs:
    def __init__(self, lock: threading.RLock) -> None:
        self.named: dict[str, bytes] = {}
        self.attached: MutableMapping[str, Any] = {}
        self._lock = lock

    def save(self, exp_key: str | None, name: str, data: bytes) -> None:
        self.named[name] = data

    def load(self, exp_key: str | None, name: str, *, runnable: bool = False) -> bytes | None:
        return self.named.get(name)

    def result_fields(self, doc: TrialDoc, result: Result | Packed) -> Doc:
        return {"result": unpack(result) if isinstance(result, Packed) else result}

    def packed_result(self, doc: TrialDoc) -> Packed:
        return pack(doc["result"])

    def attachment_fields(self, doc: TrialDoc, name: str, value: Any) -> Doc:
        with self._lock:
            self.attached[attachment_key(doc, name)] = unpickled(value)
        return {}

    def attachments(self, exp_key: str | None, doc: TrialDoc | None, *, raw: bool = False) -> MutableMapping[str, Any]:
        return self.attached if doc is None else _TrialAttachments(self.attached, doc)

    def discard(self, dropped: Doc, kept: Doc) -> None:
        """Values are held by their documents and go with them."""

    def delete(self, exp_key: str | None) -> None:
        self.named, self.attached = {}, {}


class MemoryStore:
    shared = False
    give_up_at: float | None = None

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.trials, self.experiments = MemoryTable(self.lock), MemoryTable(self.lock)
        self.presence, self.clock = MemoryTable(self.lock), MemoryTable(self.lock)
        self.blobs = MemoryBlobs(self.lock)
        self.next_id = 0
        self._numbered = 0

    def reindex(self) -> None:
        self.trials.reindex()
        self._numbered = 0

    def allocate_ids(self, n: int) -> list[int]:
        with self.lock:
            for doc in self.trials.docs[self._numbered :]:
                tid = doc["tid"]
                if (type(tid) is int or isinstance(tid, Integral)) and int(tid) >= self.next_id:
                    self.next_id = int(tid) + 1
            self._numbered = len(self.trials.docs)
            self.next_id += n
            return list(range(self.next_id - n, self.next_id))

    def now(self) -> datetime:
        return utc_now()

    def prepare(self) -> None:
        self.reindex()
