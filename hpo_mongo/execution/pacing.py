"""How many trials to keep queued, and how often to look.

A point that waits in the queue was chosen without the results that arrive meanwhile, and a worker that
finds the queue empty is idle. So the queue holds a trial for each idle slot, and a spare for each that
is likely to finish before the driver can react.
"""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Iterable

from hpo_mongo.documents import TrialDoc

_POLL_SECONDS = (0.002, 0.2)
_UNKNOWN_POLL_SECONDS = 0.02
_TURNAROUND_SECONDS = 0.002
_MAX_SPARES_PER_SLOT = 8


class Pacer:
    def __init__(self) -> None:
        self._durations: deque[float] = deque(maxlen=32)
        self._typical: float | None = None
        self._work_seconds = 0.0

    def note_ended(self, docs: Iterable[TrialDoc]) -> None:
        self._durations.extend(doc["duration"] for doc in docs if doc.get("duration") is not None)
        if self._durations:
            self._typical = statistics.median(self._durations) + _TURNAROUND_SECONDS

    def note_work(self, seconds: float) -> None:
        """Note what the driver took for a turn in which it proposed."""
        self._work_seconds += 0.2 * (seconds - self._work_seconds)

    @property
    def poll_seconds(self) -> float:
        if self._typical is None:
            return _UNKNOWN_POLL_SECONDS
        return min(max(self._typical / 50, _POLL_SECONDS[0]), _POLL_SECONDS[1])

    def spares(self, slots: int) -> int:
        if self._typical is None:
            return 0
        expected = slots / self._typical * (self._work_seconds + self.poll_seconds)
        return min(round(expected + 1.5 * math.sqrt(expected)), _MAX_SPARES_PER_SLOT * slots)
