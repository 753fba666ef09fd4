"""What an operator does to trials from outside a search."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import bson

from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.store import Doc, OneOf, Selection, Store

_MAX_BYTES = 4_000_000
_FIELDS = ("tid", "state", "version", "owner", "book_time", "refresh_time", "error", "cause", "packed")


def requeue(store: Store, which: Selection, states: Collection[int]) -> list[Any]:
    """Queue ended trials again, and return their tids. An error stays on record among the trial's attempts."""
    requeued = []
    for doc in store.trials.read({**which, "state": OneOf(states)}, _FIELDS):
        entry = None
        if doc.get("error"):
            cause, detail = doc.get("cause", lifecycle.RAISED), ": ".join(map(str, doc["error"]))
            entry = lifecycle.attempt_record(doc, cause, detail, doc["refresh_time"])
        unchanged = {**store.trials.identify(doc), "version": doc.get("version")}
        if store.trials.apply(lifecycle.requeue(unchanged, states, entry), ()) is not None:
            store.blobs.discard({"packed": doc.get("packed")}, {})
            requeued.append(doc["tid"])
    return requeued


def check_storable(fields: Doc) -> None:
    """Refuse beforehand what would break off an insert halfway."""
    try:
        size = len(bson.encode(fields))
    except (bson.errors.BSONError, OverflowError, UnicodeError, RecursionError) as error:
        raise InvalidTrial(f"MongoDB cannot store this: {error}") from None
    if size > _MAX_BYTES:
        raise InvalidTrial(f"it takes {size:,} bytes, and a trial may take {_MAX_BYTES:,}")
