"""Feature preprocessors. Their input is imputed, encoded and, for all learners but trees, rescaled."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from sklearn import decomposition, feature_selection, kernel_approximation, preprocessing

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Params, Preprocessor
from hpo_mongo.automl.plain import Model, chain, clip
from hpo_mongo.automl.task import Shape

MAX_COMPONENTS = 200
MAX_CROSSED = 30
MAX_KERNEL_ROWS = 5000


def _kept(params: Params, shape: Shape) -> int:
    """A power of the number of columns, so that one value suits both ten columns and ten thousand."""
    return max(1, round(math.pow(shape.columns, params["column_power"])))


def _best_columns(count: int, shape: Shape) -> Model:
    score = feature_selection.f_classif if shape.n_classes else feature_selection.f_regression
    return feature_selection.SelectKBest(score, k=count)


def _pca_width(params: Params, shape: Shape) -> int:
    return min(_kept(params, shape), shape.rows, MAX_COMPONENTS)


def _pca(params: Params, shape: Shape, seed: int) -> Model:
    pca = decomposition.PCA(_pca_width(params, shape), whiten=params["whiten"], random_state=seed)
    # Whitening blows up a direction in which the training rows happen not to vary.
    return chain(pca, clip(-5, 5)) if params["whiten"] else pca


def _kernel_width(params: Params, shape: Shape) -> int:
    return min(int(params["components"]), shape.rows)


def _kernel(name: str, kind: Model, most: int) -> Preprocessor:
    def build(params: Params, shape: Shape, seed: int) -> Model:
        gamma = params["gamma"] / shape.columns
        features = kind(gamma=gamma, n_components=_kernel_width(params, shape), random_state=seed)
        # Rows come out with a norm near 1, at which the range of the linear penalty would be too strong.
        return chain(features, partial(np.multiply, 5.0))

    def cost(params: Params, shape: Shape) -> float:
        width = _kernel_width(params, shape)
        if name != "kernel_pca":
            return 8e-10 * width**3 + shape.rows * width * (3e-8 + 1e-10 * (shape.columns + width))
        pair = 4e-8 + 1e-10 * shape.columns + 2e-9 * width
        return math.inf if shape.rows > MAX_KERNEL_ROWS else 0.01 + shape.rows**2 * pair

    space = {
        "gamma": hp.float(f"{name}.gamma", 0.02, 10.0, log=True),
        "components": hp.int(f"{name}.components", 10, most, log=True),
    }
    return Preprocessor(name, space, build, _kernel_width, cost)


def _polynomial(params: Params, shape: Shape, seed: int) -> Model:
    products = preprocessing.PolynomialFeatures(2, include_bias=False, interaction_only=params["interaction_only"])
    return chain(_best_columns(min(shape.columns, MAX_CROSSED), shape), products)


def _polynomial_width(params: Params, shape: Shape) -> int:
    return math.comb(min(shape.columns, MAX_CROSSED) + 2, 2)


_ALL = [
    Preprocessor(
        "none", {}, lambda params, shape, seed: None, lambda params, shape: shape.columns, lambda *_: 0.0, sparse=True
    ),
    Preprocessor(
        "selection",
        {"column_power": hp.float("selection.column_power", 0.4, 0.98)},
        lambda params, shape, seed: _best_columns(_kept(params, shape), shape),
        _kept,
        lambda params, shape: 0.002 + 3e-8 * shape.cells,
        sparse=True,
    ),
    Preprocessor(
        "pca",
        {"column_power": hp.float("pca.column_power", 0.4, 1.0), "whiten": hp.choice("pca.whiten", [False, True])},
        _pca,
        _pca_width,
        lambda params, shape: 0.003 + shape.cells * (3e-8 + 1.5e-9 * _pca_width(params, shape)),
    ),
    _kernel("kernel_pca", partial(decomposition.KernelPCA, kernel="rbf", eigen_solver="randomized"), 100),
    _kernel("kitchen_sinks", kernel_approximation.RBFSampler, 1000),
    _kernel("nystroem", kernel_approximation.Nystroem, 1000),
    Preprocessor(
        "polynomial",
        {"interaction_only": hp.choice("polynomial.interaction_only", [False, True])},
        _polynomial,
        _polynomial_width,
        lambda params, shape: 0.003 + 3e-8 * shape.cells + 1e-8 * shape.rows * _polynomial_width(params, shape),
    ),
    Preprocessor(
        "splines",
        {"knots": hp.int("splines.knots", 3, 12, log=True), "degree": hp.int("splines.degree", 1, 3)},
        lambda params, shape, seed: preprocessing.SplineTransformer(params["knots"], params["degree"]),
        lambda params, shape: shape.columns * (params["knots"] + params["degree"] - 1),
        lambda params, shape: 0.003 + 3e-4 * shape.columns + 3e-7 * shape.cells,
    ),
]
PREPROCESSORS = {preprocessor.name: preprocessor for preprocessor in _ALL}
