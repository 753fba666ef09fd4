"""A hyperparameter optimizer with hyperopt's interface and a fault-tolerant MongoDB worker pool.

Names load on first use, so that a worker's supervisor never pays for numpy, nor its child for pymongo.
"""

import importlib
import importlib.util
import sys
import types
from functools import partial as partial
from typing import TYPE_CHECKING, Any

from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    JOB_STATE_NEW,
    JOB_STATE_RUNNING,
    JOB_STATES,
    STATUS_FAIL,
    STATUS_NEW,
    STATUS_OK,
    STATUS_PRUNED,
    STATUS_RUNNING,
    STATUS_STRINGS,
    STATUS_SUSPENDED,
)

if TYPE_CHECKING:
    from hpo_mongo.alias import as_hyperopt
    from hpo_mongo.base import Trials, trials_from_docs
    from hpo_mongo.domain import Ctrl, Domain, fmin_pass_expr_memo_ctrl
    from hpo_mongo.exceptions import TrialPruned
    from hpo_mongo.execution.running import current_trial, report
    from hpo_mongo.fmin import fmin, space_eval
    from hpo_mongo.fmin_iter import FMinIter
    from hpo_mongo.mongoexp import MongoTrials
    from hpo_mongo.search import Search
    from hpo_mongo.spark import SparkTrials
    from hpo_mongo.transfer import copy_trials, load_trials

__version__ = "0.1.0"

_HOMES = {
    "Ctrl": "domain",
    "Domain": "domain",
    "FMinIter": "fmin_iter",
    "MongoTrials": "mongoexp",
    "Search": "search",
    "SparkTrials": "spark",
    "TrialPruned": "exceptions",
    "Trials": "base",
    "as_hyperopt": "alias",
    "copy_trials": "transfer",
    "current_trial": "execution.running",
    "fmin": "fmin",
    "fmin_pass_expr_memo_ctrl": "domain",
    "load_trials": "transfer",
    "report": "execution.running",
    "space_eval": "fmin",
    "trials_from_docs": "base",
}

__all__ = [
    "JOB_STATES",
    "JOB_STATE_CANCEL",
    "JOB_STATE_DONE",
    "JOB_STATE_ERROR",
    "JOB_STATE_NEW",
    "JOB_STATE_RUNNING",
    "STATUS_FAIL",
    "STATUS_NEW",
    "STATUS_OK",
    "STATUS_PRUNED",
    "STATUS_RUNNING",
    "STATUS_STRINGS",
    "STATUS_SUSPENDED",
    "Ctrl",
    "Domain",
    "FMinIter",
    "MongoTrials",
    "Search",
    "SparkTrials",
    "TrialPruned",
    "Trials",
    "anneal",
    "as_hyperopt",
    "atpe",
    "auto",
    "base",
    "copy_trials",
    "current_trial",
    "exceptions",
    "fmin",
    "fmin_pass_expr_memo_ctrl",
    "gp",
    "grid",
    "hp",
    "load_trials",
    "mix",
    "partial",
    "progress",
    "pruners",
    "pyll",
    "pyll_utils",
    "qmc",
    "rand",
    "report",
    "roar",
    "smac",
    "space_eval",
    "spark",
    "tpe",
    "trials_from_docs",
    "utils",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


class _Package(types.ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `fmin` must not hide the function `fmin`.
        if not (name in _HOMES and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle knows only plain modules, and an objective that calls `hpo_mongo.report` refers to this one.
        return importlib.import_module, (__name__,)


sys.modules[__name__].__class__ = _Package
