"""The optimizer that `fmin` uses when `algo` is omitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.auto import Auto


def suggest(new_ids: Sequence[int], domain: Any, trials: Any, seed: Any) -> list[TrialDoc]:
    """Propose trials with a Gaussian process, or with TPE once the history is long or workers would wait."""
    return suggest_with(Auto, {}, new_ids, domain, trials, seed)
