"""Learning a covariance's parameters: the most probable ones, or draws from their posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from hpo_mongo.models.gp_posterior import Covariance, Inputs
from hpo_mongo.models.kernels import Floats

LogDensity = Callable[[Floats], tuple[float, Floats]]
"""From theta to a log density and its gradient."""

_REACH = 5.0  # in prior deviations


@dataclass(frozen=True)
class Prior:
    """A normal prior on theta, written as `centre + factor @ u` for standard normal u.

    Fitting works on u, where the problem is well scaled. A row of zeros in `factor` fixes that parameter.
    """

    centre: Floats
    factor: Floats

    def theta(self, u: Floats) -> Floats:
        return self.centre + self.factor @ u

    def log_posterior(self, covariance: Covariance, inputs: Inputs, y: Floats) -> LogDensity:
        def density(u: Floats) -> tuple[float, Floats]:
            value, gradient = covariance.log_evidence(self.theta(u), inputs, y)
            return value - 0.5 * float(u @ u), gradient @ self.factor - u

        return density


def most_probable(density: LogDensity, start: Floats, evaluations: int, tolerance: float) -> Floats:
    """Climb from `start` by L-BFGS-B, until the gradient is under `tolerance` or the evaluations are spent."""

    def cost(u: Floats) -> tuple[float, Floats]:
        value, gradient = density(np.clip(u, -_REACH, _REACH))
        beyond = u - np.clip(u, -_REACH, _REACH)
        return 0.5 * float(beyond @ beyond) - value, np.where(beyond == 0, -gradient, beyond)

    options = {"maxfun": evaluations, "maxls": 5, "gtol": tolerance}
    found: Floats = minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x
    return np.clip(found, -_REACH, _REACH)


def slice_step(log_density: Callable[[Floats], float], u: Floats, rng: np.random.Generator) -> Floats:
    """One move of slice sampling (Neal, 2003) along a random direction, from an interval placed at random."""
    direction = rng.standard_normal(len(u))
    level = log_density(u) - rng.exponential()
    low = -2 * rng.random()
    high = low + 2
    while high - low > 1e-6:
        step = rng.uniform(low, high)
        moved = u + step * direction
        if np.abs(moved).max() <= _REACH and log_density(moved) > level:
            return moved
        low, high = (step, high) if step < 0 else (low, step)
    return u


def draws(density: LogDensity, start: Floats, count: int, thinning: int, rng: np.random.Generator) -> list[Floats]:
    """`count` states of a slice-sampling chain, `thinning` moves apart."""
    chain = [start]
    for _ in range(count * thinning):
        chain.append(slice_step(lambda u: density(u)[0], chain[-1], rng))
    return chain[thinning::thinning]
