"""Gaussian-process regression on plain arrays."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.models.gp_fitting import Prior, draws, most_probable
from hpo_mongo.models.gp_posterior import NOISE, SCALES, SIGNAL, Covariance, Inputs, Posterior
from hpo_mongo.models.kernels import Floats, kernel_named


class GaussianProcess:
    """Regression with a length scale per input and a constant mean.

    `length_scale` (a number, or one per input), `amplitude` (the function's prior deviation), `noise` (the
    deviation of an observation) and `mean` are in the data's own units. Those left as None are learned by `fit`,
    under weak priors scaled to the data; what it used is in `length_scale_`, `amplitude_`, `noise_` and `mean_`.
    With `n_samples`, the learned ones are integrated out, over that many slice-sampling draws.
    """

    def __init__(
        self,
        kernel: str = "matern52",
        *,
        length_scale: ArrayLike | None = None,
        amplitude: float | None = None,
        noise: float | None = None,
        mean: float | None = None,
        n_samples: int = 0,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        for name, value in (("length_scale", length_scale), ("amplitude", amplitude)):
            if value is not None and not (np.isfinite(value) & (np.asarray(value, float) > 0)).all():
                raise InvalidArgument(f"{name} must be positive and finite, not {value!r}")
        for name, value in (("noise", noise), ("n_samples", n_samples)):
            if value is not None and not 0 <= value < np.inf:
                raise InvalidArgument(f"{name} must be finite and not negative, not {value!r}")
        self._kernel = kernel_named(kernel)
        self.length_scale, self.amplitude, self.noise, self.mean = length_scale, amplitude, noise, mean
        self.n_samples, self._rng = n_samples, np.random.default_rng(seed)
        self._posteriors: list[tuple[Posterior, Floats]] = []

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn from y[n] observed at x[n, d], or at x[n] for one input."""
        points, values = _points(x), np.asarray(y, float)
        if values.shape != (len(points),) or not len(points) or not np.isfinite(values).all():
            raise InvalidArgument(f"y must hold one finite number for each of the {len(points)} points, at least one")
        self.mean_ = float(values.mean() if self.mean is None else self.mean)
        self._origin = points.mean(axis=0)  # distances between points far from zero would lose their digits
        dim, inputs, residuals = points.shape[1], self._inputs(points), values - self.mean_
        covariance = Covariance(self._kernel, SCALES + np.arange(dim), np.zeros((0, SCALES + dim)))
        prior = self._prior(points, residuals)
        density = prior.log_posterior(covariance, inputs, residuals)
        found = most_probable(density, np.zeros(SCALES + dim), evaluations=200, tolerance=1e-3)
        states = draws(density, found, self.n_samples, SCALES + dim, self._rng) or [found]
        posteriors = [Posterior(covariance, prior.theta(u), inputs) for u in states]
        self._posteriors = [(posterior, posterior.weights(residuals)) for posterior in posteriors]
        theta = prior.theta(found)
        self.amplitude_, self.noise_ = float(np.exp(theta[SIGNAL] / 2)), float(np.exp(theta[NOISE] / 2))
        self.length_scale_ = np.exp(theta[SCALES:])
        return self

    def predict(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """The mean and deviation of the function, without the noise. Before `fit`, those of the prior."""
        points = _points(x)
        if not self._posteriors:
            return np.full(len(points), float(self.mean or 0)), np.full(len(points), float(self.amplitude or 1))
        if points.shape[1] != len(self._origin):
            raise InvalidArgument(f"x has {points.shape[1]} inputs, but the model was fitted on {len(self._origin)}")
        inputs = self._inputs(points)
        means, deviations = np.stack([model.predict(inputs, weights) for model, weights in self._posteriors], axis=1)
        return self.mean_ + means.mean(axis=0), np.sqrt((deviations**2).mean(axis=0) + means.var(axis=0))

    def _inputs(self, points: Floats) -> Inputs:
        return Inputs(points - self._origin, np.zeros((len(points), 0)))

    def _prior(self, points: Floats, residuals: Floats) -> Prior:
        dim, extent = points.shape[1], np.ptp(points, axis=0)
        if self.length_scale is not None and np.shape(self.length_scale) not in ((), (dim,)):
            raise InvalidArgument(f"length_scale must be one number or {dim}, not {self.length_scale!r}")
        size = float(np.sqrt(np.mean(residuals**2))) or 1.0
        amplitude = self.amplitude or size
        noise = 0.1 * size if self.noise is None else max(self.noise, 1e-8 * amplitude)
        usual = 0.3 * np.sqrt(dim) * np.where(extent > 0, extent, 1.0)
        scales = usual if self.length_scale is None else np.broadcast_to(np.asarray(self.length_scale, float), dim)
        widths = [
            2.0 * (self.amplitude is None),
            3.0 * (self.noise is None),
            *[1.5 * (self.length_scale is None)] * dim,
        ]
        return Prior(np.log([amplitude**2, noise**2, *scales]), np.diag(widths))


def _points(x: ArrayLike) -> Floats:
    points = np.asarray(x, float)
    if points.ndim not in (1, 2) or not np.isfinite(points).all():
        raise InvalidArgument(f"x must be finite, of shape [n] or [n, d]; its shape is {points.shape}")
    return points[:, None] if points.ndim == 1 else points
