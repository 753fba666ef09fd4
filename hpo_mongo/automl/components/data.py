"""Data preprocessors: imputation, the encoding of categories, rescaling and the balancing of classes."""

from __future__ import annotations

from functools import partial

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold

from hpo_mongo.automl.plain import Array, Model, chain, clip
from hpo_mongo.automl.task import MAX_ONE_HOT, Task

IMPUTATIONS = ("median", "mean")
SCALED_ENCODINGS = ("one_hot", "target")
TREE_ENCODINGS = ("ordinal", *SCALED_ENCODINGS)
SCALINGS = ("standard", "arcsinh", "quantile", "min_max")
BALANCINGS = ("none", "weights")


def data_preprocessor(task: Task, imputation: str | None, encoding: str, scaling: str | None) -> Model | None:
    """An unfitted transformer, or None if there is nothing to do."""
    numeric = []
    if imputation:
        # It is there even if nothing is missing now, for the rows to be predicted. Any value will do for those.
        strategy = imputation if task.has_missing else "mean"
        numeric.append(SimpleImputer(strategy=strategy, add_indicator=task.has_missing, keep_empty_features=True))
    if scaling:
        numeric += [preprocessing.MaxAbsScaler()] if task.is_sparse else _scalers(scaling, task.seed)
    if not task.levels or (encoding == "ordinal" and not scaling):
        return chain(*numeric) if numeric else None
    parts = [("categories", _encoder(task, encoding), slice(task.n_numeric, None))]
    if task.n_numeric:
        parts.insert(0, ("numbers", chain(*numeric) if numeric else "passthrough", slice(0, task.n_numeric)))
    return ColumnTransformer(parts)


def _scalers(scaling: str, seed: int) -> list[Model]:
    standard = preprocessing.StandardScaler
    if scaling == "quantile":
        return [preprocessing.QuantileTransformer(n_quantiles=50, random_state=seed), standard()]
    if scaling == "arcsinh":
        # Linear near the median and logarithmic in the tails.
        centre = preprocessing.RobustScaler(with_scaling=False)
        return [centre, standard(with_mean=False), partial(np.multiply, 3.0), np.arcsinh, standard(), clip(-6, 6)]
    if scaling == "min_max":
        return [preprocessing.MinMaxScaler((-2, 2), clip=True)]
    return [standard(), clip(-6, 6)]


def _encoder(task: Task, encoding: str) -> Model:
    if encoding == "one_hot":
        return preprocessing.OneHotEncoder(max_categories=MAX_ONE_HOT, handle_unknown="ignore", sparse_output=False)
    target = {0: "continuous", 2: "binary"}.get(task.n_classes, "multiclass")
    folds = KFold(5, shuffle=True, random_state=task.seed)
    return chain(preprocessing.TargetEncoder(target_type=target, cv=folds), preprocessing.StandardScaler())


def encoded_width(task: Task, encoding: str) -> int:
    if encoding == "one_hot":
        return task.n_numeric + sum(min(count, MAX_ONE_HOT) for count in task.levels)
    return task.n_numeric + len(task.levels) * (task.shape.outputs if encoding == "target" else 1)


def balanced_weights(task: Task) -> Array:
    """Row weights under which every class counts the same."""
    weight = np.ones(len(task.y)) if task.weight is None else task.weight
    balanced = weight / np.maximum(np.bincount(task.y, weight), 1e-12)[task.y]
    return np.asarray(balanced / balanced.mean())
