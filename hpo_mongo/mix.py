"""A random mixture of algorithms: `partial(mix.suggest, p_suggest=[(0.1, rand.suggest), (0.9, tpe.suggest)])`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpo_mongo.documents import TrialDoc
from hpo_mongo.exceptions import InvalidArgument

Suggest = Callable[..., list[TrialDoc]]


def suggest(
    new_ids: Sequence[int], domain: Any, trials: Any, seed: Any, p_suggest: Sequence[tuple[float, Suggest]] = ()
) -> list[TrialDoc]:
    """Ask one algorithm, drawn by its probability. One that has run out, as a grid does, leaves its turn to the rest.

    p_suggest: (probability, algorithm) pairs. The probabilities must sum to 1.
    """
    odds, algorithms = _checked(p_suggest)
    rng = np.random.default_rng(seed)
    # The whole batch goes to one algorithm, because none can see what another has not yet inserted.
    for index in rng.choice(len(odds), np.count_nonzero(odds), replace=False, p=odds):
        if docs := algorithms[int(index)](new_ids, domain, trials, seed=int(rng.integers(2**31))):
            return docs
    return []


def _checked(p_suggest: Sequence[tuple[float, Suggest]]) -> tuple[list[float], list[Suggest]]:
    try:
        odds, algorithms = [float(p) for p, _ in p_suggest], [algorithm for _, algorithm in p_suggest]
    except (TypeError, ValueError):
        odds, algorithms = [], []
    if not algorithms or not all(map(callable, algorithms)):
        raise InvalidArgument(f"p_suggest must be (probability, algorithm) pairs, not {p_suggest!r}")
    if min(odds) < 0 or not np.isclose(sum(odds), 1):
        raise InvalidArgument(f"the probabilities in p_suggest must sum to 1 and none be negative, not {odds}")
    return [p / sum(odds) for p in odds], algorithms
