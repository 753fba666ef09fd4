"""The bridge from hyperopt's `suggest` protocol to optimizers, which see only arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hpo_mongo.documents import TrialDoc, Vals, new_misc, new_trial
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats

_MOST_CACHED = 16  # a caller may pass new option values on every call


class Proposal(NamedTuple):
    x: Floats
    """A valid row of the space."""
    run: dict[str, Any] | None = None
    """Plain data that becomes the trial's `misc["run"]`."""
    vals: Vals | None = None
    """The raw values, where decoding `x` would not give them to the last bit."""


class Optimizer(Protocol):
    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        """Up to `n` points to try next. An empty list means that the search is exhausted."""


def cached(history: History, factory: Callable[..., Optimizer], options: Mapping[str, Any]) -> Optimizer:
    """`factory(space, **options)`, kept for as long as the history is only appended to."""
    known: list[tuple[Mapping[str, Any], Optimizer]] = history.cache.setdefault(factory, [])
    for its_options, optimizer in known:
        if _same(its_options, options):
            return optimizer
    known.append((dict(options), factory(history.space, **options)))
    del known[:-_MOST_CACHED]
    return known[-1][1]


def _same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    try:
        return first == second
    except ValueError:  # two different arrays
        return False


def _generator(history: History, seed: Any) -> np.random.Generator:
    """Setting the state of a kept generator takes a quarter of the time of making one."""
    if not isinstance(seed, int | np.integer):
        return np.random.default_rng(seed)
    rng: np.random.Generator | None = history.cache.get(_generator)
    if rng is None:
        rng = history.cache[_generator] = np.random.Generator(np.random.PCG64())
    state = int.from_bytes(hashlib.blake2s(b"%d" % seed, digest_size=16).digest())
    rng.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": 1},
        "has_uint32": 0,
        "uinteger": 0,
    }
    return rng


def suggest_with(
    factory: Callable[..., Optimizer],
    options: Mapping[str, Any],
    new_ids: Sequence[int],
    domain: Any,
    trials: Any,
    seed: Any,
) -> list[TrialDoc]:
    """Queued trials for `new_ids`, or for as many of them as the optimizer has points for."""
    space = domain.space
    history = trials.history_for(space)
    optimizer = cached(history, factory, options)
    if not len(new_ids):
        return []
    proposals = optimizer.propose(history, len(new_ids), _generator(history, seed))
    docs = []
    for tid, (x, run, vals) in zip(new_ids, proposals, strict=False):
        misc = new_misc(tid, space.labels, space.decode(x) if vals is None else vals, domain.cmd, domain.workdir)
        misc["space"] = space.fingerprint
        if run is not None:
            misc["run"] = run
        docs.append(new_trial(tid, misc, trials.exp_key))
    return docs
