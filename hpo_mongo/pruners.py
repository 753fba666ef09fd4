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
    """Where it ended, if it ran to its end."""


@runtime_checkable
class Pruner(Protocol):
    def milestone(self, step: float) -> float | None:
        """The last milestone that this step has reached."""

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        """Whether to end the trial at the last point of its curve. It must depend on nothing else."""


def _geometric(step: float, first: float, factor: float) -> float | None:
    if step < first:
        return None
    return float(first * factor ** math.floor(math.log(step / first, factor) + 1e-9))


def _rivals(curve: Curve, peers: Sequence[Peer]) -> list[float]:
    """The peers' losses at the curve's last milestone."""
    milestone = curve[-1][0]
    return [loss for peer in peers for step, loss in peer.curve if step == milestone]


def _full_length(peers: Sequence[Peer]) -> float | None:
    return max((peer.last_step for peer in peers if peer.last_step is not None), default=None)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InvalidArgument(message)


@dataclass(frozen=True)
class Median:
    """Prune a trial whose loss is above the median of the completed trials' at the same step.

    Nothing is pruned before `n_startup_trials` have completed, nor before step `n_warmup_steps`. Trials are looked at
    every `interval_steps` or, by default, whenever their step has grown by a quarter.
    """

    n_startup_trials: int = 5
    n_warmup_steps: float = 0
    interval_steps: float | None = None

    def __post_init__(self) -> None:
        _require(self.n_startup_trials >= 0, f"n_startup_trials cannot be negative: {self.n_startup_trials}")
        interval = self.interval_steps
        _require(interval is None or interval > 0, f"interval_steps must be positive, but it is {interval}")

    def milestone(self, step: float) -> float | None:
        if step < self.n_warmup_steps:
            return None
        if self.interval_steps is not None:
            return step // self.interval_steps * self.interval_steps
        return _geometric(step, 1, 1.25) or 0.0

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        completed = [peer for peer in peers if peer.last_step is not None]
        rivals = _rivals(curve, completed)
        return len(completed) >= self.n_startup_trials and bool(rivals) and curve[-1][1] > statistics.median(rivals)


@dataclass(frozen=True)
class ASHA:
    """Asynchronous successive halving: at each rung, only the best one in `reduction_factor` goes on.

    The rungs are at `min_step` times the powers of `reduction_factor`. Without `min_step`, they begin at 2% of a
    whole trial, and nothing is pruned until one trial has completed.
    """

    min_step: float | None = None
    reduction_factor: float = 3

    def __post_init__(self) -> None:
        _require(self.min_step is None or self.min_step > 0, f"min_step must be positive, but it is {self.min_step}")
        _require(self.reduction_factor > 1, f"reduction_factor must be above 1, but it is {self.reduction_factor}")

    def milestone(self, step: float) -> float | None:
        return _geometric(step, self.min_step or 1, self.reduction_factor)

    def should_prune(self, curve: Curve, peers: Sequence[Peer], tid: int) -> bool:
        step, loss = curve[-1]
        if step < self._first_rung(_full_length(peers), tid):
            return False
        rivals = _rivals(curve, peers)
        places = max(1, int((len(rivals) + 1) / self.reduction_factor))
        return sum(rival < loss for rival in rivals) >= places

    def _first_rung(self, length: float | None, tid: int) -> float:
        if self.min_step is not None:
            return self.min_step
        return math.inf if length is None else _AUTO_SHARE * length


@dataclass(frozen=True)
class Hyperband(ASHA):
    """ASHA in which some trials, fewer the later the rung, are spared until a later one. That protects slow starters.

    `max_step` is the length of a whole trial, and by default that of the longest that has completed.
    """

    max_step: float | None = None

    def _first_rung(self, length: float | None, tid: int) -> float:
        length = self.max_step or length
        first = super()._first_rung(length, tid)
        if length is None or length <= first:
            return first
        brackets = max(1, math.floor(math.log(length / max(first, 1), self.reduction_factor)))
        # Each bracket gets the same budget. The golden ratio spreads tids evenly over them.
        shares = [self.reduction_factor**-bracket / (brackets - bracket) for bracket in range(brackets)]
        place = (tid * 0.6180339887498949 % 1) * sum(shares)
        bracket = sum(place >= bound for bound in itertools.accumulate(shares[:-1]))
        return float(max(first, 1) * self.reduction_factor**bracket)
