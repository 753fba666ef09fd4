"""Rules for `fmin(early_stop_fn=...)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from hpo_mongo.history.outcomes import OK, PRUNED


def no_progress_loss(iteration_stop_count: int = 20, percent_increase: float = 0.0) -> Callable[..., Any]:
    """Stop after this many finished trials in a row fail to beat the best loss by more than `percent_increase` percent.

    Pending and failed trials do not count.
    """

    def stop_fn(trials: Any, best: float | None = None, stale: int = 0, seen: int | None = None) -> Any:
        outcomes, loss = trials.outcomes(), trials.best_loss
        fresh = outcomes.settled[-1:] if seen is None else outcomes.settled[seen:]
        stale += sum(outcomes.records[row].kind in (OK, PRUNED) for row in fresh)
        if best is None:
            best = loss
        elif loss is not None and loss < best - (abs(best * percent_increase / 100) if math.isfinite(best) else 0):
            best, stale = loss, 0
        return stale >= iteration_stop_count, [best, stale, len(outcomes.settled)]

    return stop_fn
