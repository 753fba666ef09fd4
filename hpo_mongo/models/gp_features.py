"""How a Gaussian process sees a search space: the kernel's coordinates, the trend's basis, and the prior on both."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.models.gp_fitting import Prior
from hpo_mongo.models.gp_posterior import NOISE, SCALES, SIGNAL, Covariance, Inputs
from hpo_mongo.models.kernels import Floats, Kernel

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_WIDEST_CODE = 12
_PESSIMISM = 1.1  # in deviations above the average loss: most of a space is worse than what was tried
_BOWL = 1.0  # people centre a range on what they expect to work, so losses tend to rise toward its ends


def _option_codes(n_options: int) -> Floats:
    """[width, n_options]: a vector for each option, about 1 away from every other."""
    if n_options <= _WIDEST_CODE:
        codes = np.eye(n_options) - 1 / n_options
    else:
        codes = np.random.default_rng(0).standard_normal((_WIDEST_CODE, n_options))
        codes /= np.linalg.norm(codes, axis=0)
    codes *= np.sqrt(0.5)
    return codes


class Features:
    """An inactive or unknown parameter sits at the origin, which is the middle of its range or of its options.

    The trend has a constant, an effect for each option, and a slope and a curvature for each number. Its variances
    shrink as the parameter's length scale grows, so a parameter that does not matter leaves both parts together.
    """

    def __init__(self, space: Space, kernel: Kernel) -> None:
        self._numeric = np.flatnonzero(space.n_options == 0)
        unordered = np.flatnonzero(space.n_options)
        codes = [_option_codes(count) for count in space.n_options[unordered]]
        self._coded = np.repeat(unordered, [len(code) for code in codes])
        rows = [np.append(0.0, row) for code in codes for row in code]  # the first entry is for "inactive"
        self._table = np.concatenate([[], *rows])
        self._offsets = np.cumsum([1, *map(len, rows)])[:-1]
        self._n_active = max(float(np.isfinite(space.sample(np.random.default_rng(0), 64)).sum()) / 64, 1.0)
        self._scale = np.log(0.3 * np.sqrt(self._n_active))
        self._dim = space.dim
        columns = np.concatenate([self._numeric, self._coded])
        self.covariance = Covariance(kernel, SCALES + columns, self._log_weights(columns))
        self.prior = self._prior()
        curvature = np.full(len(self._numeric), _BOWL / np.sqrt(self._n_active))
        self.expected_trend = np.concatenate([np.zeros(len(columns)), curvature, [_PESSIMISM]])
        """The prior mean of the trend's coefficients, for standardised losses."""

    def __call__(self, x: Floats) -> Inputs:
        numbers = x[:, self._numeric] - 0.5
        curves = 4 * numbers**2 - 1 / 3
        inactive = np.isnan(numbers)
        numbers[inactive] = curves[inactive] = 0.0
        options = self._table[self._offsets + np.fmax(x[:, self._coded], -1).astype(np.intp)]
        coordinates = np.concatenate([numbers, options], axis=1)
        return Inputs(coordinates, np.concatenate([coordinates, curves, np.ones((len(x), 1))], axis=1))

    def _log_weights(self, columns: np.typing.NDArray[np.intp]) -> Floats:
        tied = np.concatenate([columns, self._numeric])
        weights = np.zeros((len(tied) + 1, SCALES + self._dim + 3))
        weights[np.arange(len(tied)), SCALES + tied] = -2.0
        weights[: len(columns), -3] = weights[len(columns) : -1, -2] = weights[-1, -1] = 1.0
        return weights

    def _prior(self) -> Prior:
        size = SCALES + self._dim + 3
        centre, factor = np.zeros(size), np.zeros((size, size + 1))
        scales = np.arange(SCALES, SCALES + self._dim)
        centre[SIGNAL], factor[SIGNAL, SIGNAL] = np.log(0.6), 1.0
        centre[NOISE], factor[NOISE, NOISE] = np.log(5e-3), 2.0
        centre[scales], factor[scales, scales], factor[scales, -1] = self._scale, 1.1, 0.4
        centre[-3:] = np.log([0.1, 0.04, 0.1])
        factor[-3, -4] = factor[-2, -3] = 1.0
        return Prior(centre, factor)
