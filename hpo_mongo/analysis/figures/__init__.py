"""Figures in plotly's format, as plain dicts. Each raises NotFound, with the reason, if it has nothing to show."""

from hpo_mongo.analysis.figures.drawing import Figure
from hpo_mongo.analysis.figures.losses import history, learning_curves, pareto_front
from hpo_mongo.analysis.figures.parameters import against_loss, importance, over_time
from hpo_mongo.analysis.figures.relations import contour, parallel_coordinates
from hpo_mongo.analysis.figures.workers import timeline

__all__ = [
    "Figure",
    "against_loss",
    "contour",
    "history",
    "importance",
    "learning_curves",
    "over_time",
    "parallel_coordinates",
    "pareto_front",
    "timeline",
]
