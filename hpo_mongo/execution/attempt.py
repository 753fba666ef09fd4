"""One claim on one trial, and every write that its holder makes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from hpo_mongo.documents import Result, TrialDoc, plain_numbers
from hpo_mongo.execution import curves
from hpo_mongo.execution.outcome import Outcome
from hpo_mongo.pruners import Peer
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.lifecycle import Holder
from hpo_mongo.storage.results import Packed
from hpo_mongo.storage.store import Doc, Selection, Store, Transition


class Attempt:
    def __init__(self, store: Store, doc: TrialDoc, token: str, holder: Holder) -> None:
        self.store, self.doc, self.token, self.holder = store, doc, token, holder
        self._refused = self._ended = False
        self._queued_version = doc["version"] - 1

    @classmethod
    def claim(cls, store: Store, which: Selection, holder: Holder) -> Attempt | None:
        token = os.urandom(12).hex()
        doc = store.trials.apply(lifecycle.claim(which, token, holder))
        return None if doc is None else cls(store, doc, token, holder)

    @property
    def lost(self) -> bool:
        """Whether a write has found that the trial was cancelled or given to another."""
        # A heartbeat from another thread is also refused just after the attempt's own last write.
        return self._refused and not self._ended

    def _write(self, transition: Transition) -> bool:
        trials = self.store.trials
        if trials.apply(transition, ()) is not None:
            return True
        # Claims are not journaled, so a server's crash can undo one. If nothing has happened since, it is still ours.
        untouched = {**trials.identify(self.doc), "version": self._queued_version}
        trials.apply(lifecycle.claim(untouched, self.token, self.holder), ())
        if trials.apply(transition, ()) is not None:
            return True
        self._refused = True
        return False

    def _write_fields(self, fields: Doc, transition: Callable[[Doc], Transition]) -> bool:
        """Write fields that may refer to blobs, and free the blobs that nothing refers to afterwards."""
        before: Doc = {key: self.doc.get(key) for key in ("packed", "_attachments") if key in fields}
        written = self._write(transition(fields))
        if before and written:
            self.store.blobs.discard(before, fields)
        elif before:
            # A try whose reply was lost may have gone through, and then the next attempt needs those blobs.
            stored = self.store.trials.read(self.store.trials.identify(self.doc), list(before))
            self.store.blobs.discard(fields, stored[0] if stored else {})
        return written

    def annotate(self, fields: Doc, *, durable: bool = True) -> None:
        if self._write_fields(fields, lambda new: lifecycle.annotate(lifecycle.held(self.token), new, durable=durable)):
            self.doc.update(fields)

    def heartbeat(self) -> None:
        self._write(lifecycle.heartbeat(self.token))

    def checkpoint(self, result: Result | Packed) -> None:
        self.annotate({**self.store.blobs.result_fields(self.doc, result), "checkpointed": True})

    def last_checkpoint(self) -> Packed:
        return self.store.blobs.packed_result(self.doc)

    def attach(self, name: str, value: Any) -> None:
        self.annotate(self.store.blobs.attachment_fields(self.doc, name, value))

    def attachment(self, own: bool, name: str) -> Any:
        """One of this trial's attachments or, if not `own`, of the experiment's."""
        return self.store.blobs.attachments(self.doc["exp_key"], self.doc if own else None, raw=True)[name]

    def attachment_names(self, own: bool) -> list[str]:
        return list(self.store.blobs.attachments(self.doc["exp_key"], self.doc if own else None))

    def _curve_fields(self, points: curves.Points) -> Doc:
        return {"curve": curves.extended(self.doc.get("curve"), points), "last_step": points[-1][0]}

    def extend_curve(self, points: curves.Points) -> None:
        self.annotate(self._curve_fields(points), durable=False)

    def reach(self, points: curves.Points, milestone: list[float]) -> tuple[curves.Points, list[Peer]]:
        milestones = curves.extended(self.doc.get("milestones"), [milestone])
        self.annotate({**self._curve_fields(points), "milestones": milestones}, durable=False)
        return milestones, curves.read_peers(self.store, self.doc)

    def new_tids(self, n: int) -> list[int]:
        return self.store.allocate_ids(n)

    def inject(self, doc: TrialDoc) -> None:
        """Add a finished trial to this one's experiment, unless the lease is lost."""
        store = self.store
        if not self._write(lifecycle.annotate(lifecycle.held(self.token), {}, durable=False)):
            return
        row = {**doc, **plain_numbers(doc), **store.blobs.result_fields(doc, doc["result"])}
        while True:
            if store.shared:
                row["slot"] = store.trials.latest({"exp_key": doc["exp_key"]}, 1, ["slot"])[0]["slot"] + 1
            if store.trials.insert([row]):
                return

    def record(self, outcome: Outcome) -> bool:
        """End the trial. False if it is no longer this attempt's to end."""
        fields: Doc = {} if outcome.duration is None else {"duration": outcome.duration}
        if outcome.points:
            fields |= self._curve_fields(outcome.points)
        if outcome.output:
            fields["output"] = outcome.output
        if outcome.failure is not None:
            self._ended = self._write(lifecycle.fail(self.token, outcome.failure, fields))
        else:
            assert outcome.result is not None
            fields |= self.store.blobs.result_fields(self.doc, outcome.result)
            self._ended = self._write_fields(fields, lambda new: lifecycle.finish(self.token, new))
        return self._ended

    def _entry(self, cause: str, detail: str) -> Doc:
        return lifecycle.attempt_record(self.doc, cause, detail, self.store.now())

    def release(self, cause: str | None = None, detail: str = "", fields: Doc | None = None) -> None:
        """Hand the trial back at no cost. Without a cause it is as if it had never been claimed."""
        entry = None if cause is None else self._entry(cause, detail)
        self._ended = self.store.trials.apply(lifecycle.release(self.token, entry, fields), ()) is not None

    def lose(self, detail: str) -> None:
        entry = self._entry(lifecycle.LOST, detail)
        self._ended = self.store.trials.apply(lifecycle.lose(self.doc, self.token, entry), ()) is not None
