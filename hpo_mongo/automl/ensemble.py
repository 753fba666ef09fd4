"""Ensemble selection after Caruana et al.: greedy picks with replacement, on out-of-fold predictions."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from hpo_mongo.automl.plain import Array

Losses = Callable[[Array], Array]
"""From a stack of predictions to the loss of each."""
PICKS = 50
MAX_SWAPS = 10
WEAK_MEMBERS = 2
SMALL_ROWS = 3000
BAGS = 12
BAG_SHARE = 0.8


def pick(stack: Array, losses: Losses, picks: int = PICKS, deadline: float = math.inf) -> Array:
    """How often each model is picked. `deadline` is a reading of `time.monotonic()`, and cuts the picks short."""
    counts, total = np.zeros(len(stack), int), np.zeros_like(stack[0])
    best_loss, best_counts = math.inf, counts
    for size in range(1, picks + 1):
        trial = losses((total + stack) / size)
        chosen = int(trial.argmin())
        counts[chosen] += 1
        total += stack[chosen]
        if trial[chosen] <= best_loss:
            best_loss, best_counts = trial[chosen], counts.copy()
        if time.monotonic() > deadline:
            break
    return best_counts


def swap(stack: Array, losses: Losses, counts: Array, deadline: float = math.inf) -> Array:
    """Replace one of the picks that are missed least by the best of all models, for as long as that lowers the loss."""
    counts, size = counts.copy(), int(counts.sum())
    for _ in range(MAX_SWAPS):
        if size == 1 or time.monotonic() > deadline:
            break
        members = np.flatnonzero(counts)
        total = np.tensordot(counts.astype(stack.dtype), stack, 1)
        for weak in members[losses((total - stack[members]) / (size - 1)).argsort()[:WEAK_MEMBERS]]:
            trial = losses((total - stack[weak] + stack) / size)
            if trial.min() < trial[weak]:
                counts[weak] -= 1
                counts[trial.argmin()] += 1
                break
        else:
            break
    return counts


def select(stack: Array, losses: Losses, deadline: float = math.inf) -> Array:
    """Weights that sum to 1."""
    counts = swap(stack, losses, pick(stack, losses, PICKS, deadline), deadline)
    return np.asarray(counts / counts.sum())


def guarded_select(
    stack: Array, losses_on: Callable[[Array], Losses], rng: np.random.Generator, deadline: float = math.inf
) -> Array:
    """On a small table, the mean of several selections, each on resampled rows and among most of the models.

    A model that is ahead by luck then cannot take all the weight. `losses_on` gives the losses for a sample of rows.
    """
    models, rows = stack.shape
    if rows > SMALL_ROWS:
        return select(stack, losses_on(np.arange(rows)), deadline)
    weights = np.zeros(models)
    for _ in range(BAGS):
        some, sample = rng.permutation(models)[: math.ceil(BAG_SHARE * models)], rng.choice(np.arange(rows), rows)
        weights[some] += select(stack[some][:, sample], losses_on(sample), deadline)
        if time.monotonic() > deadline:
            break
    return np.asarray(weights / weights.sum())
