"""A search space, compiled once."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hpo_mongo.documents import Vals
from hpo_mongo.pyll import Apply, as_apply
from hpo_mongo.pyll.evaluate import GarbageCollected, Program
from hpo_mongo.space.compile import Compiled
from hpo_mongo.space.counting import count_points
from hpo_mongo.space.describe import describe
from hpo_mongo.space.description import Description
from hpo_mongo.space.encoding import Encoding, Floats
from hpo_mongo.space.inversion import vals_from
from hpo_mongo.space.parameter import Binder, check_vals
from hpo_mongo.space.scale import Scale

_N_PROBES = 32
_MAX_LISTED = 1_000_000


class Space(Encoding):
    """The parameters of a graph, and the ways between rows, raw values and the objective's argument."""

    def __init__(self, expr: Any) -> None:
        self.expr = as_apply(expr)
        self._compiled = Compiled(self.expr)
        super().__init__(self._compiled.parameters)
        self._binder = Binder((parameter, parameter.labelled) for parameter in self.parameters)
        self._program = Program(self.expr, {parameter.labelled for parameter in self.parameters})
        self._probed = self._probe() if self._dependent else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.expr,)

    def __repr__(self) -> str:
        return f"Space({', '.join(self.labels[:8])}{', ...' if self.dim > 8 else ''})"

    def point(self, vals: Mapping[str, Any]) -> Any:
        """The objective's argument. Values may be numpy scalars or one-item lists; other labels are ignored."""
        return self._program.run(self._binder.bind(vals))

    def memo(self, vals: Mapping[str, Any]) -> dict[Apply, Any]:
        """The `memo` with which `rec_eval(space.expr, memo=memo)` gives the point."""
        return {parameter.labelled: GarbageCollected for parameter in self.parameters} | self._binder.bind(vals)

    def check(self, vals: Mapping[str, Any]) -> Vals:
        """The active raw values of a start point. Raises InvalidTrial, naming the label."""
        return check_vals(self.parameters, vals)

    def vals_from(self, params: Any) -> Vals:
        """Raw values from the objective's argument, or else from {label: option or number}."""
        return vals_from(self._compiled, self.description, params)

    @cached_property
    def description(self) -> Description:
        return describe(self._compiled)

    @cached_property
    def fingerprint(self) -> str:
        return self.description.fingerprint

    @cached_property
    def size(self) -> float:
        """The number of distinct points."""
        return count_points(self.parameters)

    @cached_property
    def n_levels(self) -> Floats:
        """The number of values of each column. Where bounds depend on other parameters, an estimate of the most."""
        pairs = zip(self._scales, self.parameters, strict=True)
        return np.array([scale.n_levels - len(p.impossible) if scale else math.inf for scale, p in pairs])

    @cached_property
    def steps(self) -> Floats:
        """The width of the median level of each stepped numeric column, and 0 for the others."""
        steps = np.zeros(self.dim)
        for column, scale in enumerate(self._scales):
            if scale and scale.step and not self.n_options[column]:
                level = scale.levels_at(0.5)
                steps[column] = scale.edges(level + 1) - scale.edges(level)
        return steps

    def levels(self, column: int, resolution: int) -> Floats:
        """Every level of a discrete column, or up to `resolution` spread ones if it has over a million."""
        scale, count = self._scales[column], self.n_levels[column]
        if self.n_options[column]:
            return self._possible(column)
        middles: Floats = (np.arange(resolution) + 0.5) / resolution
        if not scale or not scale.step:
            return middles if resolution < 2 or (scale and scale.normal) else np.linspace(0, 1, resolution)
        levels = np.unique(scale.levels_at(middles)) if count > _MAX_LISTED else scale.first + np.arange(count)
        positions: Floats = scale.positions(levels)
        return positions

    @cached_property
    def _scales(self) -> list[Scale | None]:
        return [self._probed.get(column) if p.parents else p.scale for column, p in enumerate(self.parameters)]

    def _probe(self) -> dict[int, Scale]:
        """Try dependent bounds on some points, so that bad ones fail now. Gives each column's finest scale."""
        u = np.random.default_rng(0).random((_N_PROBES, self.dim))
        # All low and all high, under each mix of options that was drawn.
        u[: _N_PROBES // 4, self.n_options == 0] = 1e-4
        u[-_N_PROBES // 4 :, self.n_options == 0] = 1 - 1e-4
        finest: dict[int, Scale] = {}
        for row in self.snap(self.from_unit(u)):
            vals = self.decode(row)
            for column, parameter in self._dependent:
                if parameter.label in vals:
                    scale = parameter.scale_at(vals, strict=True)
                    if column not in finest or scale.n_levels > finest[column].n_levels:
                        finest[column] = scale
        return finest
