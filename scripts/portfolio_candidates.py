"""The pipelines among which build_portfolio.py chooses: each family from cheap to thorough."""

from __future__ import annotations

from typing import Any

from hpo_mongo.automl.components import LEARNERS


def pipeline(name: str, *values: Any, features: dict[str, Any] | None = None, **data: str) -> dict[str, Any]:
    """`values` follow the order of the learner's space."""
    learner = {"name": name, **dict(zip(LEARNERS[name].space, values, strict=True))}
    return {"learner": learner, "features": features or {"name": "none"}, **data}


SPLINES = {"name": "splines", "knots": 5, "degree": 2}
RAMPS = {"name": "splines", "knots": 6, "degree": 1}
PRODUCTS = {"name": "polynomial", "interaction_only": False}

CANDIDATES = [
    # learning_rate, num_leaves, min_data_in_leaf, feature_fraction, bagging_fraction, lambda_l2, max_bin, extra_trees
    pipeline("boosting", 0.12, 16, 10, 0.6, 0.9, 1.0, 63, False),
    pipeline("boosting", 0.12, 16, 3, 0.7, 1.0, 0.5, 255, True),
    pipeline("boosting", 0.15, 4, 4, 0.5, 0.8, 1.0, 255, False),
    pipeline("boosting", 0.05, 8, 2, 0.3, 0.7, 2.0, 255, False, encoding="one_hot"),
    pipeline("boosting", 0.04, 40, 5, 0.4, 0.8, 0.1, 255, False),
    pipeline("boosting", 0.07, 48, 2, 0.9, 0.7, 2.0, 255, True),
    pipeline("boosting", 0.12, 5, 2, 0.4, 0.8, 0.3, 255, True, encoding="one_hot"),
    pipeline("boosting", 0.06, 24, 20, 0.9, 0.7, 0.01, 255, False, encoding="target"),
    pipeline("boosting", 0.2, 10, 20, 1.0, 1.0, 0.01, 255, False),
    pipeline("boosting", 0.1, 31, 8, 1.0, 1.0, 0.01, 255, True, encoding="target"),
    # column_power, min_samples_leaf
    pipeline("random_forest", 0.5, 1),
    pipeline("random_forest", 0.75, 4, encoding="target"),
    pipeline("extra_trees", 0.6, 1, encoding="one_hot"),
    pipeline("extra_trees", 0.9, 2, encoding="one_hot"),
    # penalty
    pipeline("linear", 1.0),
    pipeline("linear", 15.0, scaling="arcsinh"),
    pipeline("linear", 0.03),
    pipeline("linear", 1.0, features=SPLINES, scaling="quantile"),
    pipeline("linear", 20.0, features=PRODUCTS, scaling="arcsinh"),
    pipeline("linear", 0.3, features={"name": "nystroem", "gamma": 0.3, "components": 200}),
    # C, gamma
    pipeline("svm", 1.0, 0.7, scaling="arcsinh"),
    pipeline("svm", 10.0, 1.0),
    pipeline("svm", 30.0, 0.15),
    pipeline("svm", 3.0, 4.0, scaling="quantile"),
    # ridge, width, power, rounds, diagonal
    pipeline("kernel_ridge", 0.02, 2.0, 1, 0, True, scaling="arcsinh"),
    pipeline("kernel_ridge", 0.01, 3.0, 1, 2, True),
    pipeline("kernel_ridge", 0.1, 3.0, 1, 1, True, scaling="quantile"),
    pipeline("kernel_ridge", 0.03, 3.0, 1, 2, False),
    pipeline("kernel_ridge", 0.1, 1.0, 2, 1, True, scaling="arcsinh"),
    pipeline("kernel_ridge", 0.01, 1.0, 2, 2, True),
    pipeline("kernel_ridge", 0.003, 4.0, 1, 1, True, scaling="arcsinh"),
    pipeline("kernel_ridge", 0.3, 2.0, 1, 2, False, scaling="arcsinh"),
    # width, depth, learning_rate, weight_decay, dropout
    pipeline("mlp", 48, 1, 0.015, 0.05, 0.1),
    pipeline("mlp", 64, 2, 0.01, 0.03, 0.0),
    pipeline("mlp", 96, 2, 0.008, 0.2, 0.25, scaling="arcsinh"),
    pipeline("mlp", 64, 3, 0.008, 0.1, 0.1, scaling="quantile"),
    pipeline("mlp", 48, 2, 0.008, 0.1, 0.1, features=RAMPS, scaling="quantile"),
    pipeline("mlp", 96, 2, 0.008, 0.1, 0.1, features={"name": "pca", "column_power": 0.95, "whiten": True}),
    pipeline("mlp", 128, 2, 0.006, 0.05, 0.1, scaling="min_max"),
    pipeline("mlp", 96, 2, 0.005, 0.1, 0.4, features={**RAMPS, "knots": 4}, scaling="arcsinh"),
    pipeline("mlp", 64, 3, 0.008, 0.03, 0.0, features={**RAMPS, "knots": 10}, scaling="arcsinh"),
    pipeline("mlp", 48, 2, 0.025, 0.3, 0.05),
    # k, weights, p
    pipeline("neighbours", 8, "distance", 1),
    pipeline("neighbours", 30, "distance", 2, scaling="quantile"),
    # smoothing
    pipeline("naive_bayes", 0.1, scaling="quantile"),
    # quadratic, shrinkage
    pipeline("discriminant", False, 0.05),
    pipeline("discriminant", True, 0.01),
    pipeline("discriminant", True, 0.3, scaling="arcsinh"),
]
