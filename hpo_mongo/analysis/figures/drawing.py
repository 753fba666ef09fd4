"""What the figures share: colours that suit light and dark, axes, and text that stays text."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo_mongo.analysis import text
from hpo_mongo.analysis.sample import Column, Points, Sample, spans_decades
from hpo_mongo.exceptions import NotFound
from hpo_mongo.history.outcomes import Floats

Figure = dict[str, Any]
Part = dict[str, Any]

BLUE, AMBER, RED, GREY, TEAL = "#3b82f6", "#f59e0b", "#ef4444", "#94a3b8", "#14b8a6"
GOOD_TO_BAD = [[0.0, "#2563eb"], [0.35, "#22b8cf"], [0.7, "#f6c945"], [1.0, "#f97316"]]
MAX_PARAMETERS = 12
_MAX_TICKS = 16


def words(value: Any, limit: int = 28) -> str:
    """plotly reads tags, entities and TeX in any text."""
    shown = "None" if value is None else text.brief(value, limit)
    return html.escape(shown, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def listed(values: Any) -> list[Any]:
    """Numbers for a trace. What is not finite becomes a gap."""
    return [value if math.isfinite(value) else None for value in np.asarray(values, dtype=float).tolist()]


def figure(data: list[Part], height: int = 340, **layout: Any) -> Figure:
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"}
    base = {"height": height, "margin": {"l": 60, "r": 20, "t": 36, "b": 50}, "hovermode": "closest", "legend": legend}
    return {"data": data, "layout": base | layout}


def markers(x: Any, y: Any, tids: Sequence[Any], notes: Sequence[str], **marker: Any) -> Part:
    """A point for each trial. `customdata` lets a page open the trial that is clicked."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": listed(x),
        "y": listed(y),
        "customdata": [text.plain(tid) for tid in tids],
        "hovertext": [f"trial {words(tid)}<br>{note}" for tid, note in zip(tids, notes, strict=True)],
        "hoverinfo": "text",
        "marker": {"size": 6 if len(tids) < 400 else 4, "opacity": 0.75, **marker},
    }


def axis(title: str, **options: Any) -> Part:
    look = {"zeroline": False, "automargin": True, "exponentformat": "e", "type": "linear"}
    return {"title": {"text": title, "standoff": 8, "font": {"size": 12}}, **look, **options}


def log_axis(title: str, values: Floats) -> Part:
    """Asking for about a tick a decade keeps plotly from crowding in the multiples of 2 and 5."""
    low, high = np.log10([np.nanmin(values), np.nanmax(values)])
    form = "~g" if low > -4 and high < 5 else "~e"
    return axis(title, type="log", tickformat=form, nticks=int(np.clip(round(1.3 * (high - low)), 3, 6)))


def loss_axis(losses: Floats, title: str = "loss") -> Part:
    """A few diverged trials may lie off the axis, which a double click undoes."""
    losses = losses[np.isfinite(losses)]
    if spans_decades(losses):
        return log_axis(title, losses)
    if len(losses) < 10:
        return axis(title)
    low, usual = float(losses.min()), float(np.quantile(losses, 0.9, method="lower"))
    reach = usual - low
    if reach and losses.max() > usual + 20 * reach:
        return axis(title, range=[low - 0.1 * reach, usual + 2 * reach])
    return axis(title)


def option_ticks(column: Column) -> tuple[list[int], list[str]]:
    options = column.options or []
    positions = list(range(0, len(options), -(-len(options) // _MAX_TICKS)))
    return positions, [words(options[position], 18) for position in positions]


def parameter_axis(column: Column) -> Part:
    if column.options is None:
        return log_axis(words(column.label), column.values) if column.log else axis(words(column.label))
    positions, names = option_ticks(column)
    return axis(words(column.label), tickvals=positions, ticktext=names, range=[-0.5, len(column.options) - 0.5])


def value_note(column: Column, value: float) -> str:
    return f"{words(column.label)} = {words(value if column.options is None else column.options[int(value)], 60)}"


def loss_note(points: Points, i: np.intp) -> str:
    return f"pruned, heading for about {points.loss[i]:.3g}" if points.pruned[i] else f"loss {points.loss[i]:.6g}"


def spread(column: Column) -> Floats:
    """A choice's points are shaken apart a little, or they would hide each other."""
    if column.options is None:
        return column.values
    return column.values + np.random.default_rng(len(column.label)).uniform(-0.18, 0.18, len(column.values))


def loss_ranks(points: Points) -> Floats:
    """From 0 for the best to 1. Colours follow ranks, so that no outlier can wash out the rest."""
    return np.searchsorted(np.sort(points.loss), points.loss) / max(1, len(points.loss) - 1)


def colour_axis(title: str, values: Floats) -> Part:
    """For colours that are ranks of `values`."""
    ticks = np.linspace(0, 1, 5)
    names = [f"{value:.3g}" for value in np.quantile(values, ticks, method="nearest")]
    bar = {
        "title": {"text": title, "font": {"size": 12}},
        "tickvals": ticks.tolist(),
        "ticktext": names,
        "thickness": 10,
        "outlinewidth": 0,
    }
    return {"colorscale": GOOD_TO_BAD, "cmin": 0, "cmax": 1, "colorbar": bar | {"lenmode": "pixels", "len": 220}}


def chosen(sample: Sample, labels: Sequence[str] | None) -> list[Column]:
    """The named parameters or else all, and of too many the most important."""
    columns = sample.points.columns
    if labels is None and len(columns) > MAX_PARAMETERS:
        leading = set(by_importance(sample)[:MAX_PARAMETERS])
        labels = [label for label in columns if label in leading]
    picked = sample.points.pick([labels] if isinstance(labels, str) else list(columns) if labels is None else labels)
    if not picked:
        raise NotFound("There are no parameters to show.")
    return picked


def by_importance(sample: Sample) -> list[str]:
    try:
        return list(sample.importances)
    except NotFound:
        return list(sample.points.columns)
