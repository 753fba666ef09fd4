"""Figures of one parameter at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo_mongo.analysis.figures import drawing
from hpo_mongo.analysis.figures.drawing import Figure, Part
from hpo_mongo.analysis.sample import Column, Points, Sample, thinned
from hpo_mongo.history.outcomes import Floats

_ACROSS = 4
_PANEL_HEIGHT = 230
_GAP_PIXELS = 72
_MAX_BARS = 20
_MAX_DOTS = 4000  # in one figure, which a browser must draw


def over_time(sample: Sample, labels: Sequence[str] | None = None) -> Figure:
    columns, points = drawing.chosen(sample, labels), sample.points
    order, colours = points.rows.astype(float), drawing.loss_ranks(points)
    reach = [-0.03 * len(sample.outcomes), 1.03 * len(sample.outcomes)]
    trials = drawing.axis("trials, in order", range=reach)
    panels = [
        (_dots(points, c, order, drawing.spread(c), colours, len(columns)), trials, drawing.parameter_axis(c))
        for c in columns
    ]
    return _grid(panels, points, coloraxis=drawing.colour_axis("loss", points.loss))


def against_loss(sample: Sample, labels: Sequence[str] | None = None) -> Figure:
    columns, points = drawing.chosen(sample, labels), sample.points
    colours, loss = np.linspace(1, 0, len(points.rows)), drawing.loss_axis(points.loss)
    panels = [
        (_dots(points, c, drawing.spread(c), points.loss, colours, len(columns)), drawing.parameter_axis(c), loss)
        for c in columns
    ]
    scale = drawing.colour_axis("", points.loss)
    scale["colorscale"] = [[0, drawing.BLUE], [1, drawing.GREY]]
    scale["colorbar"] |= {"tickvals": [0, 1], "ticktext": ["latest", "first"]}
    return _grid(panels, points, coloraxis=scale)


def _dots(points: Points, column: Column, x: Floats, y: Floats, colours: Floats, panels: int) -> Part:
    on = np.flatnonzero(column.active)
    on = np.union1d(thinned(on, _MAX_DOTS // panels), on[np.argsort(points.loss[on])[:10]])
    notes = [f"{drawing.value_note(column, column.values[i])}<br>{drawing.loss_note(points, i)}" for i in on]
    look: Part = {"color": colours[on].round(3).tolist(), "coloraxis": "coloraxis"}
    if points.pruned.any():
        look["symbol"] = np.where(points.pruned[on], "circle-open", "circle").tolist()
    dots = drawing.markers(x[on], y[on], [points.tids[i] for i in on], notes, **look)
    return dots | {"name": drawing.words(column.label)}


def _grid(panels: list[tuple[Part, Part, Part]], points: Points, **layout: Any) -> Figure:
    """Panels are a trace with its two axes."""
    down = -(-len(panels) // _ACROSS)
    across = -(-len(panels) // down)
    data = []
    for i, (trace, x, y) in enumerate(panels):
        suffix = str(i + 1) if i else ""
        data.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        layout[f"xaxis{suffix}"] = x | {"domain": _cell(i % across, across, 0.075), "anchor": f"y{suffix}"}
        rise = _cell(down - 1 - i // across, down, _GAP_PIXELS / (_PANEL_HEIGHT * down))
        layout[f"yaxis{suffix}"] = y | {"domain": rise, "anchor": f"x{suffix}"}
    if points.pruned.any():
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "yanchor": "bottom", "yshift": 8, "showarrow": False}
        layout["annotations"] = [{"text": "○ pruned, with the loss that it was heading for", **place}]
    return drawing.figure(data, _PANEL_HEIGHT * down + 50, showlegend=False, **layout)


def _cell(position: int, count: int, gap: float) -> list[float]:
    pitch = (1 + gap) / count
    return [position * pitch, min(1.0, (position + 1) * pitch - gap)]


def importance(sample: Sample) -> Figure:
    labels, shares = zip(*list(sample.importances.items())[:_MAX_BARS], strict=True)
    positions = list(range(len(labels)))
    bars: Part = {
        "type": "bar",
        "orientation": "h",
        "x": list(shares),
        "y": positions,
        "marker": {"color": drawing.BLUE},
    }
    bars |= {
        "text": [f"{share:.0%}" for share in shares],
        "textposition": "outside",
        "hoverinfo": "skip",
        "width": min(0.6, 0.12 * len(labels)),
    }
    names = [drawing.words(label) for label in labels]
    return drawing.figure(
        [bars],
        max(340, 22 * len(labels) + 86),
        xaxis=drawing.axis("share of the variation in loss", tickformat=".0%", range=[0, 1.15 * shares[0]]),
        yaxis=drawing.axis(
            "", tickvals=positions, ticktext=names, range=[len(labels) - 0.5, -0.5], showgrid=False, ticklabelstandoff=6
        ),
    )
