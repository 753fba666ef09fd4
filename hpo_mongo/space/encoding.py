"""Points as rows of floats, the form in which optimizers see them.

A numeric column lies in [0, 1], where its prior is uniform. An unordered column holds an option's index.
NaN marks an inactive column.
"""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo_mongo.documents import Vals
from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.pyll.graph import postorder
from hpo_mongo.space.parameter import Parameter
from hpo_mongo.space.scale import Scale

Floats = NDArray[np.float64]

_MAX_TABLED_LEVELS = 2048
_MIN_TABLED_CELL = 1e-7


class _Table:
    """Step functions for many columns. They are laid end to end on one axis, so one search serves all."""

    def __init__(self, steps: Mapping[int, tuple[Floats, Floats]]) -> None:
        """`steps` has, for each column, where its cells after the first begin, and the result for every cell."""
        self.columns = np.array(list(steps), dtype=np.intp)
        spans = [edges[-1] + 4 if len(edges) else 4 for edges, _ in steps.values()]
        self._offsets = np.cumsum([0, *np.ceil(spans)])[:-1]
        starts = [np.append(-1, edges) + at for (edges, _), at in zip(steps.values(), self._offsets, strict=True)]
        self._edges = np.concatenate([[], *starts, [np.inf]])[1:]
        self._results = np.concatenate([*(results for _, results in steps.values()), [np.nan]])  # NaN sorts last.

    def apply(self, x: Floats) -> None:
        if len(self.columns):
            cells = self._edges.searchsorted(x.take(self.columns, axis=-1) + self._offsets, side="right")
            x[..., self.columns] = self._results.take(cells)


class Encoding:
    """The array side of a `Space`. Methods that take `x` work on one row or on many."""

    def __init__(self, parameters: tuple[Parameter, ...]) -> None:
        self.parameters = parameters
        self.labels = tuple(parameter.label for parameter in parameters)
        self.dim = len(parameters)
        self.n_options = np.array([p.scale.n_levels if p.unordered else 0 for p in parameters], dtype=np.int64)
        self.is_conditional = any(parameter.conditions for parameter in parameters)
        self._upper = np.where(self.n_options > 0, self.n_options - 1.0, 1.0)
        self._decoders = [_decoder(parameter) for parameter in parameters]
        self._encoders = [(parameter.label, _encoder(parameter)) for parameter in parameters]
        columns = {label: column for column, label in enumerate(self.labels)}
        order = postorder(range(self.dim), lambda i: [columns[p] for p in parameters[i].parents if p in columns])
        self._dependent = [(column, parameters[column]) for column in order if parameters[column].parents]
        self._stepped_dependent = [column for column, parameter in self._dependent if parameter.is_stepped]

    def option_odds(self, column: int) -> Floats:
        """The prior of an unordered column."""
        parameter = self.parameters[column]
        if parameter.args and "p" in parameter.args:
            weights = np.array(parameter.args["p"])
        elif parameter.distribution == "randint":
            weights = np.ones(self.n_options[column])
        else:
            weights = np.diff(parameter.scale.edges(np.arange(parameter.scale.first, parameter.scale.last + 2.0)))
        odds: Floats = weights / weights.sum()
        return odds

    def from_unit(self, u: Floats) -> Floats:
        """Full rows that follow the priors, from uniform ones."""
        x = np.array(u, dtype=float)
        self._priors.apply(x)
        return x

    def snap(self, x: Floats) -> Floats:
        """The nearest valid points."""
        x = np.minimum(np.maximum(x, 0.0), self._upper)
        table, wide = self._snapping
        table.apply(x)
        for columns, scale in wide:
            x[..., columns] = scale.positions(scale.levels_at(x[..., columns]))
        if self.is_conditional:
            x[~self.active(x)] = np.nan
        if self._stepped_dependent:
            rows = np.atleast_2d(x)
            rows[:, self._stepped_dependent] = self.encode(map(self.decode, rows))[:, self._stepped_dependent]
        return x

    def active(self, x: Floats) -> NDArray[np.bool_]:
        """Which columns count, given the options that the rows take."""
        if not self.is_conditional:
            return np.ones(np.shape(x), dtype=bool)
        parents, options, term_starts, alternative_starts, source = self._conditions
        holds = np.asarray(x).take(parents, axis=-1) == options
        holds[..., 0] = True
        if len(term_starts) < len(parents):
            holds = np.logical_and.reduceat(holds, term_starts, axis=-1)
        if len(alternative_starts) < len(term_starts):
            holds = np.logical_or.reduceat(holds, alternative_starts, axis=-1)
        active: NDArray[np.bool_] = holds.take(source, axis=-1)
        return active

    def sample(self, rng: np.random.Generator, n: int) -> Floats:
        return self.snap(self.from_unit(rng.random((n, self.dim))))

    def decode(self, row: Floats) -> Vals:
        """The raw values of one valid row."""
        xs = row.tolist()
        vals = {label: decode(x) for label, decode, x in zip(self.labels, self._decoders, xs, strict=True) if x == x}
        for column, parameter in self._dependent:
            if parameter.label in vals:
                vals[parameter.label] = parameter.scale_at(vals).value_at(xs[column])
        return vals

    def encode(self, points: Iterable[Mapping[str, Any]]) -> Floats:
        """A row for each set of raw values. Missing labels are NaN, and numbers out of range are clipped."""
        rows, nan = [], math.nan
        for vals in points:
            row = [encode(v) if (v := vals.get(label, nan)) == v else nan for label, encode in self._encoders]
            for column, parameter in self._dependent:
                value, row[column] = row[column], nan
                if value == value:
                    with contextlib.suppress(InvalidTrial):  # A parent is missing.
                        row[column] = parameter.scale_at(vals).position_of(value)
            rows.append(row)
        return np.array(rows, dtype=float) if rows else np.empty((0, self.dim))

    def _possible(self, column: int) -> Floats:
        return np.flatnonzero(self.option_odds(column)).astype(float)

    @cached_property
    def _priors(self) -> _Table:
        steps = {}
        for column in np.flatnonzero(self.n_options).tolist():
            odds = self.option_odds(column)
            steps[column] = np.cumsum(odds[odds > 0])[:-1], self._possible(column)
        return _Table(steps)

    @cached_property
    def _snapping(self) -> tuple[_Table, list[tuple[int | list[int], Scale]]]:
        """A table for the columns with few levels. The others go by formula, in groups that share one."""
        steps: dict[int, tuple[Floats, Floats]] = {}
        groups = defaultdict(list)
        for column, parameter in enumerate(self.parameters):
            if parameter.unordered:
                options = self._possible(column)
                steps[column] = (options[:-1] + options[1:]) / 2, options
            elif not parameter.parents and (scale := parameter.scale).step:
                if scale.n_levels <= _MAX_TABLED_LEVELS:
                    levels = scale.first + np.arange(scale.n_levels)
                    edges = scale.edges(levels)
                    if np.diff(edges, append=1.0).min() > _MIN_TABLED_CELL:
                        steps[column] = edges[1:], scale.positions(levels)
                        continue
                groups[scale.log, scale.normal].append(column)
        wide: list[tuple[int | list[int], Scale]] = []
        for columns in groups.values():
            scales = [self.parameters[column].scale for column in columns]
            wide.append((columns, Scale.stack(scales)) if len(columns) > 1 else (columns[0], scales[0]))
        return _Table(steps), wide

    @cached_property
    def _conditions(self) -> tuple[NDArray[Any], ...]:
        """The terms of all distinct conditions in one run, with where each alternative and condition starts.

        The first term is a stand-in that always holds, for the columns with no condition.
        """
        terms, term_starts, alternative_starts = [(0, 0)], [0], [0]
        index: dict[Sequence[Any], int] = {(): 0}
        for parameter in self.parameters:
            if parameter.conditions not in index:
                index[parameter.conditions] = len(index)
                alternative_starts.append(len(term_starts))
                for alternative in parameter.conditions:
                    term_starts.append(len(terms))
                    terms.extend(alternative)
        parents, options = np.array(terms).T.copy()
        source = np.array([index[parameter.conditions] for parameter in self.parameters])
        return parents, options.astype(float), np.array(term_starts), np.array(alternative_starts), source


def _decoder(parameter: Parameter) -> Callable[[float], Any]:
    if parameter.parents:
        return float  # Decoded once its parents are.
    scale = parameter.scale
    if parameter.is_choice:
        return int
    return (lambda x: scale.value_of(scale.first + int(x))) if parameter.unordered else scale.value_at


def _encoder(parameter: Parameter) -> Callable[[Any], Any]:
    if parameter.parents:
        return lambda value: value  # Encoded once all the others are.
    if parameter.is_choice:
        last = parameter.scale.last
        return lambda index: index if 0 <= index <= last and not index % 1 else math.nan
    return parameter.option_index if parameter.unordered else parameter.scale.position_of
