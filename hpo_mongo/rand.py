"""Random search: `fmin(..., algo=rand.suggest)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc, miscs_to_idxs_vals
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.random import Random


def suggest(new_ids: Sequence[int], domain: Any, trials: Any, seed: Any) -> list[TrialDoc]:
    """Draw each trial independently from the space's priors."""
    return suggest_with(Random, {}, new_ids, domain, trials, seed)


def suggest_batch(new_ids: Sequence[int], domain: Any, trials: Any, seed: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The same draws as `idxs` and `vals`, without documents."""
    return miscs_to_idxs_vals([doc["misc"] for doc in suggest(new_ids, domain, trials, seed)], domain.space.labels)
