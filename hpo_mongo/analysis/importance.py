"""How much each parameter matters: Sobol's total effect, by Jansen's estimator, on a forest fitted to the trials.

The total effect is the share of the loss's variance that involves a parameter, interactions included. It is taken
over the whole range that was tried, not where the trials cluster: an optimizer clusters most on what matters most.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hpo_mongo.exceptions import NotFound, needing_extra
from hpo_mongo.history.outcomes import Floats

with needing_extra("plots"):
    from sklearn.ensemble import ExtraTreesRegressor

if TYPE_CHECKING:
    from hpo_mongo.analysis.sample import Column, Points

MIN_TRIALS = 8
_PROBES = 1024
_FEW_LEVELS = 16
_GAP, _CUT_AT = 8, 1.5
_MAX_MEASURED = 24
_FIT_BUDGET = 500_000  # trees x trials x parameters


def importances(points: Points) -> dict[str, float]:
    """Shares that add up to 1, the greatest first."""
    columns, rng, loss = list(points.columns.values()), np.random.default_rng(0), _tamed(points.loss)
    if len(loss) < MIN_TRIALS or not columns:
        raise NotFound(f"Importance needs at least {MIN_TRIALS} trials with a loss.")
    if not np.ptp(loss):
        raise NotFound("All trials have the same loss, so no parameter matters yet.")
    # Random values stand in for inactive ones, so that a parameter's absence cannot take its parent's credit.
    x = np.column_stack([np.where(c.active, c.to_unit(c.values), _draw(c, len(loss), rng)) for c in columns])
    trees = int(np.clip(_FIT_BUDGET // x.size, 8, 100))
    forest = ExtraTreesRegressor(trees, random_state=0).fit(x, loss)
    effects = _total_effects(forest, columns, x, rng)
    if not effects.any():
        raise NotFound("No parameter has varied yet.")
    return {columns[i].label: float(effects[i] / effects.sum()) for i in np.argsort(-effects, kind="stable")}


def _tamed(loss: Floats) -> Floats:
    """On a unit scale, with what lies beyond a wide gap cut back: one diverged run must not decide everything.

    A quantile would not do. Once a search has converged, all that it learnt while exploring lies far beyond one.
    """
    loss = loss / (np.abs(loss).max() or 1.0)
    ordered = np.sort(loss)
    low = ordered[len(loss) // 50]
    worst = ordered[3 * len(loss) // 4 :] - low
    if len(gaps := np.flatnonzero((worst[:-1] > 0) & (worst[1:] > _GAP * worst[:-1]))):
        loss = np.minimum(loss, low + _CUT_AT * worst[gaps[0]])
    scaled: Floats = (loss - loss.min()) / (np.ptp(loss) or 1.0)
    return scaled


def _levels(column: Column) -> Floats | None:
    levels = np.unique(column.values[column.active])
    is_discrete = column.options is not None or len(levels) <= min(_FEW_LEVELS, 1 + column.active.sum() // 2)
    return column.to_unit(levels) if is_discrete else None


def _draw(column: Column, n: int, rng: np.random.Generator) -> Floats:
    levels = _levels(column)
    return rng.random(n) if levels is None else rng.choice(levels, n)


def _total_effects(forest: Any, columns: list[Column], x: Floats, rng: np.random.Generator) -> Floats:
    # Each probe starts from a trial, for its branch. Whatever cannot be a branch's switch is drawn afresh.
    origins = rng.integers(len(x), size=_PROBES)
    probes, is_flat = x[origins], all(column.active.all() for column in columns)
    for j, column in enumerate(columns):
        if is_flat or _levels(column) is None:
            probes[:, j] = _draw(column, _PROBES, rng)
    before, effects = forest.predict(probes), np.zeros(len(columns))
    for j in np.argsort(-forest.feature_importances_)[:_MAX_MEASURED]:
        changed = probes.copy()
        changed[:, j] = _draw(columns[j], _PROBES, rng)
        effects[j] = np.mean((forest.predict(changed) - before) ** 2 * columns[j].active[origins])
    return effects
