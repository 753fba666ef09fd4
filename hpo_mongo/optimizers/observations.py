"""What a surrogate learns from: a bounded number of rows of the history, each with finite losses."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hpo_mongo.history import History, pareto, ranking
from hpo_mongo.history.outcomes import Floats, Mask, Rows
from hpo_mongo.models.warping import bounded

_REFERENCE_CURVES = 8
_MOST_RANKED = 2000


class Observations(NamedTuple):
    """Best first."""

    rows: Rows
    x: Floats
    losses: Floats  # [n, k]
    attained: Mask
    """Feasible, and run to the end: the rows that a new trial has to beat."""


def observe(history: History, capacity: int, rng: np.random.Generator) -> Observations:
    rows, losses = ranking.mean_losses(history)
    if len(rows):
        losses = np.column_stack([bounded(column) for column in losses.T])
    n_complete = len(rows)
    pruned = np.flatnonzero(history.pruned)
    if len(pruned) and history.n_objectives == 1:
        estimates = _estimate_pruned(history, pruned, rows, losses[:, 0])
        rows, losses = np.concatenate([rows, pruned]), np.concatenate([losses, estimates[:, None]])
    violation = history.violation[rows]
    chosen = _best_first(losses, violation, capacity, rng)
    if len(rows) > capacity:
        # The best refine the answer, the newest stop a poor region from being tried again, and the oldest give the
        # shape of the whole space.
        by_age = np.argsort(rows, kind="stable")
        leaders, quarter = chosen[: capacity // 2], capacity // 4
        others = np.concatenate([by_age[:quarter], by_age[-quarter:]])
        wanted = np.concatenate([leaders, others, chosen])
        chosen = wanted[np.sort(np.unique(wanted, return_index=True)[1])][:capacity]
    attained = (chosen < n_complete) & (violation[chosen] == 0)
    return Observations(rows[chosen], history.x[rows[chosen]], losses[chosen], attained)


def _best_first(losses: Floats, violation: Floats, limit: int, rng: np.random.Generator) -> Rows:
    feasible = np.flatnonzero(violation == 0)
    if losses.shape[1] == 1:
        leaders = feasible[_least(losses[feasible, 0], limit)]
    else:
        if len(feasible) > _MOST_RANKED:
            feasible = feasible[_near_front(losses[feasible], rng)]
        leaders = feasible[pareto.order(losses[feasible], limit)]
    infeasible = np.flatnonzero(violation)
    return np.concatenate([leaders, infeasible[_least(violation[infeasible], limit)]])[:limit]


def _least(values: Floats, limit: int) -> Rows:
    rows = np.argpartition(values, limit)[:limit] if len(values) > limit else np.arange(len(values))
    return rows[np.argsort(values[rows], kind="stable")]


def _near_front(losses: Floats, rng: np.random.Generator, directions: int = 8) -> Rows:
    """The leaders under a few random Chebyshev weights, which spares sorting a long history into fronts."""
    scaled = np.ascontiguousarray(losses.T)
    scaled = scaled - scaled.min(axis=1, keepdims=True)
    scaled /= np.maximum(np.median(scaled[:, :: len(losses) // 500], axis=1, keepdims=True), 1e-150)
    weights = rng.dirichlet(np.ones(len(scaled)), directions)
    each = [_least((scaled * weight[:, None]).max(axis=0), _MOST_RANKED // (2 * directions)) for weight in weights]
    return np.unique(each)


def _estimate_pruned(history: History, pruned: Rows, complete: Rows, finals: Floats) -> Floats:
    """Where each pruned trial would have ended: its last report, less what the best trials still gained from there.

    It was stopped for being behind, so the estimate is never better than those trials' median.
    """
    last = bounded(history.loss[pruned])
    if not len(complete):
        return last
    leaders = _least(finals, _REFERENCE_CURVES)
    steps, step_of = np.unique(history.step[pruned], return_inverse=True)
    gains = []
    for row, final in zip(complete[leaders], finals[leaders], strict=True):
        curve = np.array(history.docs[row].get("curve") or (), dtype=float).reshape(-1, 2)
        curve = curve[np.isfinite(curve).all(axis=1)]
        if len(curve):
            gains.append(np.interp(steps, curve[:, 0], curve[:, 1]) - final)
    gain = np.median(gains, axis=0)[step_of] if gains else 0.0
    return bounded(np.maximum(last - gain, np.median(finals[leaders])))


def tightest_constraint(history: History, rows: Rows) -> tuple[Rows, Floats]:
    """The rows that report constraints, and the largest of each one's, scaled so that zero stays the limit."""
    reported = [_numbers(history.docs[row]["result"].get("constraints")) for row in rows]
    width = len(reported[int(history.violation[rows].argmax())])
    usable = [i for i, values in enumerate(reported) if len(values) == width]
    values = np.nan_to_num([reported[i] for i in usable], nan=np.inf, posinf=np.inf, neginf=-np.inf)
    values = np.column_stack([bounded(np.append(column, 0.0))[:-1] for column in values.T])
    typical = np.median(np.abs(values), axis=0)
    return rows[usable], np.arcsinh((values / np.where(typical > 1e-150, typical, 1.0)).max(axis=1).clip(-30, 30))


def _numbers(values: Any) -> list[float]:
    try:
        return [float(value) for value in values]
    except (TypeError, ValueError):
        return []
