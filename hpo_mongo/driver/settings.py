"""The options of one `fmin` call, checked."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from hpo_mongo.alias import is_hyperopts
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.pruners import Pruner

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?)b?|b?)\s*", re.IGNORECASE)
_SMALLEST_MEMORY = 1_000_000


@dataclass
class Settings:
    algo: Callable[..., Any]
    max_evals: int = sys.maxsize
    timeout: float | None = None
    loss_threshold: float | None = None
    rstate: Any = None
    max_queue_len: int | None = None
    catch_eval_exceptions: bool = False
    progress: Callable[..., Any] | None = None
    early_stop_fn: Callable[..., Any] | None = None
    trials_save_file: str | os.PathLike[str] | None = None
    points_to_evaluate: Sequence[Mapping[str, Any]] | None = None
    n_workers: int | None = None
    trial_timeout: float | None = None
    trial_memory: Any = None
    ship_exclude: Sequence[str] = ()
    pruner: Pruner | None = None
    warm_start: Any = None
    meta_features: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not callable(self.algo):
            hint = f" Did you mean {self.algo.__name__}.suggest?" if hasattr(self.algo, "suggest") else ""
            raise InvalidArgument(f"algo must be a function such as tpe.suggest, but it is {self.algo!r}.{hint}")
        if is_hyperopts(getattr(getattr(self.algo, "func", self.algo), "__module__", None) or ""):
            raise InvalidArgument("algo is hyperopt's own. Import tpe, rand, anneal and mix from hpo_mongo.")
        for name in ("timeout", "trial_timeout"):
            value = getattr(self, name)
            if value is not None and not (_is_number(value) and value > 0):
                # hyperopt's users and tests match this text, and the next.
                raise InvalidArgument(f"The {name} argument should be None or a positive value. Given value: {value}")
        if self.loss_threshold is not None and not _is_number(self.loss_threshold):
            raise InvalidArgument(
                f"The loss_threshold argument should be None or a numeric value. Given value: {self.loss_threshold}"
            )
        if isinstance(self.points_to_evaluate, Mapping):
            raise InvalidArgument("points_to_evaluate must be a list of dicts, but it is one dict. Put it in a list.")
        if self.pruner is not None and (isinstance(self.pruner, type) or not isinstance(self.pruner, Pruner)):
            raise InvalidArgument(f"pruner must be an instance such as pruners.ASHA(), but it is {self.pruner!r}.")
        if self.n_workers == -1:
            self.n_workers = os.cpu_count()
        self.max_evals = _count("max_evals", self.max_evals, 0, sys.maxsize)
        self.max_queue_len = _count("max_queue_len", self.max_queue_len, 1, sys.maxsize)
        self.n_workers = _count("n_workers", self.n_workers, 0, 0)
        self.trial_timeout = None if self.trial_timeout is None else float(self.trial_timeout)
        self.trial_memory = None if self.trial_memory is None else _bytes(self.trial_memory)
        self.ship_exclude = [self.ship_exclude] if isinstance(self.ship_exclude, str) else self.ship_exclude

    def draw_seed(self) -> int:
        """The seed of this call. Each proposal's is derived from it and from the trial's position."""
        rstate = self.rstate
        if rstate is None and (text := os.environ.get("HYPEROPT_FMIN_SEED")):
            rstate = int(text) if text.strip().isdigit() else text
        if isinstance(rstate, np.random.RandomState):
            return int(rstate.randint(2**31 - 1))
        try:
            return int(np.random.default_rng(rstate).integers(2**63))
        except (TypeError, ValueError):
            raise InvalidArgument(
                f"The seed must be a numpy Generator, a RandomState or a whole number from 0, but it is {rstate!r}."
            ) from None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _count(name: str, value: Any, least: int, default: int) -> int:
    if value is None or (value == math.inf and default):
        return default
    if not (_is_number(value) and (isinstance(value, Integral) or float(value).is_integer()) and value >= least):
        raise InvalidArgument(f"{name} must be a whole number of at least {least}, but it is {value!r}.")
    return min(int(value), sys.maxsize)


def _bytes(value: Any) -> int:
    size = value
    if isinstance(value, str) and (match := _SIZE.fullmatch(value)):
        number, unit, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** (" kmgt".index(unit.lower()) if unit else 0)
    if not (_is_number(size) and _SMALLEST_MEMORY <= size < math.inf):
        raise InvalidArgument(f"trial_memory must be a number of bytes or a size such as '4GB', but it is {value!r}.")
    return int(size)
