"""Figures of losses alone: over the search, within trials, and against each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hpo_mongo.analysis.figures import drawing
from hpo_mongo.analysis.figures.drawing import AMBER, BLUE, GREY, RED, TEAL, Figure, Part
from hpo_mongo.analysis.sample import MAX_POINTS, Sample, thinned
from hpo_mongo.documents import TrialDoc
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.history import ranking
from hpo_mongo.history.outcomes import Floats, Rows

_MAX_CURVES = 150
_MAX_CURVE_POINTS = 200
_CURVE_LOOKS = {
    "pruned": (GREY, 1),
    "failed": (RED, 1),
    "finished": (BLUE, 1),
    "running": (TEAL, 2),
    "best": (AMBER, 3),
}


def _line(name: str, x: Floats, y: Floats, colour: str, width: float, **line: str) -> Part:
    style = {"color": colour, "width": width, **line}
    trace = {"type": "scatter", "mode": "lines", "name": name, "x": drawing.listed(x), "y": drawing.listed(y)}
    return trace | {"line": style, "hoverinfo": "skip"}


def history(sample: Sample) -> Figure:
    outcomes, points = sample.outcomes, sample.points
    rows = points.rows[~points.pruned]
    feasible = outcomes.violation[rows] == 0
    groups: dict[str, tuple[Rows, Part]] = {
        "pruned": (points.rows[points.pruned], {"color": GREY, "opacity": 0.5}),
        "infeasible": (rows[~feasible], {"color": RED, "symbol": "circle-open"}),
        "finished": (rows[feasible], {"color": BLUE, "opacity": 0.7}),
    }
    data, tids = [], dict(zip(points.rows, points.tids, strict=True))
    for name, (group, look) in groups.items():
        if len(group):
            notes = [f"loss {loss:.6g}" for loss in outcomes.loss[group]]
            dots = drawing.markers(group, outcomes.loss[group], [tids[row] for row in group], notes, **look)
            data.append(dots | {"name": name})
    at, best = sample.incumbents
    if len(at):
        kept = np.union1d(thinned(np.arange(len(at)), MAX_POINTS), [0, len(at) - 1])
        x, y = np.append(at[kept], len(outcomes) - 1), np.append(best[kept], best[-1])
        data.append(_line("best so far", x, y, AMBER, 2.5, shape="hv"))
    shown = np.concatenate([outcomes.loss[group] for group, _ in groups.values()])
    return drawing.figure(data, xaxis=drawing.axis("trials, in order"), yaxis=drawing.loss_axis(shown), showlegend=True)


def learning_curves(sample: Sample) -> Figure:
    outcomes, best = sample.outcomes, sample.incumbents[0][-1:]
    finished = sample.best_of(np.flatnonzero(outcomes.ok), _MAX_CURVES // 10)
    running = np.flatnonzero(outcomes.pending)[: _MAX_CURVES // 3]
    rows = np.unique(np.concatenate([thinned(np.arange(len(outcomes)), _MAX_CURVES), finished, running, best]))
    masks = {"running": outcomes.pending, "pruned": outcomes.pruned, "finished": outcomes.ok}
    curves = defaultdict(list)
    for row, doc in zip(rows, sample.docs(rows, ("tid", "curve")), strict=True):
        if doc.get("curve"):
            kind = "best" if row in best else next((name for name, mask in masks.items() if mask[row]), "failed")
            curves[kind].append((doc["tid"], _curve_of(doc)))
    if not curves:
        raise NotFound("No trial has reported a learning curve. An objective does so with report(loss, step).")
    data = [_curves(kind, curves[kind]) for kind in _CURVE_LOOKS if kind in curves]
    losses = np.concatenate([curve[:, 1] for group in curves.values() for _, curve in group])
    return drawing.figure(data, xaxis=drawing.axis("step"), yaxis=drawing.loss_axis(losses), showlegend=True)


def own_curve(trial: TrialDoc) -> Figure:
    curve = _curve_of(trial)
    trace = _curves("finished", [(trial["tid"], curve)]) | {"opacity": 1, "line": {"color": BLUE, "width": 2}}
    return drawing.figure([trace], 260, xaxis=drawing.axis("step"), yaxis=drawing.loss_axis(curve[:, 1]))


def _curve_of(doc: TrialDoc) -> Floats:
    curve: Floats = np.array(doc["curve"], dtype=float).reshape(-1, 2)
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), _MAX_CURVE_POINTS), dtype=np.intp)]


def _curves(kind: str, curves: list[tuple[object, Floats]]) -> Part:
    """One trace, with a gap between trials. A dot marks where each ended."""
    colour, width = _CURVE_LOOKS[kind]
    x, y = np.concatenate([np.vstack([curve, [np.nan, np.nan]]) for _, curve in curves]).T
    tids = [drawing.words(tid) for tid, curve in curves for _ in range(len(curve) + 1)]
    sizes = [size for _, curve in curves for size in (*[0] * (len(curve) - 1), 4, 0)]
    hover = {"hoverinfo": "all", "hovertemplate": "trial %{customdata}<br>step %{x}<br>loss %{y:.6g}<extra></extra>"}
    dots = {"mode": "lines+markers", "marker": {"size": sizes, "line": {"width": 0}, "opacity": 1}}
    return _line(kind, x, y, colour, width) | hover | dots | {"customdata": tids, "opacity": 0.5 if width == 1 else 1}


def pareto_front(sample: Sample, objectives: Sequence[int] = (0, 1)) -> Figure:
    """The front is that of all objectives, drawn over two of them."""
    outcomes = sample.outcomes
    if outcomes.n_objectives < 2:
        raise NotFound("There is no Pareto front, because no result has several `losses`.")
    if len(objectives) != 2 or not all(0 <= i < outcomes.n_objectives for i in objectives):
        raise InvalidArgument(f"objectives must be two numbers below {outcomes.n_objectives}, not {objectives!r}.")
    rows, means = ranking.mean_losses(outcomes)
    front = ranking.pareto_front(outcomes, sample.source.experiment.fits)
    others, feasible = np.setdiff1d(rows, front), outcomes.violation == 0

    def trace(name: str, group: Rows, **look: object) -> Part:
        losses = means[np.searchsorted(rows, group)]
        notes = ["losses " + ", ".join(f"{loss:.5g}" for loss in point) for point in losses]
        x, y = losses[:, list(objectives)].T
        return drawing.markers(x, y, sample.tids(group), notes, **look) | {"name": name}

    data = [
        trace("infeasible", thinned(others[~feasible[others]], MAX_POINTS), color=RED, symbol="circle-open"),
        trace("dominated", thinned(others[feasible[others]], MAX_POINTS), color=BLUE, opacity=0.4),
        trace("front", front[thinned(np.arange(len(front)), 2 * MAX_POINTS)], color=AMBER, opacity=1, size=8),
    ]
    x, y = (drawing.loss_axis(means[:, i], f"losses[{i}]") for i in objectives)
    return drawing.figure([part for part in data if part["x"]], xaxis=x, yaxis=y, showlegend=True)
