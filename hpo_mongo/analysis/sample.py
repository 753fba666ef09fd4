"""An experiment cut down to what a figure can show: every outcome, and the parameters of a sample of trials."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpo_mongo import tables
from hpo_mongo.analysis.best import outcomes_of
from hpo_mongo.analysis.records import POINT_FIELDS
from hpo_mongo.analysis.source import Source
from hpo_mongo.documents import TrialDoc
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.history import Outcomes
from hpo_mongo.history.outcomes import Floats, Mask, Rows
from hpo_mongo.space import ParameterInfo
from hpo_mongo.storage.bulk import collector_paused

MAX_POINTS = 1500

_RANKED = ("status", "loss", "losses", "constraints", "step")
_OUTCOME_FIELDS = ("state", *(f"result.{name}" for name in _RANKED), "misc.space", "misc.run.config")
_BEST_KEPT = 50
_CURVES_COMPARED = 50


def thinned(rows: Rows, limit: int) -> Rows:
    """A random part, in order. A regular one could fall into step with a grid or with replicates."""
    return rows if len(rows) <= limit else np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def spans_decades(values: Floats) -> bool:
    """Whether numbers read better on a log axis."""
    if not len(values) or values.min() <= 0:
        return False
    return bool(values.max() / 100 > values.min() and np.median(values) < 0.2 * values.max())


@dataclass(frozen=True)
class Column:
    """One parameter over some trials."""

    label: str
    values: Floats
    """Numbers, or positions in `options`. NaN where the parameter is inactive."""
    options: list[Any] | None
    log: bool

    @cached_property
    def active(self) -> Any:
        return ~np.isnan(self.values)

    @cached_property
    def _ends(self) -> Floats:
        seen = self.values[self.active]
        ends = np.array([seen.min(), seen.max()])
        return np.log(ends) if self.log else ends

    def to_unit(self, values: Floats) -> Floats:
        """Onto [0, 1], from the least value seen to the greatest."""
        # In halves, since objectives return the greatest float for a failure.
        (low, high), scaled = self._ends / 2, (np.log(values) if self.log else values) / 2
        unit: Floats = (scaled - low) / (high - low) if high > low else scaled - low + 0.5
        return unit

    def from_unit(self, unit: Floats) -> Floats:
        scaled: Floats = (1 - unit) * self._ends[0] + unit * self._ends[1]
        return np.exp(scaled) if self.log else scaled


def _column(label: str, points: Sequence[dict[str, Any]], info: ParameterInfo | None) -> Column:
    seen = [point[label] for point in points if label in point]
    is_numeric = all(isinstance(it, int | float | np.number) and not isinstance(it, bool) for it in seen)
    if is_numeric and not (info and info.is_choice):
        values = np.array([point.get(label, math.nan) for point in points], dtype=float)
        values[np.isinf(values)] = math.nan
        finite = values[~np.isnan(values)]
        return Column(label, values, None, info.log and bool((finite > 0).all()) if info else spans_decades(finite))
    present = {repr(it): it for it in seen}
    options = {**{repr(it): it for it in (info.options if info else ()) if repr(it) in present}, **present}
    position = {key: i for i, key in enumerate(options)}
    positions = [position[repr(point[label])] if label in point else math.nan for point in points]
    return Column(label, np.array(positions, dtype=float), list(options.values()), False)


@dataclass(frozen=True)
class Points:
    """Successful and pruned trials with a finite loss, in order."""

    rows: Rows
    tids: list[Any]
    loss: Floats
    """For a pruned trial, an estimate of where it would have ended."""
    pruned: Mask
    columns: dict[str, Column]
    """Those that are active in any of them."""

    def pick(self, labels: Sequence[str]) -> list[Column]:
        if unknown := [label for label in labels if label not in self.columns]:
            raise InvalidArgument(f"No successful trial has {unknown[0]!r}. There are {list(self.columns)!r:.300}.")
        return [self.columns[label] for label in labels]


class Sample:
    """It reads when first asked, and then stays as it is."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def outcomes(self) -> Outcomes:
        """A row for each trial, whose document holds little but its outcome."""
        with collector_paused():
            docs, current = self.source.read({}, _OUTCOME_FIELDS), self.source.experiment.fingerprint
            if current is not None and any(doc["misc"].get("space") != current for doc in docs):
                docs = self.source.read({}, (*_OUTCOME_FIELDS, "misc.vals", "misc.origin"))  # to tell which still fit
            return outcomes_of(docs)

    def docs(self, rows: Rows, fields: Sequence[str] | None) -> list[TrialDoc]:
        docs = self.source.reader.widen([self.outcomes.docs[row] for row in rows], fields)
        if len(docs) < len(rows):
            raise NotFound("Trials were deleted while they were being read.")
        return docs

    def tids(self, rows: Rows) -> list[Any]:
        return [doc["tid"] for doc in self.docs(rows, ["tid"])]

    @cached_property
    def incumbents(self) -> tuple[Rows, Floats]:
        """The rows at which the best feasible loss changed, and what it became. Replicates count as in `ranking`."""
        outcomes, fits = self.outcomes, self.source.experiment.fits
        rows = np.flatnonzero(outcomes.ok & (outcomes.violation == 0) & np.isfinite(outcomes.loss))
        totals: dict[int, tuple[int, float]] = {}
        changes: dict[int, float] = {}
        leader = (0, math.inf)
        for row, config, loss in zip(
            *(a.tolist() for a in (rows, outcomes.config_id[rows], outcomes.loss[rows])), strict=True
        ):
            runs, total = totals.get(config, (0, 0.0))
            if config >= 0:
                totals[config] = runs + 1, total + loss
            merit = -(runs + 1), (total + loss) / (runs + 1)
            if merit < leader and fits(outcomes.docs[row]):
                leader, changes[row] = merit, merit[1]
        return np.array(list(changes), dtype=np.intp), np.array(list(changes.values()))

    def best_of(self, rows: Rows, n: int) -> Rows:
        return rows[np.lexsort((self.outcomes.loss[rows], self.outcomes.violation[rows]))[:n]]

    @cached_property
    def points(self) -> Points:
        """All of them or else a sample, which keeps the best.

        Pruned trials count, because those that finished are the ones in which what matters most was set well.
        """
        outcomes, experiment = self.outcomes, self.source.experiment
        finished, pruned = (np.flatnonzero(it & np.isfinite(outcomes.loss)) for it in (outcomes.ok, outcomes.pruned))
        if not len(finished):
            raise NotFound("No trial has succeeded yet.")
        best = self.best_of(finished, _BEST_KEPT), self.incumbents[0][-_BEST_KEPT:]
        rows = np.unique(np.concatenate([thinned(np.sort(np.append(finished, pruned)), MAX_POINTS), *best]))
        loss, is_pruned = outcomes.loss[rows], outcomes.pruned[rows]
        if is_pruned.any():
            loss[is_pruned] = self._projected(rows[is_pruned], finished)
        docs = self.docs(rows, POINT_FIELDS)
        named = [tables.named_params(experiment, doc) for doc in docs]
        infos = experiment.description.by_label if experiment.description else {}
        seen = dict.fromkeys(label for point in named for label in point)
        columns = (_column(label, named, infos.get(label)) for label in {**infos, **seen} if label in seen)
        by_label = {column.label: column for column in columns if column.active.any()}
        return Points(rows, [doc["tid"] for doc in docs], loss, is_pruned, by_label)

    def _projected(self, pruned: Rows, finished: Rows) -> Floats:
        """Each loss, less what finished trials typically gained from that step on, and never beating the best."""
        loss, steps, gains = self.outcomes.loss, self.outcomes.step[pruned], []
        compared = thinned(finished, _CURVES_COMPARED)
        for row, doc in zip(compared, self.docs(compared, ["curve"]), strict=True):
            curve = np.array(doc.get("curve") or (), dtype=float).reshape(-1, 2)
            if len(curve := curve[np.isfinite(curve).all(axis=1)]):
                gains.append(np.interp(steps, *curve.T) - loss[row])
        projected: Floats = np.maximum(loss[pruned] - (np.median(gains, axis=0) if gains else 0), loss[finished].min())
        return projected

    @cached_property
    def importances(self) -> dict[str, float]:
        from hpo_mongo.analysis.importance import importances

        return importances(self.points)
