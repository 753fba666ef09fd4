"""What a fit writes into the user's trials so that a later one can resume: the data's digest, the seed, the folds."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hpo_mongo.automl.metric import Metric
from hpo_mongo.exceptions import InvalidArgument

PLAN = "automl"


@dataclass(frozen=True)
class Plan:
    """Predictions can be combined only if they come from the same folds, so a resumed fit takes these over."""

    seed: int
    n_folds: int
    digest: str | None = None


def stored_plan(trials: Any) -> Plan | None:
    trials.refresh()
    if PLAN in trials.attachments:
        return Plan(**json.loads(trials.attachments[PLAN]))
    if len(trials):
        raise InvalidArgument("`trials` holds a search that is not an AutoML fit. Give this one its own exp_key.")
    return None


def claim(trials: Any, plan: Plan, metric: Metric) -> str:
    """Mark the trials as this problem's, or refuse them as another's. Returns the digest."""
    digest = _digest(metric)
    if plan.digest is None:
        trials.attachments[PLAN] = json.dumps(asdict(plan) | {"digest": digest}).encode()
    elif plan.digest != digest:
        raise InvalidArgument(
            "`trials` holds a fit with other data, weights, folds or scoring, which cannot be resumed with these. "
            "Give this fit its own exp_key, or empty the trials with delete_all()."
        )
    return digest


def _digest(metric: Metric) -> str:
    task = metric.task
    table = [task.x.data, task.x.indices, task.x.indptr] if task.is_sparse else [task.x]
    # The repr of a function holds its address, which differs between runs.
    digest = hashlib.sha256(getattr(metric.scoring, "__name__", repr(metric.scoring)).split(" at 0x")[0].encode())
    for array in [*table, task.y, task.weight, *(valid for _, valid in task.splits)]:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]
