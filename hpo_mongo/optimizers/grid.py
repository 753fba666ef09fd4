"""Every combination of a space's levels, generated as it is needed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import only_unseen

if TYPE_CHECKING:
    from hpo_mongo.space import Space

RESOLUTION = 5
_CHUNK = 32
_MOST_LEVELS = 1_000_000


class Grid:
    """Walks the grid in a fixed order and skips what the history holds, so resumed runs and other drivers agree."""

    def __init__(self, space: Space, resolution: int | Mapping[str, int] = RESOLUTION) -> None:
        self._space = space
        self._rest = _combinations(space, _levels(space, resolution))
        self._ahead = np.empty((0, space.dim))

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        # A point stays ahead until the history shows it, because a proposal may lose its place to another driver's.
        space = self._space
        ahead = only_unseen(history, self._ahead)
        while len(ahead) < n and (chunk := list(islice(self._rest, max(n, _CHUNK)))):
            x = only_unseen(history, space.snap(np.array(chunk)))
            if len(x):
                # Under bounds that depend on other parameters, different rows can be stored as the same trial.
                stored = space.encode([space.decode(row) for row in x])
                ahead = only_unseen(history, np.concatenate([ahead, stored]))
        self._ahead = ahead
        return [Proposal(x) for x in ahead[:n]]


def _levels(space: Space, resolution: int | Mapping[str, int]) -> list[Floats]:
    by_label, default = (resolution, RESOLUTION) if isinstance(resolution, Mapping) else ({}, resolution)
    if not all(isinstance(count, Integral) and int(count) >= 1 for count in (default, *by_label.values())):
        raise InvalidArgument(f"resolution must be a positive integer, or one for each label, not {resolution!r}")
    numeric = [label for label, options in zip(space.labels, space.n_options, strict=True) if not options]
    for label in by_label:
        if label not in numeric:
            raise InvalidArgument(f"resolution names {label!r}, which is not among the numeric parameters {numeric}")
    return [_values(space, column, by_label.get(label), default) for column, label in enumerate(space.labels)]


def _values(space: Space, column: int, chosen: int | None, default: int) -> Floats:
    count = space.n_levels[column]
    if space.n_options[column]:
        return np.flatnonzero(space.option_odds(column)).astype(float)
    if chosen is not None and chosen < count < math.inf:
        return np.linspace(0, 1, chosen) if chosen > 1 else np.array([0.5])
    if _MOST_LEVELS < count < math.inf:
        label = space.labels[column]
        raise InvalidArgument(f"{label!r} has {count:,.0f} values; thin it out with resolution={{{label!r}: 10}}")
    return space.levels(column, chosen or default)


def _combinations(space: Space, levels: list[Floats]) -> Iterator[Floats]:
    """Full rows, counted like an odometer whose inactive wheels stand still."""
    first = np.array([values[0] for values in levels], dtype=float)
    last_parent = max((c for p in space.parameters for path in p.conditions for c, _ in path), default=-1)
    row, digits, turned = first.copy(), np.zeros(space.dim, np.intp), -1
    while True:
        yield row.copy()
        if turned <= last_parent:
            wheels = np.flatnonzero(space.active(row[None])[0])[::-1].tolist()
        turned = next((column for column in wheels if digits[column] + 1 < len(levels[column])), -1)
        if turned < 0:
            return
        digits[turned] += 1
        row[turned] = levels[turned][digits[turned]]
        digits[turned + 1 :], row[turned + 1 :] = 0, first[turned + 1 :]
