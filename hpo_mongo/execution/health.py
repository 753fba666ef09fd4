"""Telling a broken node from a bad objective.

A node with a dead GPU or a missing file fails at once, and so would swallow the budget. After several
errors in a row a worker therefore backs off, and hands the last of those trials on as a probe. If the
probe succeeds on another worker, the suspects' errors are queued again and they stay away for a while.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, OPEN_STATES
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.outcome import Outcome
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.storage.presence import Presence
from hpo_mongo.storage.store import Selection, Store

logger = logging.getLogger(__name__)

SUSPICIOUS_STREAK = 3
_PAUSE_SECONDS = 0.25
_BACK_OFF_SECONDS = (2.0, 600.0)
_SET_ASIDE_SECONDS = (60.0, 3600.0)
_CHECK_SECONDS = 0.5


@dataclass
class _Record:
    """How one objective has fared on this worker."""

    exp_key: str | None
    streak: int = 0
    limit: int = SUSPICIOUS_STREAK
    has_succeeded: bool = False
    probe: Selection | None = None
    checked: float = 0.0
    back_offs: int = 0
    convictions: int = 0
    resume_at: float = 0.0

    @property
    def failing(self) -> bool:
        return self.streak >= (SUSPICIOUS_STREAK if self.has_succeeded else 1)

    def rest(self, bounds: tuple[float, float], doublings: int) -> float:
        seconds: float = min(bounds[0] * 2 ** min(doublings, 20), bounds[1])
        self.resume_at = time.monotonic() + seconds
        return seconds


class Health:
    def __init__(self, store: Store, me: Presence, changed: Callable[[], None]) -> None:
        self._store, self._me, self._changed = store, me, changed
        self._records: dict[str, _Record] = {}
        self._lock = threading.RLock()

    def failing(self) -> dict[str, str | None]:
        """The objectives, with their experiments, on which this worker is no fair judge of a probe."""
        return {name: record.exp_key for name, record in list(self._records.items()) if record.failing}

    def set_aside(self) -> list[str]:
        now = time.monotonic()
        return [name for name, record in list(self._records.items()) if record.convictions and record.resume_at > now]

    def resting(self) -> list[str]:
        """The objectives whose trials must not be claimed for now."""
        with self._lock:
            for record in self._records.values():
                if record.probe is not None and time.monotonic() - record.checked > _CHECK_SECONDS:
                    self._read_verdict(record)
            return [name for name, record in self._records.items() if record.resume_at > time.monotonic()]

    def record(self, attempt: Attempt, outcome: Outcome) -> None:
        """End an attempt with its outcome, unless the failure may be this node's."""
        name, exp_key = attempt.doc["objective"], attempt.doc["exp_key"]
        record = self._records.get(name) or self._records.setdefault(name, _Record(exp_key))
        was_failing = record.failing
        if outcome.failure is None:
            # Before the probe ends, so that no driver finds the search complete in between.
            for suspect in set(attempt.doc.get("probe", ())) - {self._me.id}:
                self._requeue_errors(exp_key, suspect)
            attempt.record(outcome)
            if record.streak or not record.has_succeeded:
                # To work after being set aside suggests an objective that fails at random.
                limit = max(record.limit, SUSPICIOUS_STREAK * (2 if record.convictions else 1))
                self._records[name] = _Record(exp_key, limit=limit, has_succeeded=True)
        elif outcome.failure.cause == lifecycle.TIMEOUT:
            attempt.record(outcome)
        else:
            with self._lock:
                self._record_error(record, attempt, outcome)
        if self._records[name].failing != was_failing:
            self._changed()

    def _record_error(self, record: _Record, attempt: Attempt, outcome: Outcome) -> None:
        assert outcome.failure is not None
        record.streak += 1
        suspects = attempt.doc.get("probe")
        if suspects is None:
            doubtful = record.probe is None and record.streak >= record.limit
        else:
            # Failing a probe proves the objective bad only on a worker that has been seen to work.
            doubtful = bool(suspects) and not record.has_succeeded
        if doubtful and (avoid := self._whom_to_avoid(attempt)) is not None:
            fields = {"probe": [*(suspects or ()), self._me.id], "avoid": avoid}
            attempt.release(outcome.failure.cause, f"{outcome.failure.kind}: {outcome.failure.message}", fields)
            record.probe = self._store.trials.identify(attempt.doc)
            logger.warning("%d errors in a row. Trial %s goes to another worker.", record.streak, attempt.doc["tid"])
        else:
            attempt.record(outcome)
        if record.probe is not None:
            record.rest(_BACK_OFF_SECONDS, record.back_offs)
            record.back_offs += 1
            self._read_verdict(record)
        elif record.streak >= SUSPICIOUS_STREAK:
            record.resume_at = max(record.resume_at, time.monotonic() + _PAUSE_SECONDS)
            if record.convictions and record.resume_at > time.monotonic() + _PAUSE_SECONDS:
                self._requeue_errors(record.exp_key, self._me.id)  # another slot's trial, begun before the verdict

    def _judges(self, exp_key: str | None, objective: str, avoid: str) -> bool:
        return any(presence.can_verify(w, objective, avoid) for w in presence.live_workers(self._store, exp_key))

    def _whom_to_avoid(self, attempt: Attempt) -> str | None:
        """This whole host if another can take the probe, else only this worker. None if nobody can."""
        exp_key, objective = attempt.doc["exp_key"], attempt.doc["objective"]
        return next((me for me in (self._me.host, self._me.id) if self._judges(exp_key, objective, me)), None)

    def _read_verdict(self, record: _Record) -> None:
        assert record.probe is not None
        record.checked = time.monotonic()
        probe = next(iter(self._store.trials.read(record.probe, ("state", "probe", "worker"))), {})
        if probe.get("state") in OPEN_STATES and probe.get("probe"):
            return
        record.probe, record.back_offs = None, 0
        if probe.get("state") == JOB_STATE_DONE and probe.get("worker") != self._me.id:
            self._requeue_errors(record.exp_key, self._me.id)
            seconds = record.rest(_SET_ASIDE_SECONDS, record.convictions)
            record.convictions, record.limit = record.convictions + 1, 1
            logger.warning(
                "A trial that failed here ran elsewhere. Leaving %r alone for %g s.", record.exp_key, seconds
            )
        else:
            record.convictions, record.resume_at, record.limit = 0, 0.0, 2 * record.streak
        self._changed()

    def _requeue_errors(self, exp_key: str | None, worker: str) -> None:
        trials = self._store.trials
        theirs = {"exp_key": exp_key, "state": JOB_STATE_ERROR, "worker": worker, "written_off": None}
        for doc in trials.read(theirs, ("owner", "book_time", "refresh_time", "error", "cause", "version")):
            entry = lifecycle.attempt_record(doc, doc["cause"], ": ".join(doc["error"]), doc["refresh_time"])
            trials.apply(lifecycle.requeue({**trials.identify(doc), "version": doc["version"]}, attempt=entry), ())
