"""Trials as columns, and the one ranking over them."""

from hpo_mongo.history import pareto, ranking
from hpo_mongo.history.columns import History
from hpo_mongo.history.outcomes import Outcomes

__all__ = ["History", "Outcomes", "pareto", "ranking"]
