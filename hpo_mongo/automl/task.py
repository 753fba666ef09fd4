"""The learning problem as workers see it: an encoded table, its target and the folds that judge a pipeline."""

from __future__ import annotations

import itertools
import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection

from hpo_mongo.automl.plain import Array, Matrix
from hpo_mongo.exceptions import InvalidArgument

Split = tuple[Array, Array]
FOLDS, MANY_FOLDS = 5, 8
LARGE_ROWS = 10_000
MAX_HOLDOUT_ROWS = 20_000
MAX_ONE_HOT = 32


@dataclass(frozen=True)
class Shape:
    """What the cost of training depends on. `n_classes` is 0 in a regression."""

    rows: int
    columns: int
    n_classes: int
    density: float = 1.0
    has_lone_row: bool = False
    """Whether some class has a single row to train on."""

    @property
    def outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def cells(self) -> float:
        return self.rows * self.columns * self.density


def shape_of(x: Matrix, n_classes: int) -> Shape:
    rows, columns = x.shape
    return Shape(rows, columns, n_classes, max(x.nnz, 1) / (rows * columns) if sparse.issparse(x) else 1.0)


@dataclass(frozen=True)
class Task:
    x: Matrix
    levels: tuple[int, ...]
    y: Array
    """Class indices, or numbers."""
    n_classes: int
    weight: Array | None
    splits: list[Split]
    seed: int

    @property
    def kind(self) -> str:
        return "classification" if self.n_classes else "regression"

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.x))

    @property
    def n_numeric(self) -> int:
        return int(self.x.shape[1]) - len(self.levels)

    @cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.x.data if self.is_sparse else self.x).any())

    @cached_property
    def validated(self) -> Array:
        """The rows that out-of-fold predictions stand for, in their order."""
        return np.concatenate([valid for _, valid in self.splits])

    @cached_property
    def shape(self) -> Shape:
        """That of the largest training fold."""
        trained = [train for train, _ in self.splits]
        lone = bool(self.n_classes) and any(np.bincount(self.y[train]).min() < 2 for train in trained)
        return replace(shape_of(self.x, self.n_classes), rows=max(map(len, trained)), has_lone_row=lone)

    def weight_of(self, rows: Array) -> Array | None:
        return None if self.weight is None else self.weight[rows]


def count_folds(shape: Shape, seconds: float) -> int:
    """More folds while most of the portfolio fits in the time, and 1, a holdout, when less than a tenth would."""
    per_fold = 0.7 + math.sqrt(shape.outputs) * (7e-4 * shape.rows + 1.2e-5 * shape.cells + shape.columns / 300)
    if shape.rows < LARGE_ROWS and seconds > 0.6 * MANY_FOLDS * per_fold:
        return MANY_FOLDS
    return FOLDS if shape.rows < 1000 or seconds > 0.1 * FOLDS * per_fold else 1


def own_splits(y: Array, n_classes: int, groups: Array | None, n_folds: int, seed: int) -> list[Split]:
    """Shuffled folds that keep groups whole, and the shares of the classes where there are rows enough."""
    parts = n_folds if n_folds > 1 else max(len(y) // MAX_HOLDOUT_ROWS, 5 if len(y) < LARGE_ROWS else 10)
    units = len(y) if groups is None else len(np.unique(groups))
    if units < 2:
        raise InvalidArgument("Validation needs at least 2 groups, but `groups` has 1")
    parts = min(parts, units)
    if groups is not None:
        kind = model_selection.GroupKFold
    elif n_classes and np.bincount(y).max() >= parts:
        kind = model_selection.StratifiedKFold
    else:
        kind = model_selection.KFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = kind(parts, shuffle=True, random_state=seed).split(y, y, groups)
        chosen = list(itertools.islice(splits, n_folds))
    return [_with_rare_classes(chosen[0], y)] if n_folds == 1 and n_classes and groups is None else chosen


def _with_rare_classes(holdout: Split, y: Array) -> Split:
    """Hold out a row of each class that has none held out, without which a score such as AUC is undefined."""
    train, valid = holdout
    classes, first = np.unique(y[train], return_index=True)
    moved = first[~np.isin(classes, y[valid])]
    return np.delete(train, moved), np.concatenate([valid, train[moved]])


def given_splits(cv: Any, data: Any, y: Array, groups: Array | None) -> list[Split]:
    """The folds of a scikit-learn splitter, or of an iterable of (train, validation) rows."""
    rows = np.arange(len(y))
    try:
        pairs = model_selection.check_cv(cv).split(data, y, groups)
        splits = [(rows[np.asarray(train)], rows[np.asarray(valid)]) for train, valid in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise InvalidArgument(f"`cv` cannot split these {len(y)} rows: {error}") from error
    return splits


def usable_splits(splits: list[Split], y: Array, n_classes: int, weight: Array | None) -> list[Split]:
    """Leave out rows without weight, and lend a training fold one row of each class that it lacks."""
    if weight is not None:
        splits = [(train[weight[train] > 0], valid[weight[valid] > 0]) for train, valid in splits]
    splits = [(train, valid) for train, valid in splits if len(train) and len(valid)]
    if not splits:
        raise InvalidArgument("`cv` gives no fold with rows both to train on and to validate on")
    if not n_classes:
        return splits
    examples = np.unique(y, return_index=True)[1]
    return [
        (np.concatenate([train, examples[np.bincount(y[train], minlength=n_classes) == 0]]), valid)
        for train, valid in splits
    ]
