"""Rules that end a trial early when its learning curve falls behind those of its peers.

A rule looks at a trial only at its milestones, which grow geometrically, so most reports cost nothing. A curve here
is a list of `(milestone, loss)`: the loss of the first report that reached each milestone.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from hpo_mongo.exceptions import InvalidArgument

Curve = Sequence[Sequence[float]]

_AUTO_SHARE = 0.02


class Peer(NamedTuple):
    """Another trial of the experiment."""

    curve: Curve
    last_step: float | None = None
    loss: float = math.inf
    """Where it ended and what it returned, if it ran to its end."""


@runtime_checkable
class Pruner(Protocol):
    def milestone(self, step: float) -> float | None:
        """The last milestone that this step has reached."""

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        """Whether to end the trial at the last point of its curve. It must depend on nothing else."""


def _milestone(step: float) -> float:
    """Two for each doubling: 1, 2, 3, 4, 6, 8, 12, 16, 23 and so on."""
    if step <= 0:
        return 0.0
    step = step // 1 or step
    mark: float = 2 ** (math.floor(2 * math.log2(step) + 1e-9) / 2)
    return float(math.ceil(mark)) if mark > 1 else mark


def _level(curve: Curve, step: float) -> float:
    """The best loss so far, which one noisy report does not spoil."""
    return min((loss for reached, loss in curve if reached <= step), default=math.inf)


def _rivals(step: float, peers: Sequence[Peer]) -> list[float]:
    return [_level(peer.curve, step) for peer in peers if peer.curve[0][0] <= step <= peer.curve[-1][0]]


def _completed(peers: Sequence[Peer]) -> list[Peer]:
    return [peer for peer in peers if peer.last_step is not None]


def _could_win(curve: Curve, completed: Sequence[Peer]) -> bool:
    """Whether a trial keeps up with the best completed one, or is on course to catch up with it.

    Learning curves cross: a high learning rate leads at first and then overfits. Going by rank alone would prune the
    eventual winners, and end with a worse loss than not pruning at all.
    """
    step, leader = curve[-1][0], min(completed, key=lambda peer: peer.loss).curve
    if len(curve) < 3 or _level(curve, step) <= _level(leader, step):
        return True
    return _forecast(curve, max(peer.curve[-1][0] for peer in completed)) <= leader[-1][1]


def _forecast(curve: Curve, end: float) -> float:
    """The loss at step `end` by a power law: the gain of each doubling of the steps is a fixed multiple of the last."""
    step = curve[-1][0]
    early, middle, loss = (_interpolated(curve, step / part) for part in (4, 2, 1))
    gain, doublings = middle - loss, math.log2(end / step)
    ratio = gain / (early - middle) if 0 <= gain < 2 * (early - middle) else 2.0  # 2 is a straight line
    while doublings > 0:
        gain *= ratio
        loss -= gain * min(doublings, 1)
        doublings -= 1
    return loss


def _interpolated(curve: Curve, step: float) -> float:
    for (before, _), (after, _) in itertools.pairwise(curve):
        if before < step < after:
            share = (step - before) / (after - before)
            return (1 - share) * _level(curve, before) + share * _level(curve, after)
    return _level(curve, max(step, curve[0][0]))


def _is_hopeless(curve: Curve, completed: Sequence[Peer], behind: bool) -> bool:
    return bool(completed) and (curve[-1][1] == math.inf or (behind and not _could_win(curve, completed)))


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InvalidArgument(message)


@dataclass(frozen=True)
class Median:
    """Prune a trial whose best loss is above the median of the completed trials' at that step, unless it could win.

    Nothing is pruned before `n_startup_trials` have completed, nor before step `n_warmup_steps`. Trials are looked at
    every `interval_steps` or, by default, twice for each doubling of their step.
    """

    n_startup_trials: int = 5
    n_warmup_steps: float = 0
    interval_steps: float | None = None

    def __post_init__(self) -> None:
        _require(self.n_startup_trials >= 0, f"n_startup_trials cannot be negative: {self.n_startup_trials}")
        interval = self.interval_steps
        _require(interval is None or interval > 0, f"interval_steps must be positive, but it is {interval}")

    def milestone(self, step: float) -> float | None:
        return _milestone(step) if self.interval_steps is None else step // self.interval_steps * self.interval_steps

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        step, completed = curve[-1][0], _completed(peers)
        if len(completed) < self.n_startup_trials or step < self.n_warmup_steps:
            return False
        rivals = _rivals(step, completed)
        return _is_hopeless(curve, completed, bool(rivals) and _level(curve, step) > statistics.median(rivals))


@dataclass(frozen=True)
class ASHA:
    """Asynchronous successive halving: at each rung the best one in `reduction_factor` goes on, and any that could win.

    There are two rungs for each doubling of the step, from `min_step` on, which by default is 2% of a whole trial.
    Nothing is pruned until one trial has completed.
    """

    min_step: float | None = None
    reduction_factor: float = 3

    def __post_init__(self) -> None:
        _require(self.min_step is None or self.min_step > 0, f"min_step must be positive, but it is {self.min_step}")
        _require(self.reduction_factor > 1, f"reduction_factor must be above 1, but it is {self.reduction_factor}")

    def milestone(self, step: float) -> float | None:
        return _milestone(step)

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        step, completed = curve[-1][0], _completed(peers)
        if not completed or step < self._first_rung(max(peer.last_step or 0 for peer in completed), tid):
            return False
        level, rivals = _level(curve, step), _rivals(step, peers)
        places = max(1, int((len(rivals) + 1) / self.reduction_factor))
        return _is_hopeless(curve, completed, sum(rival < level for rival in rivals) >= places)

    def _first_rung(self, length: float, tid: int) -> float:
        return self.min_step or _AUTO_SHARE * length


@dataclass(frozen=True)
class Hyperband(ASHA):
    """ASHA in which some trials, fewer the later the rung, are spared until a later one. That protects slow starters.

    `max_step` is the length of a whole trial, and by default that of the longest that has completed.
    """

    max_step: float | None = None

    def _first_rung(self, length: float, tid: int) -> float:
        length = self.max_step or length
        first = super()._first_rung(length, tid)
        if length <= first:
            return first
        brackets = max(1, math.floor(math.log(length / max(first, 1), self.reduction_factor)))
        # Each bracket gets the same budget. The golden ratio spreads tids evenly over them.
        shares = [self.reduction_factor**-bracket / (brackets - bracket) for bracket in range(brackets)]
        place = (tid * 0.6180339887498949 % 1) * sum(shares)
        bracket = sum(place >= bound for bound in itertools.accumulate(shares[:-1]))
        return float(max(first, 1) * self.reduction_factor**bracket)
