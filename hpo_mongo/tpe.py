"""The tree-structured Parzen estimator: `fmin(..., algo=tpe.suggest)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.tpe import TPE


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
) -> list[TrialDoc]:
    """Propose trials where the good ones so far are dense and the others are not."""
    options = {
        "prior_weight": prior_weight,
        "n_startup_jobs": n_startup_jobs,
        "n_EI_candidates": n_EI_candidates,
        "gamma": gamma,
        "quantile": quantile,
    }
    return suggest_with(TPE, options, new_ids, domain, trials, seed)
