"""A search as a scikit-learn estimator."""

from hpo_mongo.exceptions import needing_extra

with needing_extra("sklearn"):
    from hpo_mongo.sklearn.search import HyperoptSearchCV

__all__ = ["HyperoptSearchCV"]
