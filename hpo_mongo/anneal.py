"""Annealing: `fmin(..., algo=anneal.suggest)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.anneal import Anneal


def suggest(
    new_ids: Sequence[int], domain: Any, trials: Any, seed: Any, avg_best_idx: float = 2.0, shrink_coef: float = 0.1
) -> list[TrialDoc]:
    """Draw each trial near one of the best so far, from a window that narrows as results come in.

    avg_best_idx: the mean rank of the trial to start from; 1 is always the best.
    shrink_coef: after T results for a parameter, its window is 1 / (1 + T * shrink_coef) of its range.
    """
    options = {"avg_best_idx": avg_best_idx, "shrink_coef": shrink_coef}
    return suggest_with(Anneal, options, new_ids, domain, trials, seed)
