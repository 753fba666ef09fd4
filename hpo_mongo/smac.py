"""SMAC, a forest surrogate with racing: `fmin(..., algo=smac.suggest)`. It needs scikit-learn."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.optimizers.adapter import Optimizer, suggest_with
from hpo_mongo.optimizers.bayes import Bayes
from hpo_mongo.optimizers.race_table import Listed
from hpo_mongo.optimizers.racing import raced

if TYPE_CHECKING:
    from hpo_mongo.space import Space


def _optimizer(space: Space, instances: Listed, seeds: Listed, n_trees: int, **options: Any) -> Optimizer:
    from hpo_mongo.models.forest import ForestSurrogate  # so that `from hpo_mongo import *` needs no scikit-learn

    return raced(Bayes(space, partial(ForestSurrogate, n_trees=n_trees), **options), instances, seeds)


def suggest(
    new_ids: Sequence[int],
    domain: Any,
    trials: Any,
    seed: Any,
    *,
    instances: Listed = None,
    seeds: Listed = None,
    n_trees: int = 16,
    acquisition: str = "ei",
    n_startup_jobs: int | None = None,
    random_share: float = 0.05,
) -> list[TrialDoc]:
    """Propose the points that a forest finds most promising, and race them if there are instances or seeds.

    instances: what to average over, such as folds: a count, or a list of plain values. Each trial is then one run,
        and the objective reads `current_trial().instance`.
    seeds: the same for `current_trial().seed`: a count, or a list of integers. With both, every pair is a round.
    n_trees: the size of the forest.
    acquisition, n_startup_jobs, random_share: as for `gp.suggest`.
    """
    options = {
        "instances": instances,
        "seeds": seeds,
        "n_trees": n_trees,
        "acquisition": acquisition,
        "n_startup_jobs": n_startup_jobs,
        "random_share": random_share,
    }
    return suggest_with(_optimizer, options, new_ids, domain, trials, seed)
