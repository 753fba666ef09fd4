"""Grid search: `fmin(..., algo=grid.suggest)`. With no `max_evals` it runs until the grid is done."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import suggest_with
from hpo_mongo.optimizers.grid import RESOLUTION, Grid


def suggest(
    new_ids: Sequence[int], domain: Any, trials: Any, seed: Any, *, resolution: int | Mapping[str, int] = RESOLUTION
) -> list[TrialDoc]:
    """Try every combination once, then stop.

    resolution: how many values a continuous parameter gets. A mapping gives it by label, and can also thin out a
        stepped parameter, which otherwise gets all of its values.
    """
    return suggest_with(Grid, {"resolution": resolution}, new_ids, domain, trials, seed)
