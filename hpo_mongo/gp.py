"""Gaussian-process Bayesian optimization: `fmin(..., algo=gp.suggest)`. `GaussianProcess` is the model on its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.models.gp import GaussianProcess
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.bayes import Bayes

if TYPE_CHECKING:
    from hpo_mongo.space import Space

__all__ = ["GaussianProcess", "suggest"]


def _optimizer(space: Space, kernel: str, n_samples: int, **options: Any) -> Bayes:
    return Bayes(space, partial(GpSurrogate, kernel=kernel, n_samples=n_samples), **options)


def suggest(
    new_ids: Sequence[int],
    domain: Any,
    trials: Any,
    seed: Any,
    *,
    kernel: str = "matern52",
    acquisition: str = "ei",
    kappa: float = 2.0,
    n_samples: int = 0,
    n_startup_jobs: int | None = None,
    random_share: float = 0.0,
) -> list[TrialDoc]:
    """Propose the points that a Gaussian process of the losses finds most promising.

    kernel: "matern32", "matern52" or "rbf", from the roughest to the smoothest.
    acquisition: "ei", "pi", "ucb" or "ei_per_second". Several objectives always use hypervolume improvement.
    kappa: for "ucb", how many deviations the bound lies from the mean.
    n_samples: average over this many slice-sampling draws of the kernel's parameters; 0 takes the most probable.
    n_startup_jobs: how many trials must end before the model is used (3, of at least 4 started).
    random_share: the share of later proposals that are drawn from the priors.
    """
    options = {
        "kernel": kernel,
        "acquisition": acquisition,
        "kappa": kappa,
        "n_samples": n_samples,
        "n_startup_jobs": n_startup_jobs,
        "random_share": random_share,
    }
    return suggest_with(_optimizer, options, new_ids, domain, trials, seed)
