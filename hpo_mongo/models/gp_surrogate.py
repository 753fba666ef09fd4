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
from hpo_mongo.models.warping import warp

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_RELEARN_SHARE = 0.1  # of the rows that must be new before the kernel's parameters are learned again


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

    def fit(self, x: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
        y = warp(losses)
        self._fit(x, y, self._features.expected_trend, rng)
        return y

    def regress(self, x: Floats, y: Floats, rng: np.random.Generator) -> None:
        """Fit values of about unit size as they are, expecting their average everywhere."""
        level = np.zeros_like(self._features.expected_trend)
        level[-1] = y.mean()
        self._fit(x, y, level, rng)

    def _fit(self, x: Floats, y: Floats, trend: Floats, rng: np.random.Generator) -> None:
        self._inputs, self._trend = self._features(x), trend
        self._residuals = y - self._inputs.basis @ trend
        keys = set(point_keys(x))
        if len(keys - self._learned_on) >= _RELEARN_SHARE * len(keys):
            self._learn(rng)
            self._learned_on = keys
        self._condition()

    def assume(self, x: Floats, y: Floats) -> None:
        inputs = self._features(x)
        self._inputs = self._inputs.joined(inputs)
        self._residuals = np.concatenate([self._residuals, y - inputs.basis @ self._trend])
        self._condition()

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        inputs = self._features(x)
        each = [posterior.predict(inputs, weights) for posterior, weights in self._posteriors]
        mean, deviation = np.stack(each, axis=1) if self._n_samples else each[0]
        return mean + inputs.basis @ self._trend, deviation

    def _learn(self, rng: np.random.Generator) -> None:
        density = self._features.prior.log_posterior(self._features.covariance, self._inputs, self._residuals)
        if self._n_samples:
            self._states = draws(density, self._states[-1], self._n_samples, 3, rng)
        else:
            self._states = [most_probable(density, self._states[-1], evaluations=8, tolerance=0.2)]

    def _condition(self) -> None:
        features = self._features
        posteriors = [Posterior(features.covariance, features.prior.theta(u), self._inputs) for u in self._states]
        self._posteriors = [(posterior, posterior.weights(self._residuals)) for posterior in posteriors]
