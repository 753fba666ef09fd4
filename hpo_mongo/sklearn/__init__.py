"""A search as a scikit-learn estimator."""

from hpo_mongo.sklearn.search import HyperoptSearchCV

__all__ = ["HyperoptSearchCV"]
