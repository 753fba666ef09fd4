"""An experiment as one picklable value, from either store. It holds no connection and no password."""

from __future__ import annotations

import contextlib
from typing import Any

from hpo_mongo.documents import OPEN_STATES, TrialDoc, origin_of
from hpo_mongo.storage.ledger import Ledger, MemoryLedger
from hpo_mongo.storage.memory import MemoryStore, attachment_key
from hpo_mongo.storage.store import FORMAT_VERSION, check_format, experiment_selection

_DATABASE_FIELDS = ("_id", "slot", "packed", "_attachments", "reopened")


def take(ledger: Ledger) -> dict[str, Any]:
    """The fields of a pickled `Trials`. The first three are hyperopt's."""
    store, experiment = ledger.store, ledger.experiment
    with store.lock if isinstance(store, MemoryStore) else contextlib.nullcontext():
        if isinstance(store, MemoryStore):
            experiment.keep_graph()
            # Copies of the unfinished ones, which a local pool may change while they are being pickled.
            docs = [
                {**doc, "misc": dict(doc["misc"])} if doc["state"] in OPEN_STATES else doc for doc in store.trials.docs
            ]
            attachments, next_id = dict(store.blobs.attached), store.next_id
        else:
            docs, attachments, next_id = [portable(doc) for doc in ledger.docs], _attachments(ledger), 0
    record = {**experiment.record, "space": experiment.fingerprint} if experiment.record else {}
    return {
        "_dynamic_trials": docs,
        "_exp_key": ledger.exp_key,
        "attachments": attachments,
        "format": FORMAT_VERSION,
        "next_id": next_id,
        "experiment": record,
        "blobs": spaces(ledger, docs),
    }


def portable(doc: TrialDoc) -> TrialDoc:
    return {key: value for key, value in doc.items() if key not in _DATABASE_FIELDS}


def _attachments(ledger: Ledger) -> dict[str, Any]:
    blobs = ledger.store.blobs
    attachments = dict(blobs.attachments(ledger.exp_key, None))
    for doc in ledger.docs:
        if doc.get("_attachments"):
            own = blobs.attachments(ledger.exp_key, doc)
            attachments |= {attachment_key(doc, name): value for name, value in own.items()}
    return attachments


def spaces(ledger: Ledger, docs: list[TrialDoc]) -> dict[str, bytes]:
    """The stored descriptions of these trials' spaces, and the latest space itself, by file name."""
    experiment = ledger.experiment
    names = {experiment.fingerprint, *(doc["misc"].get("space") for doc in docs)}
    names |= {origin_of(doc)["space"] for doc in docs if "origin" in doc["misc"]}
    blobs = {f"space-{name}": found.to_json().encode() for name in names if (found := experiment.describe(name))}
    if (graph := experiment.record.get("graph")) and (
        data := ledger.store.blobs.load(ledger.exp_key, graph, runnable=True)
    ):
        blobs[graph] = data
    return blobs


def restore(state: dict[str, Any]) -> MemoryLedger:
    """A ledger from the fields of a pickled `Trials`, ours or hyperopt's, which are taken out of `state`."""
    check_format(state, "This saved Trials")
    store, exp_key = MemoryStore(), state.pop("_exp_key", None)
    store.trials.docs = state.pop("_dynamic_trials")
    store.blobs.attached, store.blobs.named = state.pop("attachments", {}), state.pop("blobs", {})
    store.next_id = state.pop("next_id", 0)
    if record := state.pop("experiment", None):
        store.experiments.insert([{**record, **experiment_selection(exp_key)}])
    for derived in ("format", "_ids", "_trials"):
        state.pop(derived, None)
    ledger = MemoryLedger(store, exp_key)
    ledger.refresh()
    return ledger
