"""plotly figures of a `Trials` or a `MongoTrials`.

A figure shows itself in a notebook, and `figure.write_html(path)` saves it. One that has nothing to show says why.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hpo_mongo.analysis.sample import Sample
from hpo_mongo.analysis.source import source_of
from hpo_mongo.exceptions import InvalidArgument, NotFound, needing_extra

with needing_extra("plots"):
    from plotly.graph_objects import Figure

    from hpo_mongo.analysis import figures
    from hpo_mongo.analysis.figures.drawing import words

if TYPE_CHECKING:
    from hpo_mongo.base import Trials

Labels = Sequence[str] | None


def history(trials: Trials) -> Figure:
    """Each trial's loss, and the best so far."""
    return _draw(figures.history, trials)


def parameters_over_time(trials: Trials, params: Labels = None) -> Figure:
    """Where the search looked as it went on. By default, at most the 12 most important parameters."""
    return _draw(figures.over_time, trials, params)


def parameters_against_loss(trials: Trials, params: Labels = None) -> Figure:
    return _draw(figures.against_loss, trials, params)


def parallel_coordinates(trials: Trials, params: Labels = None) -> Figure:
    return _draw(figures.parallel_coordinates, trials, params)


def contour(trials: Trials, x: str | None = None, y: str | None = None) -> Figure:
    """The loss over two parameters: by default, the most important pair."""
    if (x is None) != (y is None):
        raise InvalidArgument("Name both x and y, or neither.")
    return _draw(figures.contour, trials, None if x is None else (x, y))


def importance(trials: Trials) -> Figure:
    return _draw(figures.importance, trials)


def importances(trials: Trials) -> dict[str, float]:
    """Each parameter's share of the variation in loss, the greatest first."""
    return Sample(source_of(trials)).importances


def learning_curves(trials: Trials) -> Figure:
    """What the trials have passed to `report`."""
    return _draw(figures.learning_curves, trials)


def pareto_front(trials: Trials, objectives: Sequence[int] = (0, 1)) -> Figure:
    """The trials over two of their `losses`, with the front marked."""
    return _draw(figures.pareto_front, trials, objectives)


def timeline(trials: Trials) -> Figure:
    """What each worker ran and when, with idle gaps and retries."""
    return _draw(figures.timeline, trials)


def _draw(draw: Callable[..., figures.Figure], trials: Trials, *options: Any) -> Figure:
    try:
        figure = Figure(draw(Sample(source_of(trials)), *options))
    except NotFound as reason:
        note = {"text": words(str(reason), 200), "showarrow": False}
        figure = Figure(layout={"annotations": [note], "xaxis_visible": False, "yaxis_visible": False, "height": 240})
    return figure.update_layout(template="plotly_white")
