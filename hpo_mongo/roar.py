"""Random online aggressive racing: `fmin(..., algo=partial(roar.suggest, instances=10))`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import Optimizer, suggest_with
from hpo_mongo.optimizers.race_table import Listed
from hpo_mongo.optimizers.racing import raced
from hpo_mongo.optimizers.random import Random

if TYPE_CHECKING:
    from hpo_mongo.space import Space


def _optimizer(space: Space, instances: Listed, seeds: Listed) -> Optimizer:
    return raced(Random(space), instances, seeds)


def suggest(
    new_ids: Sequence[int], domain: Any, trials: Any, seed: Any, *, instances: Listed = None, seeds: Listed = None
) -> list[TrialDoc]:
    """Race random configurations over `instances` and `seeds`, as `smac.suggest` does. Without them, random search."""
    return suggest_with(_optimizer, {"instances": instances, "seeds": seeds}, new_ids, domain, trials, seed)
