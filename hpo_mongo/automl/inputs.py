"""Checks of what `fit` and `predict` are given. Bad input is named before any search starts."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hpo_mongo.automl.plain import Array
from hpo_mongo.exceptions import InvalidArgument


def checked_table(data: Any) -> Any:
    """A DataFrame, a CSR matrix or an array, with at least one row and one column."""
    if isinstance(data, pd.DataFrame):
        if not data.size:
            raise InvalidArgument(f"X is empty: its shape is {data.shape}")
        if data.columns.has_duplicates:
            raise InvalidArgument(f"X has two columns named {data.columns[data.columns.duplicated()][0]!r}")
        # scikit-learn refuses names of which only some are strings.
        mixed = data.columns.inferred_type in ("mixed", "mixed-integer")
        return data.set_axis([str(name) for name in data.columns], axis=1) if mixed else data
    try:
        if sparse.issparse(data):
            return check_array(sparse.csr_matrix(data), "csr", ensure_all_finite="allow-nan", input_name="X")
        # Left to numpy, rows of numbers and strings would become all strings.
        table = np.array(data, dtype=object) if isinstance(data, list | tuple) else data
        return check_array(table, dtype=None, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InvalidArgument(str(error)) from error


def _column(name: str, values: Any, rows: int) -> Array:
    if not hasattr(values, "shape"):
        values = np.asarray(values)
    if len(values.shape) != 1 or values.shape[0] != rows:
        raise InvalidArgument(
            f"{name} needs one value for each of the {rows} rows of X, but its shape is {values.shape}"
        )
    if missing := int(np.sum(pd.isna(values))):
        raise InvalidArgument(f"{name} has {missing} missing values (NaN). Drop those rows or fill them in.")
    return np.asarray(values)


def _numbers(name: str, values: Array) -> Array:
    if np.iscomplexobj(values):
        raise InvalidArgument(f"Complex data not supported in {name}")
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{name} must hold numbers: {error}") from error
    if not np.isfinite(numbers).all():
        raise InvalidArgument(f"{name} holds infinity or NaN")
    return numbers


def _target(y: Any, rows: int) -> Array:
    if y is None:
        raise InvalidArgument("This estimator requires y to be passed, but the target y is None")
    if sparse.issparse(y):
        raise InvalidArgument("y must be dense, but it is a sparse matrix")
    if np.asarray(y).shape[1:] == (1,):
        y = column_or_1d(y, warn=True)
    values = _column("y", y, rows)
    if rows < 2:
        raise InvalidArgument("Validation needs at least 2 rows, but X has 1 sample")
    return values


def checked_numbers(y: Any, rows: int) -> Array:
    return _numbers("y", _target(y, rows))


def checked_labels(y: Any, rows: int) -> tuple[Array, Array]:
    """The classes, and each row's index among them."""
    labels = _target(y, rows)
    if labels.dtype == object and types.infer_dtype(labels) in ("integer", "boolean"):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "fc":
        _numbers("y", labels)
    try:
        indices, classes = pd.factorize(labels)
        classes, ranks = np.unique(classes.astype(labels.dtype), return_inverse=True)
        check_classification_targets(classes[:1] if classes.dtype.kind in "iub" else np.repeat(classes, 3))
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"y must hold class labels, all of one type: {error}") from error
    if len(classes) < 2:
        raise InvalidArgument(f"y has only one class, {classes[0]!r}")
    return classes, ranks[indices]


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    """Scaled to a mean of 1, because the ranges of the learners' penalties assume that."""
    if sample_weight is None:
        return None
    weight = _numbers("sample_weight", _column("sample_weight", sample_weight, rows))
    if weight.min() < 0:
        raise InvalidArgument(f"sample_weight holds the negative weight {weight.min()}")
    if not weight.any():
        raise InvalidArgument("sample_weight is all zero: at least one weight must be non-zero")
    return np.asarray(weight / weight[weight > 0].mean())


def checked_groups(groups: Any, rows: int) -> Array | None:
    return None if groups is None else _column("groups", groups, rows)
