"""Kernel ridge regression that learns its own metric, as recursive feature machines do.

Each round stretches the space along the directions in which the last fit varies most. Classes are fitted as one-hot
targets.
"""

from __future__ import annotations

import math
from functools import partial
from operator import methodcaller

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from hpo_mongo import hp
from hpo_mongo.automl.components.base import Fold, Learner, Params
from hpo_mongo.automl.plain import Array, Model, chain, times
from hpo_mongo.automl.task import Shape

MAX_ROWS = 10_000
MAX_COLUMNS = 2000
METRIC_ROWS = 1200


def _fit(params: Params, fold: Fold) -> Model:
    x = fold.x.astype(np.float32)
    targets = np.eye(fold.n_classes)[fold.y][:, int(fold.n_classes == 2) :] if fold.n_classes else fold.y[:, None]
    mean = targets.mean(axis=0)
    targets = (targets - mean).astype(np.float32)
    ridge = params["ridge"] / (np.ones(len(x)) if fold.weight is None else np.maximum(fold.weight, 1e-6))
    metric = _normalised(np.eye(x.shape[1]), x, params["width"])
    rows = np.random.default_rng(fold.seed).permutation(len(x))[:METRIC_ROWS]
    for _ in range(params["rounds"]):
        stretch = _stretch(x[rows] @ metric, metric, targets[rows], ridge[rows], params)
        metric = _normalised(stretch, x, params["width"])
    centres = x @ metric
    dual = _solve(_kernel(_distances(centres), params["power"]), targets, ridge)
    return chain(
        times(metric),
        partial(euclidean_distances, Y=centres.astype(float)),
        methodcaller("__pow__", params["power"]),
        np.negative,
        np.exp,
        times(dual),
        partial(np.add, mean),
    ).transform


def _normalised(metric: Array, x: Array, width: float) -> Array:
    """Scale the metric so that a typical pair of rows is 1 / width apart."""
    spread = math.sqrt(2 * (x @ metric).var(axis=0).sum()) or 1.0
    return (metric / (spread * width)).astype(np.float32)


def _distances(points: Array) -> Array:
    norms = np.square(points).sum(axis=1)
    squares: Array = points @ (-2 * points.T)
    squares += norms
    squares += norms[:, None]
    np.fill_diagonal(squares, 0)
    np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return squares


def _kernel(distances: Array, power: float) -> Array:
    # The cap keeps products of kernel values clear of subnormal numbers, which are slow.
    kernel: Array = np.minimum(distances**power, 20)
    np.exp(np.negative(kernel, out=kernel), out=kernel)
    return kernel


def _solve(kernel: Array, targets: Array, ridge: Array) -> Array:
    """Overwrites the kernel."""
    kernel[np.diag_indices_from(kernel)] += ridge
    factor = linalg.cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, targets, check_finite=False))


def _stretch(points: Array, metric: Array, targets: Array, ridge: Array, params: Params) -> Array:
    """The square root of the mean outer product of the fit's gradients, or of its diagonal."""
    distances = _distances(points)
    kernel = _kernel(distances, params["power"])
    slopes = kernel * (distances > 1e-3) / np.maximum(distances, 1e-3) ** (2 - params["power"])
    outer = np.zeros((len(metric), len(metric)))
    for dual in _solve(kernel, targets, ridge).T:
        gradients = (slopes @ (dual[:, None] * points) - (slopes @ dual)[:, None] * points) @ metric.T
        outer += gradients.T @ gradients
    if params["diagonal"]:
        return np.diag(np.sqrt(np.diag(outer)))
    values, vectors = np.linalg.eigh(outer)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _cost(params: Params, shape: Shape) -> float:
    if shape.rows > MAX_ROWS or shape.columns > MAX_COLUMNS:
        return math.inf

    def solve(rows: int, passes: int) -> float:
        return 8e-12 * rows**3 + rows**2 * (1.5e-8 + 4e-11 * shape.columns * passes) + 3e-10 * shape.columns**3

    learning = params["rounds"] * solve(min(shape.rows, METRIC_ROWS), 1 + shape.outputs)
    return float(0.003 + solve(shape.rows, 2) + learning)


KERNEL_RIDGE = Learner(
    "kernel_ridge",
    _fit,
    {
        "ridge": hp.float("kernel_ridge.ridge", 1e-3, 3.0, log=True),
        "width": hp.float("kernel_ridge.width", 0.3, 10.0, log=True),
        "power": hp.choice("kernel_ridge.power", [1, 2]),
        "rounds": hp.int("kernel_ridge.rounds", 0, 4),
        "diagonal": hp.choice("kernel_ridge.diagonal", [True, False]),
    },
    _cost,
    features=("none", "selection"),
)
