"""What an experiment's page holds, for the live dashboard and the report alike."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from hpo_mongo.analysis import figures, records, text
from hpo_mongo.analysis.best import describe_best
from hpo_mongo.analysis.figures.losses import own_curve
from hpo_mongo.analysis.figures.relations import default_pair
from hpo_mongo.analysis.sample import Sample
from hpo_mongo.analysis.source import Source
from hpo_mongo.analysis.status import status_of
from hpo_mongo.exceptions import AllTrialsFailed, InvalidArgument, NotFound

FOLDER = Path(__file__).parent
MAX_LABELS = 30


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[..., figures.Figure]
    wide: bool = False
    optional: bool = False
    """It is left out, and not explained, when it has nothing to show."""


PANELS = {
    "history": Panel("Best loss so far", figures.history),
    "importance": Panel("Parameter importance", figures.importance),
    "curves": Panel("Learning curves", figures.learning_curves, optional=True),
    "pareto": Panel("Pareto front", figures.pareto_front, optional=True),
    "contour": Panel("Contour", figures.contour),
    "timeline": Panel("Worker timeline", figures.timeline),
    "against_loss": Panel("Parameters against loss", figures.against_loss, wide=True),
    "parallel": Panel("Parallel coordinates", figures.parallel_coordinates, wide=True),
    "over_time": Panel("Parameters over time", figures.over_time, wide=True),
}


def drawn(sample: Sample, name: str, pair: Sequence[str] | None = None) -> dict[str, Any]:
    """A figure, or the reason why it is `empty`. A contour also has its `pair` and the `labels` to choose from."""
    found: dict[str, Any] = {}
    try:
        if name != "contour":
            return {"figure": PANELS[name].draw(sample)}
        found = {"labels": list(sample.points.columns)}
        found["pair"] = pair = pair or default_pair(sample)
        return found | {"figure": figures.contour(sample, pair)}
    except (NotFound, InvalidArgument) as reason:
        return found | {"empty": str(reason)}


def summary(source: Source) -> dict[str, Any]:
    status = status_of(source.reader, source.tally)
    try:
        best = describe_best(source)
    except AllTrialsFailed:
        best = None
    return {"row": status["experiments"][0], "workers": status["workers"], "best": best, "panels": PANELS}


def curve_of(trial: records.Record) -> str | None:
    """A trial's learning curve, as a page embeds it."""
    return embedded({"curve": {"figure": own_curve(trial)}}) if trial["curve"] else None


def embedded(drawn: dict[str, Any]) -> str:
    """JSON that cannot end its script element."""
    return json.dumps(drawn, separators=(",", ":")).replace("<", "\\u003c")


def plotly_script() -> Path:
    return Path(str(resources.files("plotly") / "package_data" / "plotly.min.js"))


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.block, text.brief, text.cell, text.counted, text.exact, text.pace, text.span)
    environment.filters |= {function.__name__: function for function in (*filters, records.kind_of, records.facts_of)}
    environment.filters["name"] = lambda value: text.printable(str(value))
    return environment
