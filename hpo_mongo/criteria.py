"""hyperopt's acquisition functions, for users' own algorithms. Here improvement means a higher value."""

from __future__ import annotations

from typing import Any

import numpy as np

from hpo_mongo.models.acquisition import confidence_bound, log_expected_improvement


def EI_empirical(samples: Any, thresh: float) -> float:
    """The mean amount by which samples exceed `thresh`."""
    return float(np.mean(np.clip(np.subtract(samples, thresh), 0, None)))


def EI_gaussian_empirical(mean: float, var: float, thresh: float, rng: Any, N: int) -> float:
    """`EI_gaussian`, estimated from `N` draws."""
    return EI_empirical(rng.normal(mean, np.sqrt(var), N), thresh)


def EI_gaussian(mean: Any, var: Any, thresh: Any) -> Any:
    """The expected amount by which a normal variable exceeds `thresh`."""
    return np.exp(logEI_gaussian(mean, var, thresh))


def logEI_gaussian(mean: Any, var: Any, thresh: Any) -> Any:
    return log_expected_improvement(-mean, np.sqrt(var), -thresh)


def UCB(mean: Any, var: Any, zscore: float) -> Any:
    return confidence_bound(-mean, np.sqrt(var), zscore)
