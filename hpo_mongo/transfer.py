"""Histories from elsewhere: saved files, hyperopt's own `Trials`, and other stores."""

from __future__ import annotations

import logging
import os
from typing import Any

from hpo_mongo.alias import is_hyperopts
from hpo_mongo.base import Trials
from hpo_mongo.driver import saving
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.storage import moving

logger = logging.getLogger(__name__)


def load_trials(path: str | os.PathLike[str]) -> Trials:
    """The trials that this package or hyperopt pickled into a file. Loading a pickle trusts whoever wrote it."""
    trials = saving.load_trials(path)
    if trials is None:
        raise NotFound(f"{os.fspath(path)} is empty or does not exist.")
    return _readable(trials)


def copy_trials(source: Any, target: Trials | None = None) -> Trials:
    """Add a whole history to `target`, by default a new `Trials`, and return that.

    `source` is a `Trials`, ours or hyperopt's, or a `MongoTrials`, and is not changed. Errors, attachments, large
    results and the descriptions of spaces come along. Trials that the target already holds are left out.
    If any tid is taken, the copies are all numbered anew.
    """
    source, target = _readable(source), Trials() if target is None else taken_over(target)
    source.refresh()
    target.refresh()
    moving.copy(source._ledger, target._ledger)
    return target


def taken_over(trials: Any) -> Trials:
    """Trials to write to. A plain `Trials` of hyperopt becomes ours in place, since its owner goes on reading it."""
    if isinstance(trials, Trials):
        return trials
    if (type(trials).__module__, type(trials).__name__) != ("hyperopt.base", "Trials"):
        raise _refusal(trials)
    logger.warning("These trials were a hyperopt.Trials, and are an hpo_mongo.Trials from now on.")
    state = dict(vars(trials))
    vars(trials).clear()
    trials.__class__ = Trials
    converted: Trials = trials
    converted.__setstate__(state)
    return converted


def _readable(trials: Any) -> Trials:
    if isinstance(trials, Trials):
        return trials
    if not _descends_from_hyperopt(trials) or hasattr(trials, "handle"):
        raise _refusal(trials)
    twin = Trials()
    twin.__setstate__({name: getattr(trials, name) for name in ("_dynamic_trials", "_exp_key", "attachments")})
    return twin


def _descends_from_hyperopt(trials: Any) -> bool:
    return any(is_hyperopts(base.__module__) and base.__name__ == "Trials" for base in type(trials).__mro__)


def _refusal(trials: Any) -> InvalidArgument:
    if not _descends_from_hyperopt(trials):
        return InvalidArgument(f"trials must be an hpo_mongo Trials or MongoTrials, but it is {trials!r:.200}.")
    remedy = "Derive the class from hpo_mongo.Trials, or pass hpo_mongo.copy_trials(trials)."
    if hasattr(trials, "handle"):
        remedy = "Open the same URL with hpo_mongo.MongoTrials."
    return InvalidArgument(f"This {type(trials).__name__} is built on hyperopt itself. {remedy}")
