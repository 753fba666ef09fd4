"""The one ranking of trials: feasible first, then furthest step, then loss or Pareto rank.

Replicates of a configuration count as one entry, with their mean, and are named by their first row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpo_mongo.documents import TrialDoc
from hpo_mongo.history import pareto
from hpo_mongo.history.outcomes import Floats, Outcome, Outcomes, Rows


class _Entries(NamedTuple):
    rows: Rows
    runs: Rows
    loss: Floats
    violation: Floats
    losses: Floats


def _entries(outcomes: Outcomes) -> _Entries:
    """The successful trials in row order, replicates averaged. A missing objective counts as infinitely bad."""
    rows = np.flatnonzero(outcomes.ok)
    values = np.column_stack([outcomes.loss[rows], outcomes.violation[rows], outcomes.losses[rows]])
    runs = np.ones(len(rows), dtype=np.intp)
    if outcomes.has_replicates:
        config = outcomes.config_id[rows]
        keys = np.where(config >= 0, config, -1 - rows)
        _, first, group, runs = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(group, column, len(first)) for column in values.T])
        by_row = np.argsort(first)
        rows, values, runs = rows[first[by_row]], (sums / runs[:, None])[by_row], runs[by_row]
    values[np.isnan(values)] = np.inf
    return _Entries(rows, runs, values[:, 0], values[:, 1], values[:, 2:])


def mean_losses(outcomes: Outcomes) -> tuple[Rows, Floats]:
    """The successful rows, one per configuration, and their losses [m, k] with replicates averaged."""
    entries = _entries(outcomes)
    return entries.rows, entries.losses


def sort_key(outcome: Outcome) -> tuple[float, float, float | None]:
    """What `order` sorts an ok or pruned trial by, given one objective and no replicates."""
    return outcome.violation, -math.inf if outcome.step is None else -outcome.step, outcome.loss


def order(outcomes: Outcomes) -> Rows:
    """The ok and pruned rows, best first, one per configuration."""
    entries = _entries(outcomes)
    score = entries.loss.copy()
    if outcomes.n_objectives > 1:
        feasible = np.flatnonzero(entries.violation == 0)
        score[feasible[pareto.order(entries.losses[feasible])]] = np.arange(len(feasible))
    elif outcomes.has_replicates and len(score):
        score[_by_merit(entries)[0]] = -np.inf
    pruned = _pruned_rows(outcomes, entries.rows)
    keys = (
        np.concatenate([score, outcomes.loss[pruned]]),
        np.concatenate([np.full(len(score), -np.inf), -outcomes.step[pruned]]),
        np.concatenate([entries.violation, outcomes.violation[pruned]]),
    )
    return np.concatenate([entries.rows, pruned])[np.lexsort(keys)]


def _pruned_rows(outcomes: Outcomes, finished: Rows) -> Rows:
    """The pruned rows, without those whose configuration is named already."""
    rows = np.flatnonzero(outcomes.pruned)
    if not outcomes.has_replicates:
        return rows
    config = outcomes.config_id[rows]
    keep = config < 0
    keep[np.unique(config, return_index=True)[1]] = True
    keep &= (config < 0) | ~np.isin(config, outcomes.config_id[finished])
    return rows.compress(keep)


def _by_merit(entries: _Entries) -> Rows:
    return np.lexsort((entries.loss, -entries.runs, entries.violation))


def best(outcomes: Outcomes, eligible: Callable[[TrialDoc], bool] | None = None) -> int | None:
    """The row with the lowest `loss`, feasible if any is; never a pruned one, and the first on ties.

    With replicates it is the best mean among the configurations with the most runs, never a lucky single run.
    """
    entries = _entries(outcomes)
    rows = map(int, entries.rows[_by_merit(entries)])
    return next((row for row in rows if eligible is None or eligible(outcomes.docs[row])), None)


def pareto_front(outcomes: Outcomes, eligible: Callable[[TrialDoc], bool] | None = None) -> Rows:
    """The feasible rows that no other feasible row dominates, by their first objective."""
    entries = _entries(outcomes)
    keep = entries.violation == 0
    if eligible is not None:
        keep &= np.array([eligible(outcomes.docs[row]) for row in entries.rows], dtype=bool)
    rows, losses = entries.rows[keep], entries.losses[keep]
    front = pareto.non_dominated(losses)
    ordered: Rows = rows[front][np.argsort(losses[front, 0], kind="stable")]
    return ordered
