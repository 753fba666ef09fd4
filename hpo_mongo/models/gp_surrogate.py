"""A Gaussian process over a search space, as Bayesian optimization uses it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history.columns import point_keys
from hpo_mongo.models.gp_features import Features
from hpo_mongo.models.gp_fitting import draws, most_probable
from hpo_mongo.models.gp_posterior import Posterior
from hpo_mongo.models.kernels import Floats, kernel_named
from hpo_mongo.models.warping import warps

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_RELEARN_SHARE = 0.1  # of the rows that must be new before the kernel's parameters are learned again
_OFFSETS = np.array([0.03, 0.1, 0.3, 1.0, 3.0, 10.0])  # of the warps, from a steep logarithm to nearly none
_OFFSET_LOG_PRIOR = -0.5 * (np.log(_OFFSETS / 0.7) / 1.2) ** 2


class GpSurrogate:
    """With `n_samples`, the kernel's parameters are slice-sampled, and predictions have a leading axis of draws."""

    capacity = 200

    def __init__(self, space: Space, kernel: str = "matern52", n_samples: int = 0) -> None:
        if not isinstance(n_samples, int | np.integer) or n_samples < 0:
            raise InvalidArgument(f"n_samples must be a whole number, not negative; it is {n_samples!r}")
        self._features = Features(space, kernel_named(kernel))
        self._n_samples = n_samples
        self._states = [np.zeros(self._features.prior.factor.shape[1])]
        self._learned_on: set[int] = set()
        self._warp = int(_OFFSET_LOG_PRIOR.argmax())

    @property
    def theta(self) -> Floats:
        """The kernel's parameters, as last learned."""
        return self._features.prior.theta(self._states[-1])

    def fit(self, x: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
        """The kernel is learned under the last warp, and then chooses the warp that it explains best."""
        warped, log_jacobians = warps(losses, _OFFSETS)
        self._fit(x, warped[self._warp], self._features.expected_trend, rng)
        residuals = warped - self._inputs.basis @ self._trend
        misfits = np.square(residuals @ self._posteriors[0].whitener.T).sum(axis=1)
        self._warp = int(np.argmax(_OFFSET_LOG_PRIOR + log_jacobians - 0.5 * (len(x) - 1) * np.log(misfits)))
        self._aim_at(residuals[self._warp])
        y: Floats = warped[self._warp]
        return y

    def regress(self, x: Floats, y: Floats, rng: np.random.Generator) -> None:
        """Fit values of about unit size as they are, expecting their average everywhere."""
        level = np.zeros_like(self._features.expected_trend)
        level[-1] = y.mean()
        self._fit(x, y, level, rng)

    def _fit(self, x: Floats, y: Floats, trend: Floats, rng: np.random.Generator) -> None:
        self._inputs, self._trend = self._features(x), trend
        residuals = y - self._inputs.basis @ trend
        keys = set(point_keys(x))
        if len(keys - self._learned_on) >= _RELEARN_SHARE * len(keys):
            self._learn(residuals, rng)
            self._learned_on = keys
        self._condition(residuals)
        self._counts_noise = True

    def assume(self, x: Floats, y: Floats) -> None:
        inputs = self._features(x)
        self._inputs = self._inputs.joined(inputs)
        self._condition(np.concatenate([self._residuals, y - inputs.basis @ self._trend]))
        self._counts_noise = False  # or something would be left to gain right beside these points

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The deviation includes the noise, which is often fine detail of the objective that a trial can gain from."""
        inputs, each = self._features(x), []
        for posterior, weights in zip(self._posteriors, self._weights, strict=True):
            mean, deviation = posterior.predict(inputs, weights)
            each.append((mean, np.sqrt(deviation**2 + posterior.noise) if self._counts_noise else deviation))
        mean, deviation = np.stack(each, axis=1) if self._n_samples else each[0]
        return mean + inputs.basis @ self._trend, deviation

    def _learn(self, residuals: Floats, rng: np.random.Generator) -> None:
        density = self._features.prior.log_posterior(self._features.covariance, self._inputs, residuals)
        if self._n_samples:
            self._states = draws(density, self._states[-1], self._n_samples, 3, rng)
        else:
            self._states = [most_probable(density, self._states[-1], evaluations=8, tolerance=0.2)]

    def _condition(self, residuals: Floats) -> None:
        features = self._features
        self._posteriors = [Posterior(features.covariance, features.prior.theta(u), self._inputs) for u in self._states]
        self._aim_at(residuals)

    def _aim_at(self, residuals: Floats) -> None:
        self._residuals = residuals
        self._weights = [posterior.weights(residuals) for posterior in self._posteriors]
