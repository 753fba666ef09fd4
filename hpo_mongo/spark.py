"""hyperopt's Spark back end, which the worker pool replaces."""

from typing import Any

from hpo_mongo.base import Trials
from hpo_mongo.exceptions import NotProvided


class SparkTrials(Trials):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotProvided(
            "hpo_mongo has no SparkTrials. On one machine, use fmin(..., n_workers=N) for parallelism=N. "
            "On a cluster, use MongoTrials(URL, exp_key=...) and run `hpo-worker --mongo=URL` on each node."
        )
