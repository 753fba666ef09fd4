"""Numbers that describe a table, by which known tables like it are found."""

from __future__ import annotations

import math

import numpy as np

from hpo_mongo.automl.plain import Array
from hpo_mongo.automl.task import Task

SAMPLE_ROWS = 500
SAMPLE_COLUMNS = 100


def meta_features(task: Task) -> dict[str, float]:
    """Sizes, statistics of the columns, and how well two simple models do. A sample keeps this to milliseconds."""
    rng = np.random.default_rng(0)
    rows, columns = task.x.shape
    some_rows, some_columns = rng.permutation(rows)[:SAMPLE_ROWS], rng.permutation(columns)[:SAMPLE_COLUMNS]
    x = task.x[some_rows][:, some_columns]
    x = x.toarray() if task.is_sparse else x
    z = _standardised(x)
    y = task.y[some_rows]
    targets = np.eye(task.n_classes)[y] if task.n_classes else y[:, None]
    targets = targets - targets.mean(axis=0)
    shares = np.bincount(task.y) / rows if task.n_classes else np.ones(1)
    linear, nearest = _linear_error(z, targets), _neighbour_error(z, targets)
    return {
        "log_rows": math.log(rows),
        "log_columns": math.log(columns),
        "log_classes": math.log(max(task.n_classes, 1)),
        "imbalance": float(shares.max() - 1 / len(shares)),
        "categorical_share": len(task.levels) / columns,
        "missing_share": float(np.isnan(x).mean()),
        "skewness": float(np.log1p(np.abs((z**3).mean(axis=0))).mean()),
        "linear_error": linear,
        "neighbour_error": nearest,
        "nonlinearity": math.log((linear + 0.02) / (nearest + 0.02)),
    }


def _standardised(x: Array) -> Array:
    known = ~np.isnan(x)
    centred = np.where(known, x - np.nansum(x, axis=0) / np.maximum(known.sum(axis=0), 1), 0.0)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-12))


def _unexplained(errors: Array, targets: Array) -> float:
    return min(1.0, float(np.square(errors).sum() / max(np.square(targets).sum(), 1e-12)))


def _linear_error(z: Array, targets: Array) -> float:
    """Leave-one-out, in closed form."""
    hat = z @ np.linalg.solve(z.T @ z + 10 * np.eye(z.shape[1]), z.T)
    return _unexplained((targets - hat @ targets) / (1 - np.diag(hat))[:, None], targets)


def _neighbour_error(z: Array, targets: Array) -> float:
    distances = np.square(z).sum(axis=1) - 2 * z @ z.T
    np.fill_diagonal(distances, np.inf)
    return _unexplained(targets - targets[distances.argsort(axis=1)[:, :3]].mean(axis=1), targets)
