"""The optimizer that `fmin` uses when `algo` is omitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with


def suggest(new_ids: Sequence[int], domain: Any, trials: Any, seed: Any) -> list[TrialDoc]:
    """Propose with a Gaussian process. TPE joins in on a stall, and takes over a long history or idle workers."""
    # Here, because `Trials` imports this module, and scipy would triple the import time of a script that uses TPE.
    from hpo_mongo.optimizers.auto import Auto

    return suggest_with(Auto, {}, new_ids, domain, trials, seed)
