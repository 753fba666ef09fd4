"""How each experiment and each worker stands, as plain data."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from hpo_mongo.analysis.best import best_feasible
from hpo_mongo.analysis.diagnosis import WINDOW, Situation, diagnose
from hpo_mongo.analysis.source import Source
from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATE_RUNNING, OPEN_STATES, TrialDoc
from hpo_mongo.exceptions import SpaceChanged, UnsupportedFormat
from hpo_mongo.storage import presence
from hpo_mongo.storage.reader import Page, Reader, Tally
from hpo_mongo.storage.store import Doc, OneOf
from hpo_mongo.tables import STATE_NAMES

_RECENT = 200
_LATEST_FIELDS = ("tid", "state", "result.status", "error", "misc.error", "written_off", "book_time", "refresh_time")
_RUNNING_FIELDS = ("tid", "exp_key", "worker", "owner", "heartbeat", "lease", "external", "book_time")


class Pool:
    """The drivers, workers and running trials of a whole database at one moment."""

    def __init__(self, reader: Reader) -> None:
        store = reader.store
        self.entries = store.presence.read({})
        self.running = store.trials.read({"state": JOB_STATE_RUNNING}, _RUNNING_FIELDS) if store.shared else []
        self.now = store.now()
        self.live = [entry for entry in self.entries if presence.is_live(entry, self.now)]

    def age(self, time: datetime | None) -> float | None:
        return None if time is None else max(0.0, (self.now - time).total_seconds())

    def workers(self, exp_keys: Sequence[Any] | None) -> list[Doc]:
        """Those that serve any of these experiments. One that died stays listed, as lost, for up to an hour."""
        held = defaultdict(list)
        for doc in self.running:
            seconds = self.age(doc.get("book_time"))
            held[doc.get("worker")].append({"exp_key": doc.get("exp_key"), "tid": doc["tid"], "seconds": seconds})
        workers = [
            self._worker(entry, held[entry["_id"]])
            for entry in self.entries
            if entry["role"] == presence.WORKER
            and (exp_keys is None or any(presence.serves(entry, key) for key in exp_keys))
        ]
        return sorted(workers, key=lambda worker: (worker["state"] == "lost", str(worker["owner"])))

    def _worker(self, entry: Doc, trials: list[Doc]) -> Doc:
        state = "busy" if trials else "idle"
        if not presence.is_live(entry, self.now):
            state = "lost"
        elif not entry.get("slots"):
            state = "draining"
        return {
            "owner": entry["owner"],
            "node": entry["host"],
            "state": state,
            "slots": entry.get("slots", 0),
            "serves": str(entry["exp_key"]) if entry["exp_key"] is not None or entry.get("exclusive") else None,
            "trials": trials,
            "last_heartbeat": entry["heartbeat"],
            "heartbeat_age": self.age(entry["heartbeat"]),
            "python": entry.get("python"),
            "declined": [{key: no[key] for key in ("exp_key", "reason")} for no in entry.get("declined", ())],
            "set_aside": bool(entry.get("set_aside")),
        }


def status_of(reader: Reader, only: Tally | None = None) -> Doc:
    tallies, pool = reader.tallies(reader.exp_keys()) if only is None else [only], Pool(reader)
    return {
        "source": reader.name,
        "time": pool.now,
        "experiments": [_experiment(reader, tally, pool, thorough=len(tallies) <= 20) for tally in tallies],
        "workers": pool.workers(None if only is None else [only.exp_key]),
    }


def _experiment(reader: Reader, tally: Tally, pool: Pool, thorough: bool) -> Doc:
    """Unless `thorough`, an experiment that has ended as it should costs one query."""
    key, budget = tally.exp_key, tally.record.get("max_evals")
    drivers = [entry for entry in pool.live if entry["role"] == presence.DRIVER and entry["exp_key"] == key]
    row: Doc = {
        "exp_key": key,
        "state": "unreadable",
        "trials": tally.total,
        "counts": {name: tally.states[state] for state, name in enumerate(STATE_NAMES)},
        "finished": tally.states[JOB_STATE_DONE] + tally.states[JOB_STATE_ERROR] - tally.unbudgeted,
        "max_evals": int(budget) if isinstance(budget, int | float) and 0 < budget < sys.maxsize else None,
        **dict.fromkeys(("best_loss", "best_tid", "trials_per_second", "seconds_left")),
        "drivers": [entry["owner"] for entry in drivers],
    }
    try:
        source = Source(reader, tally)
        if best := best_feasible(source):
            row |= {"best_loss": best.loss, "best_tid": best.doc["tid"]}
    except (UnsupportedFormat, SpaceChanged) as error:
        return row | {"problems": [{"code": "unreadable", "message": str(error), "blocking": True}]}
    left = None if row["max_evals"] is None else max(0, row["max_evals"] - row["finished"])
    is_active = bool(drivers) or any(tally.states[state] for state in OPEN_STATES)
    is_timed = thorough or is_active
    is_suspect = tally.states[JOB_STATE_ERROR] and (left != 0 or row["best_loss"] is None)
    latest = _latest(source, _RECENT if is_timed else WINDOW) if is_timed or is_suspect else []
    workers = [entry for entry in pool.live if entry["role"] == presence.WORKER and presence.serves(entry, key)]
    situation = Situation(source, pool.now, drivers, workers, pool.running, latest, left)
    row["problems"] = [vars(problem) for problem in diagnose(situation)]
    row["state"] = _state(row, is_active and reader.store.shared, bool(tally.record.get("paused")), left)
    row["trials_per_second"] = rate = _rate(latest if is_timed else [], pool.now if row["state"] == "running" else None)
    to_run = left if drivers else sum(tally.states[state] for state in OPEN_STATES)
    # Trials that were asked for come back whenever someone tells them.
    if rate and row["state"] == "running" and to_run and (situation.n_queued or situation.held or drivers):
        row["seconds_left"] = to_run / rate
    return row


def _latest(source: Source, n: int) -> list[TrialDoc]:
    """The last trials that ended, newest first."""
    ended = {"state": OneOf([JOB_STATE_DONE, JOB_STATE_ERROR])}
    return list(source.stream(Page(ended, descending=True, limit=n), _LATEST_FIELDS))


def _state(row: Doc, is_active: bool, paused: bool, left: int | None) -> str:
    if paused:
        return "paused"
    if is_active:
        return "stalled" if any(problem["blocking"] for problem in row["problems"]) else "running"
    if left is None:
        return "idle"
    return "stopped" if left else "finished"


def _rate(latest: Sequence[TrialDoc], now: datetime | None) -> float | None:
    """Trials a second, over the time in which any ran. A night's break in a search is not slowness."""
    spans = sorted((doc["book_time"], doc["refresh_time"]) for doc in latest if _is_timed(doc))
    if not spans:
        return None
    longest = max((end - start).total_seconds() for start, end in spans)
    seconds, reached = 0.0, spans[0][0]
    for start, end in [*spans, *([] if now is None else [(now, now)])]:
        is_break = (start - reached).total_seconds() > max(60.0, 2 * longest)
        seconds += max(0.0, (end - (start if is_break else reached)).total_seconds())
        reached = max(reached, end)
    return len(spans) / seconds if seconds else None


def _is_timed(doc: TrialDoc) -> bool:
    return isinstance(doc.get("book_time"), datetime) and isinstance(doc.get("refresh_time"), datetime)
