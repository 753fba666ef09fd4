"""The tree-structured Parzen estimator: `fmin(..., algo=tpe.suggest)`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.tpe import TPE

logger = logging.getLogger(__name__)

# hyperopt's defaults, which scripts written for it read and pass back in.
_default_prior_weight = 1.0
_default_n_startup_jobs = 20
_default_n_EI_candidates = 24
_default_gamma = 0.25
_default_linear_forgetting = 25


def suggest(
    new_ids: Sequence[int],
    domain: Any,
    trials: Any,
    seed: Any,
    prior_weight: float = 1.0,
    n_startup_jobs: int | None = None,
    n_EI_candidates: int | None = None,
    gamma: float | None = None,
    verbose: bool = True,
    *,
    quantile: float | None = None,
    linear_forgetting: int | None = None,
    density: str = "parzen",
) -> list[TrialDoc]:
    """Propose trials where the good ones so far are dense and the others are not.

    prior_weight: scales the prior's part in both densities; more explores more.
    n_startup_jobs: how many trials must have ended before the model is used (5). Until then points fill the space.
    n_EI_candidates: how many candidates are drawn for each proposal (32).
    gamma: as in hyperopt, the best `ceil(gamma * sqrt(n))` of n results are good, and at most 25.
    verbose: whether to log each call at the DEBUG level.
    quantile: the share of results that are good, up to 100 of them. By default 3 and an eighth are, up to 16.
    linear_forgetting: for a drifting objective. So many of the latest trials weigh fully; older ones fade out.
    density: "parzen" for a kernel on each trial, or "mixture" for Gaussian mixtures fitted by EM.
    """
    options = {
        "prior_weight": prior_weight,
        "n_startup_jobs": n_startup_jobs,
        "n_EI_candidates": n_EI_candidates,
        "gamma": gamma,
        "quantile": quantile,
        "linear_forgetting": linear_forgetting,
        "density": density,
    }
    docs = suggest_with(TPE, options, new_ids, domain, trials, seed)
    if verbose:
        logger.debug("TPE proposed %d of %d trials", len(docs), len(new_ids))
    return docs
