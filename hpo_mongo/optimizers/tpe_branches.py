"""Shares the trials of a conditional space among its branches.

A branch's first results say little about its best, and one model of all trials settles on whichever starts well.
So each option of a choice is owed a share of the trials, and is then searched by a model of its own trials.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpo_mongo.history.outcomes import Floats, Mask, Outcome
from hpo_mongo.optimizers.tpe_evidence import Shortlist

if TYPE_CHECKING:
    from hpo_mongo.space import Space

Branch = tuple[int, int]  # column, option

_RANK_POWER = 1.6  # a branch's share falls with the rank of its best trial,
_WIDTH_POWER = 1.5  # and grows with its number of parameters
_LEADER_ODDS = 0.25  # the leading branch gets this much on top
_COVERED_FIRST = 16  # untried options go before the leader only for this many trials


class Challenger(NamedTuple):
    """A branch that is not the best trial's, and is owed the next trial."""

    path: list[Branch]
    """The choices that lead to it, itself last."""
    shortlist: Shortlist
    inside: Mask
    """The columns that depend on its choice."""


class Branches:
    def __init__(self, space: Space, size: int) -> None:
        self._size = size
        self._widths: Counter[Branch] = Counter()
        self._inside: dict[int, Mask] = defaultdict(lambda: np.zeros(space.dim, dtype=bool))
        for column, parameter in enumerate(space.parameters):
            self._widths.update({alternative[-1] for alternative in parameter.conditions})
            for parent in {parent for alternative in parameter.conditions for parent, _ in alternative}:
                self._inside[parent][column] = True
        choices = [column for column in sorted(self._inside) if space.n_options[column]]
        self._odds = {column: space.option_odds(column) for column in choices}
        self._choices_in: dict[Branch | None, list[int]] = defaultdict(list)
        for column in choices:
            for branch in {alternative[-1] for alternative in space.parameters[column].conditions} or [None]:
                self._choices_in[branch].append(column)
        self._shortlists: dict[int, dict[int, Shortlist]] = {column: {} for column in choices}

    def add(self, row: int, outcome: Outcome, x: Floats) -> None:
        for column, shortlists in self._shortlists.items():
            if (value := x[column]) >= 0:
                if int(value) not in shortlists:
                    shortlists[int(value)] = Shortlist(self._size)
                shortlists[int(value)].add(row, outcome)

    def challenger(self, pending: Floats, rng: np.random.Generator) -> Challenger | None:
        """Walk down the leading branches until another is owed a trial; None if none is."""
        path: list[Branch] = []
        while choices := self._choices_in.get(path[-1] if path else None):
            column = choices[int(rng.random() * len(choices))]
            shortlists = self._shortlists[column]
            ranked = sorted(
                (option for option in shortlists if shortlists[option].n_results), key=lambda o: shortlists[o].leader
            )
            if not ranked:
                break
            option = self._most_owed(column, ranked, pending[:, column].tolist(), rng)
            path.append((column, option))
            if option != ranked[0]:
                return Challenger(path, shortlists.get(option) or Shortlist(0), self._inside[column])
        return None

    def _most_owed(self, column: int, ranked: list[int], pending: list[float], rng: np.random.Generator) -> int:
        odds, shortlists = self._odds[column], self._shortlists[column]
        tried = {option: shortlist.n_ended for option, shortlist in shortlists.items()}
        for value in pending:
            if value >= 0:
                tried[int(value)] = tried.get(int(value), 0) + 1
        total = sum(tried.values())
        complete = len(tried) == len(odds)
        if (complete or total >= _COVERED_FIRST) and rng.random() < _LEADER_ODDS:
            return ranked[0]
        if not complete:
            # An unlikely option gets its first trial about when its prior would have given it one.
            due = np.flatnonzero(odds * max(total, len(odds)) > 0.5)
            if len(untried := np.setdiff1d(due, list(tried), assume_unique=True)):
                return int(rng.choice(untried))
        ranks = {option: rank for rank, option in enumerate(ranked, 1)}

        def share(option: int) -> float:
            width, rank = self._widths[column, option] + 1, ranks.get(option, 2 * len(tried))
            return float(odds[option] * width**_WIDTH_POWER / rank**_RANK_POWER)

        return max(tried, key=lambda option: share(option) / tried[option])
