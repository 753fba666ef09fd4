"""Every change of a trial's state.

A claim writes a fresh token and each later write of that attempt expects it, so a worker that has
lost its lease changes nothing. Changes raise `version`, and a change to a trial that had ended sets
`reopened`: readers find both without rereading the history.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    JOB_STATE_NEW,
    JOB_STATE_RUNNING,
    OPEN_STATES,
    STATUS_NEW,
    TrialDoc,
)
from hpo_mongo.storage.store import Before, Doc, NoneOf, OneOf, Selection, Transition

MAX_LOST_ATTEMPTS = 3

RAISED, CRASHED, TIMEOUT, MEMORY, LOST, RELEASED = "raised", "crashed", "timeout", "memory", "lost", "released"
"""Why an attempt ended without a result."""

_BUMP = {"version": 1}
_HOLD = ("token", "heartbeat", "lease", "external")
_UNOWNED = {"state": JOB_STATE_NEW, "owner": None, "book_time": None}
_FAILURE = ("error", "misc.error", "traceback", "cause")
_TRACES = (
    "packed",
    "checkpointed",
    "curve",
    "milestones",
    "last_step",
    "output",
    "duration",
    "lost",
    "written_off",
    "probe",
    "avoid",
)


@dataclass(frozen=True, slots=True)
class Holder:
    """Who claims. Without a lease the claim never expires; without an owner it is the driver itself."""

    owner: str | None = None
    worker: str | None = None
    lease: float | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    kind: str
    message: str
    traceback: str = ""

    def fields(self) -> Doc:
        pair = (self.kind, self.message)
        return {"error": pair, "misc.error": pair, "traceback": self.traceback, "cause": self.cause}


def held(token: str) -> Selection:
    return {"token": token, "state": JOB_STATE_RUNNING}


def claim(which: Selection, token: str, holder: Holder) -> Transition:
    fields: Doc = {"state": JOB_STATE_RUNNING, "token": token}
    stamp: tuple[str, ...] = ("book_time", "refresh_time")
    if holder.owner is not None:
        fields.update(owner=[holder.owner], worker=holder.worker)
    if holder.lease is not None:
        fields["lease"] = holder.lease
        stamp += ("heartbeat",)
    return Transition({**which, "state": JOB_STATE_NEW}, fields, inc=_BUMP, stamp=stamp, proof=held(token))


def heartbeat(token: str) -> Transition:
    return Transition(held(token), stamp=("heartbeat",))


def annotate(which: Selection, fields: Doc, *, durable: bool = True) -> Transition:
    """A checkpoint, an attachment or a curve, written while the trial runs."""
    return Transition(which, fields, inc=_BUMP, stamp=("refresh_time",), durable=durable)


def finish(token: str, fields: Doc) -> Transition:
    return _end(token, JOB_STATE_DONE, fields)


def fail(token: str, failure: Failure, fields: Doc) -> Transition:
    return _end(token, JOB_STATE_ERROR, {**fields, **failure.fields()})


def _end(token: str, state: int, fields: Doc) -> Transition:
    # The token stays, as the proof that this attempt's outcome is the recorded one.
    proof = {"token": token, "state": state}
    fields = {**fields, "state": state}
    return Transition(held(token), fields, inc=_BUMP, stamp=("refresh_time",), proof=proof, durable=True)


def handed_out(now: datetime) -> Doc:
    """The fields of a trial that is evaluated outside the pool. It starts as running, with no lease to expire."""
    return {"state": JOB_STATE_RUNNING, "external": True, "book_time": now, "refresh_time": now}


def tell(which: Selection, token: str, fields: Doc) -> Transition:
    expect = {**which, "state": JOB_STATE_RUNNING, "external": True}
    return replace(finish(token, {**fields, "token": token}), expect=expect)


def release(token: str, attempt: Doc | None = None, fields: Doc | None = None) -> Transition:
    """Hand a trial back at no cost. `attempt` is None if it never started."""
    push = {"attempts": attempt} if attempt else None
    return Transition(held(token), {**_UNOWNED, **(fields or {})}, _HOLD, _BUMP, push, ("refresh_time",))


def lose(doc: TrialDoc, token: str, attempt: Doc, silent_since: datetime | None = None) -> Transition:
    """Give up an attempt whose worker is gone: the trial is queued again, or fails once too many were lost."""
    expect = held(token) if silent_since is None else {**held(token), "heartbeat": Before(silent_since)}
    lost = doc.get("lost", 0) + 1
    fields: Doc = dict(_UNOWNED)
    if lost >= MAX_LOST_ATTEMPTS:
        history = [past for past in [*doc.get("attempts", ()), attempt] if past["cause"] == LOST][-lost:]
        causes = "; ".join(f"{past['owner']}: {past['detail']}" for past in history)
        failure = Failure(LOST, "WorkerLost", f"{lost} attempts were lost ({causes})")
        fields = {"state": JOB_STATE_ERROR, **failure.fields()}
    return Transition(expect, {**fields, "lost": lost}, _HOLD, _BUMP, {"attempts": attempt}, ("refresh_time",))


def attempt_record(doc: TrialDoc, cause: str, detail: str, ended: datetime) -> Doc:
    """An entry of `attempts`, which lists the attempts that did not end their trial."""
    owner = (doc.get("owner") or [None])[0]
    return {"owner": owner, "started": doc.get("book_time"), "ended": ended, "cause": cause, "detail": detail}


def recover(which: Selection) -> Transition:
    """Queue a running trial again that has no lease to expire: its process is known to be gone."""
    return Transition({**which, "state": JOB_STATE_RUNNING}, _UNOWNED, _HOLD, _BUMP)


def cancel(which: Selection, states: Collection[int] = OPEN_STATES) -> Transition:
    expect = {**which, "state": OneOf(states)}
    return Transition(expect, {"state": JOB_STATE_CANCEL}, _HOLD, _BUMP, stamp=("refresh_time",), durable=True)


def requeue(
    which: Selection, states: Collection[int] = (JOB_STATE_ERROR, JOB_STATE_CANCEL), attempt: Doc | None = None
) -> Transition:
    """Run a trial again that has ended."""
    fields = {**_UNOWNED, "result": {"status": STATUS_NEW}, "reopened": True}
    unset = (*_HOLD, *_FAILURE, *_TRACES)
    push = {"attempts": attempt} if attempt else None
    return Transition({**which, "state": OneOf(states)}, fields, unset, _BUMP, push, ("refresh_time",), durable=True)


def write_off(which: Selection) -> Transition:
    expect = {**which, "state": JOB_STATE_ERROR, "written_off": NoneOf([True])}
    return Transition(expect, {"written_off": True, "reopened": True}, inc=_BUMP)


def amend_queued(which: Selection, fields: Doc | None = None, unset: tuple[str, ...] = ()) -> Transition:
    """Change a trial that still waits: give it an objective, or let any worker take it."""
    return Transition({**which, "state": JOB_STATE_NEW}, fields, unset, _BUMP)


def overwrite(which: Selection, fields: Mapping[str, Any]) -> Transition:
    """An edit that the user made by hand."""
    return Transition(which, {**fields, "reopened": True}, inc=_BUMP, durable=True)
