"""Figures of several parameters together."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from hpo_mongo.analysis.figures import drawing
from hpo_mongo.analysis.figures.drawing import Figure, Part
from hpo_mongo.analysis.sample import Column, Sample, spans_decades, thinned
from hpo_mongo.exceptions import NotFound
from hpo_mongo.history.outcomes import Floats, Rows

_MAX_LINES = 400
# The worst first, so that the best are drawn on top: the rank at which a band starts, its name, colour and opacity.
_BANDS = (
    (0.6, "worst 40%", "#f97316", 0.16),
    (0.3, "next 30%", "#f6c945", 0.25),
    (0.1, "next 20%", "#22b8cf", 0.35),
    (0.0, "best 10%", drawing.BLUE, 0.8),
)
_PRUNED_BAND = (1.0, "pruned", drawing.GREY, 0.16)
_GRID = 40
_NEIGHBOURS = 6
_MIN_SHARED = 4


def parallel_coordinates(sample: Sample, labels: Sequence[str] | None = None) -> Figure:
    """Drawn as lines, since plotly's own kind needs WebGL and cannot leave an inactive parameter out."""
    points = sample.points
    # Lines break at conditional parameters. With those first, the rest of each line runs through to its loss.
    columns = sorted(drawing.chosen(sample, labels), key=lambda column: labels is not None or column.active.all())
    columns.append(Column("loss", points.loss, None, spans_decades(points.loss)))
    ranks, heights = drawing.loss_ranks(points), np.column_stack([c.to_unit(c.values) for c in columns])
    lines = np.union1d(thinned(np.arange(len(ranks)), _MAX_LINES), np.argsort(ranks)[:10])
    bands = np.where(points.pruned, 0, 1 + sum(ranks < start for start, *_ in _BANDS))
    data, sparseness = [], np.clip(np.sqrt(200 / len(lines)), 1, 2.5)
    for number, (_, name, colour, opacity) in enumerate([_PRUNED_BAND, *_BANDS]):
        if len(band := lines[bands[lines] == number]):
            trace = _paths(heights[band], [points.tids[i] for i in band])
            look = {"line": {"color": colour, "width": 1.2}, "opacity": min(0.9, float(sparseness * opacity))}
            data.append(trace | look | {"name": name})
    positions = list(range(len(columns)))
    names = [drawing.words(column.label, 20) for column in columns]
    result = drawing.figure(
        data,
        420,
        xaxis=drawing.axis("", tickvals=positions, ticktext=names, range=[-0.25, len(columns) - 0.5], gridwidth=2),
        yaxis={"visible": False, "range": [-0.05, 1.05]},
        annotations=[tick for position, column in enumerate(columns) for tick in _ticks(position, column)],
    )
    result["layout"]["legend"]["traceorder"] = "reversed"
    result["layout"]["margin"]["l"] = 10
    return result


def _paths(heights: Floats, tids: list[object]) -> Part:
    """A line breaks off at a parameter that is inactive, and a dot shows a value that has no neighbour."""
    y = np.column_stack([heights, np.full(len(heights), np.nan)])
    x = np.broadcast_to(np.arange(y.shape[1]), y.shape)
    names = [drawing.words(tid) for tid in tids for _ in range(y.shape[1])]
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": x.ravel().tolist(),
        "y": drawing.listed(y.ravel().round(4)),
    }
    return trace | {"marker": {"size": 3}, "customdata": names, "hovertemplate": "trial %{customdata}<extra></extra>"}


def _ticks(position: int, column: Column) -> list[Part]:
    if column.options is None:
        values = np.unique(column.from_unit(np.linspace(0, 1, 5)))
        if len(levels := np.unique(column.values[column.active])) <= 9:
            values = levels
        names = [f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}" for value in values]
    else:
        places, names = drawing.option_ticks(column)
        values = np.array(places, dtype=float)
    look = {
        "showarrow": False,
        "xanchor": "left",
        "xshift": 3,
        "font": {"size": 11},
        "bgcolor": "rgba(255,255,255,0.7)",
    }
    return [
        {"x": position, "y": y, "text": name, **look}
        for y, name in zip(column.to_unit(values).tolist(), names, strict=True)
    ]


def default_pair(sample: Sample) -> tuple[str, str]:
    """The two most important parameters that were active together, and numbers before choices."""
    columns = [sample.points.columns[label] for label in drawing.by_importance(sample)[: 2 * drawing.MAX_PARAMETERS]]
    pairs = sorted(itertools.combinations(columns, 2), key=lambda pair: sum(c.options is not None for c in pair))
    for first, second in pairs:
        if _is_surface(first, second):
            return first.label, second.label
    raise NotFound("A contour needs two parameters that have varied together in several trials.")


def _is_surface(first: Column, second: Column) -> bool:
    both = first.active & second.active
    return bool(both.sum() >= _MIN_SHARED and np.ptp(first.values[both]) and np.ptp(second.values[both]))


def contour(sample: Sample, labels: Sequence[str] | None = None) -> Figure:
    points = sample.points
    first, second = points.pick(labels or default_pair(sample))
    if first is second or not _is_surface(first, second):
        raise NotFound(f"{first.label!r} and {second.label!r} have not varied together in enough trials.")
    on, ranks = np.flatnonzero(first.active & second.active), drawing.loss_ranks(points)
    (x, across), (y, up) = _axis_grid(first, on), _axis_grid(second, on)
    z = _smooth((up[:, None, :] + across[None, :, :]).reshape(-1, len(on)), ranks[on]).reshape(len(y), len(x))
    surface = {
        "x": x.tolist(),
        "y": y.tolist(),
        "z": z.round(3).tolist(),
        "coloraxis": "coloraxis",
        "hoverinfo": "skip",
    }
    if first.options is None and second.options is None:
        surface |= {"type": "contour", "line": {"width": 0}, "contours": {"start": 0, "end": 1, "size": 0.08}}
    else:
        surface |= {"type": "heatmap"}
    notes = [
        "<br>".join([*(drawing.value_note(c, c.values[i]) for c in (first, second)), drawing.loss_note(points, i)])
        for i in on
    ]
    look = {
        "color": "#0f172a",
        "size": 5 if len(on) < 400 else 3,
        "opacity": 0.6,
        "line": {"color": "#ffffff", "width": 0.5},
    }
    dots = drawing.markers(
        drawing.spread(first)[on], drawing.spread(second)[on], [points.tids[i] for i in on], notes, **look
    )
    axes: Part = {"xaxis": _framed(first, x), "yaxis": _framed(second, y)}
    return drawing.figure([surface, dots], showlegend=False, coloraxis=drawing.colour_axis("loss", points.loss), **axes)


def _framed(column: Column, grid: Floats) -> Part:
    ends = (np.log10(grid[[0, -1]]) if column.log else grid[[0, -1]]).tolist()
    return {"range": ends, "showgrid": False} | drawing.parameter_axis(column)


def _axis_grid(column: Column, on: Rows) -> tuple[Floats, Floats]:
    """Grid values along one axis, and the squared distance [grid, trial] to each trial. Options are all far apart."""
    values = column.values[on]
    if column.options is not None:
        grid = np.unique(values)[:_GRID]
        return grid, 100.0 * (grid[:, None] != values)
    unit = column.to_unit(values)
    steps = np.linspace(unit.min(), unit.max(), _GRID)
    return column.from_unit(steps), (steps[:, None] - unit) ** 2


def _smooth(squared: Floats, values: Floats) -> Floats:
    """A Gaussian average whose width reaches the nearest few trials, so it is sharp where they are dense.

    A trial weighs as much as the room around it, or the crowd at the optimum would outvote each lone trial far off.
    """
    k = min(max(_NEIGHBOURS, round(len(values) ** 0.5)), len(values) - 1)
    nearest = squared.argmin(axis=0)
    squared = squared - squared.min(axis=1, keepdims=True)
    widths = np.clip(np.partition(squared, k, axis=1)[:, k], 0.004, 0.06)
    weights = np.exp(-1.5 * squared / widths[:, None])
    weights /= np.exp(-squared[nearest] / 0.01).sum(axis=1)
    smoothed: Floats = weights @ values / weights.sum(axis=1)
    return smoothed
