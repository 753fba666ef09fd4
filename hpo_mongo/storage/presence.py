"""Who is there: a document for each live driver and worker, which it renews and which lapses by age."""

from __future__ import annotations

import os
import platform
import secrets
import socket
from datetime import datetime, timedelta
from typing import Any

from hpo_mongo.storage.store import Before, Doc, Selection, Store, Transition

DRIVER, WORKER = "driver", "worker"
_FORGOTTEN_AFTER = timedelta(hours=1)


class Presence:
    """This process's own entry."""

    def __init__(self, store: Store, role: str, exp_key: str | None, lease: float) -> None:
        self._store = store
        self.host = socket.gethostname()
        self.owner = f"{self.host}:{os.getpid()}"
        # Containers can share both a host name and a pid.
        self.id = f"{self.owner}:{secrets.token_hex(4)}"
        self.lease = lease
        self._fields: Doc = {
            "role": role,
            "exp_key": exp_key,
            "host": self.host,
            "owner": self.owner,
            "python": platform.python_version(),
            "lease": lease,
        }

    def enter(self, **fields: Any) -> None:
        now = self._store.now()
        self._store.presence.delete({"heartbeat": Before(now - _FORGOTTEN_AFTER)})
        self._fields["started"] = now
        self.renew(**fields)

    def renew(self, **fields: Any) -> None:
        self._fields |= fields
        self._store.presence.apply(Transition({"_id": self.id}, self._fields, stamp=("heartbeat",), upsert=True), ())

    def leave(self) -> None:
        self._store.presence.delete({"_id": self.id})


def is_live(entry: Doc, now: datetime) -> bool:
    return bool((now - entry["heartbeat"]).total_seconds() <= entry["lease"])


def serves(worker: Doc, exp_key: str | None) -> bool:
    """Whether a worker would look at this experiment's queue."""
    return worker["exp_key"] == exp_key or (worker["exp_key"] is None and not worker.get("exclusive"))


def live(store: Store, selection: Selection) -> list[Doc]:
    if not (entries := store.presence.read(selection)):
        return []
    now = store.now()
    return [entry for entry in entries if is_live(entry, now)]


def live_drivers(store: Store, exp_key: str | None) -> list[Doc]:
    return live(store, {"role": DRIVER, "exp_key": exp_key})


def live_workers(store: Store, exp_key: str | None) -> list[Doc]:
    return [worker for worker in live(store, {"role": WORKER}) if serves(worker, exp_key)]


def can_verify(worker: Doc, objective: str | None, avoid: str | None) -> bool:
    """Whether a trial that failed elsewhere would be judged fairly on this worker."""
    refused = {entry["objective"] for entry in worker.get("declined", ())} | set(worker.get("failing", ()))
    return objective not in refused and avoid not in (worker["_id"], worker["host"]) and bool(worker.get("slots"))
