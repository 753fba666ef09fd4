"""The map between a parameter's values and the unit interval, on which its prior is uniform."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

REACH = 6.0
"""A normal distribution is searched to this many standard deviations, so that 0 and 1 map to finite values."""

TOLERANCE = 1e-9
MAX_EXPONENT = 709.0

_STANDARD = NormalDist()
_TAIL = _STANDARD.cdf(-REACH)
_TINY = 5e-324
_MAX_REMEMBERED = 4096


@dataclasses.dataclass
class Scale:
    """A draw is `origin + width * z`, with z uniform on [0, 1] or standard normal, and exponentiated if `log`.

    With a step, it is rounded to the nearest level `anchor + k * step`, for k from `first` to `last`. Each level
    owns a cell of the unit interval, and its position is the middle of that cell.
    """

    origin: Any
    width: Any
    low: Any
    high: Any
    log: bool = False
    normal: bool = False
    step: Any = 0
    anchor: Any = 0
    first: Any = 0
    last: Any = 0
    digits: int | None = None  # Levels are rounded to these decimals, so that 3 * 0.1 is 0.3.
    _positions: dict[int, float] = dataclasses.field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def stack(cls, scales: Sequence[Scale]) -> Scale:
        """Scales that agree in `log` and `normal` as one, whose array methods take a column for each."""
        names = ("origin", "width", "step", "anchor", "first", "last")
        fields: Any = {name: np.array([getattr(scale, name) for scale in scales], dtype=float) for name in names}
        return dataclasses.replace(scales[0], **fields)

    @property
    def n_levels(self) -> float:
        return float(self.last - self.first + 1) if self.step and not self.normal else math.inf

    # On arrays.

    def unit(self, values: Any) -> Any:
        z = ((np.log(np.maximum(values, _TINY)) if self.log else values) - self.origin) / self.width
        if self.normal:
            from scipy.special import ndtr

            return ndtr(z)
        return np.minimum(np.maximum(z, 0.0), 1.0)

    def levels_at(self, u: Any) -> Any:
        if self.normal:
            from scipy.special import ndtri

            u = np.clip(ndtri(u), -REACH, REACH)
        draws = self.origin + self.width * u
        nearest = np.rint(((np.exp(draws) if self.log else draws) - self.anchor) / self.step)
        return np.minimum(np.maximum(nearest, self.first * 1.0), self.last * 1.0)

    def edges(self, levels: Any) -> Any:
        """Where the cells of levels begin."""
        return self.unit(self.anchor + (levels - 0.5) * self.step)

    def positions(self, levels: Any) -> Any:
        return (self.edges(levels) + self.edges(levels + 1.0)) / 2

    # On single numbers, where numpy would take ten times as long.

    def value_at(self, u: float) -> Any:
        if self.normal:
            u = _STANDARD.inv_cdf(min(max(u, _TAIL), 1 - _TAIL))
        draw = self.origin + self.width * u
        if self.log:
            draw = math.exp(min(draw, MAX_EXPONENT))
        if self.step:
            return self.value_of(self.level_of(draw))
        return self.low if draw < self.low else self.high if draw > self.high else draw

    def level_of(self, value: float) -> int:
        """The level nearest to a value."""
        level = (value - self.anchor) / self.step
        nearest: int = self.first if level <= self.first else self.last if level >= self.last else round(level)
        return nearest

    def value_of(self, level: int) -> Any:
        value = self.anchor + level * self.step
        return value if self.digits is None else min(round(value, self.digits) + 0.0, self.high)

    def position_of(self, value: float) -> float:
        if self.step:
            level = self.level_of(value)
            position = self._positions.get(level)
            if position is None:
                # By the array formula, so that `snap` and `encode` agree to the last bit.
                position = float(self.positions(float(level)))
                if len(self._positions) < _MAX_REMEMBERED:
                    self._positions[level] = position
            return position
        if self.log:
            value = math.log(value) if value > 0 else -math.inf
        z: float = (value - self.origin) / self.width
        if self.normal:
            return _STANDARD.cdf(z)
        return 0.0 if z < 0.0 else 1.0 if z > 1.0 else z

    def find(self, value: float) -> Any:
        """This scale's own form of a value, or None if it cannot be drawn."""
        if self.step:
            nearest = self.value_of(self.level_of(value))
            return nearest if abs(nearest - value) <= self.step * 1e-6 else None
        if self.normal:
            return float(value) if value > 0 or not self.log else None
        nearest = min(max(value, self.low), self.high)
        return float(nearest) if math.isclose(nearest, value, rel_tol=TOLERANCE) else None
