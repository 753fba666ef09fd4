"""hyperopt's back end for IPython engines, which the worker pool replaces."""

from typing import Any

from hpo_mongo.base import Trials
from hpo_mongo.exceptions import NotProvided


class IPythonTrials(Trials):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotProvided(
            "hpo_mongo has no IPythonTrials. Use fmin(..., n_workers=N), which also works in a notebook, "
            "or MongoTrials(URL, exp_key=...) with `hpo-worker --mongo=URL` in place of each engine."
        )
