"""Gaussian mixtures fitted by expectation-maximisation, as TPE's densities in place of Parzen kernels."""

from __future__ import annotations

import math

import numpy as np

from hpo_mongo.models.parzen import Axes, Floats, Parzen, Singles

_ITERATIONS = 5
_POINTS_PER_COMPONENT = 6
_MOST_COMPONENTS = 5


class GaussianMixture:
    """Components with diagonal covariance. A NaN coordinate is left out of every sum."""

    def __init__(self, points: Floats, weights: Floats, k: int, least_variance: Floats) -> None:
        known = points == points
        filled = np.where(known, points, 0.0)
        shares = _seed_shares(filled, k)
        for _ in range(_ITERATIONS if k > 1 else 1):
            mass = (shares * weights[:, None]).T
            support = mass @ known + 1e-12
            self.means: Floats = (mass @ filled + 0.5e-12) / support
            moments = (mass @ filled**2 + 1e-12 / 3) / support  # with no support, those of the prior
            self.variances: Floats = np.maximum(moments - self.means**2, 0.0) + least_variance
            self.odds: Floats = mass.sum(axis=1) / weights.sum() + 1e-12
            logs = self._log_components(points)
            shares = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        self.shares = shares
        """[points, components]: how far each point belongs to each component."""

    def _log_components(self, x: Floats) -> Floats:
        terms = (x[:, None] - self.means) ** 2 / self.variances + np.log(2 * math.pi * self.variances)
        logs: Floats = np.log(self.odds) - 0.5 * np.nansum(terms, axis=2)
        return logs

    def log_density(self, x: Floats) -> Floats:
        logs: Floats = np.logaddexp.reduce(self._log_components(x), axis=1)
        return logs


def _seed_shares(points: Floats, k: int) -> Floats:
    """Give each point to the nearest of `k` seeds: the first point, and then always the one furthest from the seeds."""
    distances = [((points - points[0]) ** 2).sum(axis=1)]
    while len(distances) < k:
        distances.append(((points - points[np.min(distances, axis=0).argmax()]) ** 2).sum(axis=1))
    shares: Floats = np.eye(k)[np.argmin(distances, axis=0)]
    return shares


class Mixture(Parzen):
    """One mixture over the numeric columns of the good points, and one over all. Choices are modelled alone."""

    def __init__(self, axes: Axes, good: Floats, weights: Floats, n_results: int, prior_weight: float) -> None:
        super().__init__(axes, good, weights, n_results, prior_weight)
        self._columns = np.flatnonzero(axes.numeric)
        self._good = self._fit(good, weights)

    def _fit(self, points: Floats, weights: Floats) -> GaussianMixture:
        k = min(1 + len(points) // _POINTS_PER_COMPONENT, _MOST_COMPONENTS)
        # A component of one point would have no width, so each is widened by the bandwidth.
        return GaussianMixture(points[:, self._columns], weights, k, self._widths[self._columns] ** 2)

    def _draw(self, u: Floats, rng: np.random.Generator) -> Floats:
        parents = self._parents(len(u), rng)
        x, components = self._centres[parents], self._good.shares.argmax(axis=1)[parents]
        x[:, self._columns] = rng.normal(self._good.means[components], np.sqrt(self._good.variances[components]))
        return x

    def _joint_ratio(self, both: Floats, count: int, masses: Singles, matches: Singles | None) -> Floats:
        weights, x, points = masses[1].astype(float), both[:count, self._columns], both[count:]
        good = self._good.log_density(x) + math.log(len(self._weights))
        bad = self._fit(points, weights).log_density(x) + math.log(weights.sum())
        scores: Floats = np.logaddexp(good, self._log_priors[-1]) - np.logaddexp(bad, self._log_priors[-1])
        return scores
