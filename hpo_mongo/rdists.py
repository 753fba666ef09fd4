"""The priors of `hp` parameters as distributions in the manner of `scipy.stats`, with the same arguments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Rounded:
    """A continuous distribution whose draws are rounded to multiples of `q`."""

    continuous: Any
    q: float

    def pmf(self, x: Any) -> Any:
        level = np.round(np.divide(x, self.q))
        edges = (level - 0.5) * self.q, (level + 0.5) * self.q
        (cdf_low, cdf_high), (sf_low, sf_high) = map(self.continuous.cdf, edges), map(self.continuous.sf, edges)
        mass = np.where(cdf_low < 0.5, cdf_high - cdf_low, sf_low - sf_high)  # each is exact in its own tail
        return mass * np.isclose(level * self.q, x)

    def logpmf(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.pmf(x))

    def rvs(self, size: Any = (), random_state: Any = None) -> Any:
        return np.round(self.continuous.rvs(size=size, random_state=random_state) / self.q) * self.q


def loguniform_gen(low: float = 0, high: float = 1) -> Any:
    return stats.loguniform(np.exp(low), np.exp(high))


def lognorm_gen(mu: float, sigma: float) -> Any:
    return stats.lognorm(sigma, scale=np.exp(mu))


def quniform_gen(low: float, high: float, q: float) -> Rounded:
    return Rounded(stats.uniform(low, high - low), q)


def qloguniform_gen(low: float, high: float, q: float) -> Rounded:
    return Rounded(loguniform_gen(low, high), q)


def qnormal_gen(mu: float, sigma: float, q: float) -> Rounded:
    return Rounded(stats.norm(mu, sigma), q)


def qlognormal_gen(mu: float, sigma: float, q: float) -> Rounded:
    return Rounded(lognorm_gen(mu, sigma), q)
