"""Learning curves: what `report` gathers in the objective's process, and what the lease's holder stores of them."""

from __future__ import annotations

import logging
import math
import time
from typing import Protocol

from hpo_mongo.documents import JOB_STATE_DONE, JOB_VALID_STATES, STATUS_OK, STATUS_PRUNED, Result, TrialDoc
from hpo_mongo.exceptions import InvalidLoss, TrialPruned
from hpo_mongo.pruners import Peer, Pruner
from hpo_mongo.storage.store import Doc, Store

logger = logging.getLogger(__name__)

MAX_POINTS = 1000
PEERS = 500
_FLUSH_SECONDS = 2.0
_PEER_FIELDS = (
    *("tid", "state", "milestones", "last_step", "misc.space", "misc.run"),
    *("result.status", "result.loss", "result.constraints"),
)

Points = list[list[float]]


class CurveLink(Protocol):
    def extend_curve(self, points: Points) -> None:
        """Store more points. The caller does not wait for the write."""

    def reach(self, points: Points, milestone: list[float]) -> tuple[Points, list[Peer]]:
        """Store more points and a milestone. Gives this trial's milestones, and its peers'."""


class Reporter:
    def __init__(self, link: CurveLink, pruner: Pruner | None, tid: int) -> None:
        self._link, self._pruner, self._tid = link, pruner, tid
        self.unsent: Points = []
        self.verdict: Result | None = None
        self._step = -math.inf
        self._milestone: float | None = None
        self._flush_at = time.monotonic() + _FLUSH_SECONDS
        self._warned = False

    def report(self, loss: float, step: float | None) -> None:
        if self.verdict is not None:
            raise TrialPruned
        loss, step = self._checked(loss, step)
        if step <= self._step:
            if not self._warned:
                logger.warning(
                    "Trial %s reported step %s after %s; such reports are ignored.", self._tid, step, self._step
                )
            self._warned = True
            return
        self._step = step
        self.unsent.append([step, loss])
        milestone = None if self._pruner is None else self._pruner.milestone(step)
        if milestone is not None and milestone != self._milestone:
            self._milestone = milestone
            self._decide(milestone, loss)
        elif time.monotonic() > self._flush_at:
            self._link.extend_curve(self._take())

    def _checked(self, loss: float, step: float | None) -> tuple[float, float]:
        try:
            number = max(self._step, 0) + 1.0 if step is None else float(step)
            if not 0 <= number < 2**53:
                raise ValueError
            return float(loss), int(number) if number.is_integer() else number
        except (TypeError, ValueError):
            raise InvalidLoss(
                f"report needs a loss and a step from 0, but got {loss!r:.80} and {step!r:.80}."
            ) from None

    def _take(self) -> Points:
        points, self.unsent = self.unsent, []
        self._flush_at = time.monotonic() + _FLUSH_SECONDS
        return points

    def _decide(self, milestone: float, loss: float) -> None:
        assert self._pruner is not None
        loss = math.inf if math.isnan(loss) else loss
        curve, peers = self._link.reach(self._take(), [milestone, loss])
        # Where a whole trial ends there is nothing left to save.
        at_end = self._step == max((peer.last_step or 0 for peer in peers), default=0) > 0
        if not at_end and self._pruner.should_prune(curve, peers, self._tid):
            self.verdict = {"status": STATUS_PRUNED, "loss": loss, "step": self._step}
            raise TrialPruned


def extended(curve: Points | None, points: Points) -> Points:
    """A curve with more points, which replace what an earlier attempt reported from their first step on."""
    kept = [point for point in curve or () if point[0] < points[0][0]] + points
    if len(kept) <= MAX_POINTS:
        return kept
    # Thinned by step, so that doing it again and again stays even.
    first, width = kept[0][0], (kept[-1][0] - kept[0][0]) / (MAX_POINTS // 2)
    cells = {(point[0] - first) // width: point for point in reversed(kept[:-1])}
    return [*reversed(cells.values()), kept[-1]]


def read_peers(store: Store, doc: TrialDoc) -> list[Peer]:
    """The trials that this one competes with. One that can never be the best must not end one that could."""
    contest = _contest(doc)
    return [
        _as_peer(other)
        for other in store.trials.latest({"exp_key": doc["exp_key"]}, PEERS, _PEER_FIELDS)
        if "milestones" in other and other["state"] in JOB_VALID_STATES and other["tid"] != doc["tid"]
        if _contest(other) == contest and _is_feasible(other["result"])
    ]


def _contest(doc: Doc) -> tuple[object, ...]:
    """What trials must share for their curves to be compared: in a race, one fold may be harder than another."""
    misc = doc.get("misc", {})
    run = misc.get("run", {})
    return misc.get("space"), run.get("instance"), run.get("seed")


def _is_feasible(result: Result) -> bool:
    try:
        return all(float(value) <= 0 for value in result.get("constraints", ()))
    except (TypeError, ValueError):  # what is not a list of numbers constrains nothing
        return True


def _as_peer(doc: Doc) -> Peer:
    result = doc["result"]
    if doc["state"] == JOB_STATE_DONE and result.get("status") == STATUS_OK and result["loss"] < math.inf:
        return Peer(doc["milestones"], doc["last_step"], result["loss"])
    return Peer(doc["milestones"])
