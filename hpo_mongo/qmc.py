"""Quasi-random search: `fmin(..., algo=qmc.suggest)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.qmc import Sobol


def suggest(new_ids: Sequence[int], domain: Any, trials: Any, seed: Any) -> list[TrialDoc]:
    """Follow a scrambled Sobol sequence through the priors. It is most even after a power of two of trials."""
    return suggest_with(Sobol, {}, new_ids, domain, trials, seed)
