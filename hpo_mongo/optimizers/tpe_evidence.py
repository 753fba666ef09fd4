"""The few trials that one TPE proposal is based on. Their number is bounded, so a proposal's cost is flat."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hpo_mongo.history import History, pareto, ranking
from hpo_mongo.history.outcomes import FAILED, IGNORED, OK, Floats, Outcome

RECENT = 56
"""How many of the latest trials stand for all that are not among the best."""

_FRONT = 64


class Evidence(NamedTuple):
    ranked: Sequence[int]
    """Rows, best first."""
    others: Sequence[int]
    """Rows that failed, or are worse than all of `ranked`."""
    n_results: int
    """The number of trials that these rows stand for, without the failed."""
    n_better: int
    """How many of `ranked` beat its last row. It is 0 on a plateau."""
    recency: Mapping[int, float] | None = None
    """A weight for each row, if old ones are forgotten."""


def _count_better(keys: Sequence[Any]) -> int:
    return bisect_left(keys, keys[-1]) if keys else 0


class Shortlist:
    """The best of a stream of trials under one objective, and the latest to miss that list or drop out of it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._keys: list[Any] = []
        self._best: list[int] = []
        self._others: deque[int] = deque(maxlen=RECENT)
        self.n_ended = self.n_results = 0

    def add(self, row: int, outcome: Outcome) -> None:
        self.n_ended += 1
        if outcome.kind == FAILED:
            self._others.append(row)
            return
        self.n_results += 1
        key = ranking.sort_key(outcome)
        place = bisect_right(self._keys, key)
        self._keys.insert(place, key)
        self._best.insert(place, row)
        if len(self._best) > self._size:
            self._keys.pop()
            self._others.append(self._best.pop())

    @property
    def leader(self) -> tuple[Any, int]:
        """The sort key and the row of the best trial."""
        return self._keys[0], self._best[0]

    def evidence(self) -> Evidence:
        """Valid until the next `add`."""
        return Evidence(self._best, self._others, self.n_results, _count_better(self._keys))


def latest_rows(history: History, count: int) -> list[int]:
    """The last trials to end, oldest first, without the cancelled."""
    rows = (row for row in reversed(history.settled) if history.records[row].kind != IGNORED)
    return list(islice(rows, count))[::-1]


def windowed(history: History, size: int, kept: int) -> Evidence:
    """For a drifting objective: the last `kept` trials weigh 1, and the weight falls to 0 over as many again."""
    rows = latest_rows(history, math.ceil(2 * kept))
    shortlist = Shortlist(size)
    for row in rows:
        shortlist.add(row, history.records[row])
    recency = {row: min(2 - age / kept, 1.0) for age, row in enumerate(reversed(rows))}
    return shortlist.evidence()._replace(recency=recency)


def replicated(history: History, size: int) -> Evidence:
    """With replicates a mean can change at any time, so this ranks the whole history."""
    rows = ranking.order(history).tolist()
    good_configs = set(history.config_id[rows[:size]].tolist()) - {-1}
    ranked = set(rows[:size])
    latest = latest_rows(history, RECENT)
    others = [row for row in latest if row not in ranked and history.config_id[row] not in good_configs]
    return Evidence(rows[:size], others, len(rows), _count_better(sorted(history.loss[rows[:size]])))


class Front:
    """The trials on and near the Pareto front, ranked anew for each proposal by a random trade-off."""

    def __init__(self) -> None:
        self._rows: list[int] = []

    def add(self, row: int, history: History) -> None:
        outcome = history.records[row]
        if outcome.kind == OK and not outcome.violation:
            self._rows.append(row)
            if len(self._rows) >= 2 * _FRONT:
                self._rows = [self._rows[i] for i in pareto.order(self._losses(history, self._rows), _FRONT)]

    @staticmethod
    def _losses(history: History, rows: list[int]) -> Floats:
        return np.fmin(history.losses.take(rows, axis=0), math.inf)  # a missing objective is infinitely bad

    def evidence(self, history: History, overall: Evidence, rng: np.random.Generator) -> Evidence:
        """`overall` ranks by one loss. It supplies the pruned and infeasible trials, which follow the feasible."""
        if not self._rows:
            return overall
        scores = _trade_off(self._losses(history, self._rows), rng)
        by_score = scores.argsort(kind="stable")[:_FRONT]
        ranked = [self._rows[i] for i in by_score.tolist()]
        records, members = history.records, set(ranked)
        behind = [row for row in overall.ranked if records[row].kind != OK or records[row].violation]
        others = [row for row in overall.others if row not in members]
        n_better = len(ranked) if behind else _count_better(scores[by_score].tolist())
        # Only a part of the results bears on any one trade-off, so the kernels narrow more slowly.
        return Evidence(ranked + behind, others, (overall.n_results + 1) // 2, n_better)


def _trade_off(losses: Floats, rng: np.random.Generator) -> Floats:
    """How far short of a point behind the front each row falls, along a random direction.

    The front sets the units, so a long tail of bad losses does not hide the differences among the good ones.
    """
    scaled = pareto.normalised(losses)
    reference = 1.3 * scaled[pareto.non_dominated(losses)].max(axis=0) + 0.05 * np.median(scaled, axis=0) + 1e-9
    scaled /= reference
    direction = rng.dirichlet(np.ones(losses.shape[1])) + 1e-9
    scores: Floats = ((scaled - 1) / direction).max(axis=1) + 0.25 * scaled.sum(axis=1)
    return scores
