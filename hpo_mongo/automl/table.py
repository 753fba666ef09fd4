"""From a table as the user has it to a matrix of floats: numbers first, then the codes of categories."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OrdinalEncoder

from hpo_mongo.automl.plain import Array, Matrix, as_column, chain, clip
from hpo_mongo.exceptions import InvalidArgument

MAX_CATEGORIES = 250
MAX_DENSIFIED_CELLS = 1_000_000
SAMPLE_ROWS = 1000
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
DATE_KINDS = {"datetime", "datetime64", "date"}
CALENDAR = ("year", "month", "day", "day_of_week", "hour")

_floats = methodcaller("to_numpy", dtype=float, na_value=np.nan)
# Several learners work in float32, which a marker such as 1e308 would overflow.
_FINITE = (partial(np.nan_to_num, nan=np.nan, posinf=np.nan, neginf=np.nan), clip(-1e30, 1e30))


@dataclass(frozen=True)
class Table:
    x: Matrix
    levels: tuple[int, ...]
    """How many categories each of the last columns has. The code of an unseen category is -1."""
    encoder: Pipeline


def encode(data: Any) -> Table:
    """Learn the encoding of a DataFrame, an array or a sparse matrix, and apply it."""
    if sparse.issparse(data):
        rows, columns = data.shape
        if rows * columns <= MAX_DENSIFIED_CELLS:
            dense = encode(data.toarray())
            return Table(dense.x, dense.levels, chain(sparse.csr_matrix, methodcaller("toarray"), dense.encoder))
        encoder = chain(partial(sparse.csr_matrix, dtype=float))
        return Table(encoder.transform(data), (), encoder)
    frame = pd.DataFrame(data, copy=False)
    kinds = _kinds(frame)
    parts = _numeric_parts(kinds)
    categorical = np.flatnonzero(kinds == "category")
    if len(categorical):
        parts.append(_categories(frame, categorical))
    union = FeatureUnion([(f"part{position}", part) for position, part in enumerate(parts)])
    x = union.fit_transform(frame)
    kept = _varying(x)
    n_numeric = x.shape[1] - len(categorical)
    levels = tuple(int(x[:, column].max()) + 1 for column in kept[kept >= n_numeric])
    keep = methodcaller("take", kept, axis=1)
    return Table(keep(x), levels, chain(partial(pd.DataFrame, copy=False), union, keep))


def _kinds(frame: pd.DataFrame) -> Array:
    dtypes = list(frame.dtypes)
    by_dtype = {dtype: _kind_of_dtype(dtype) for dtype in set(dtypes)}
    kinds = np.array([by_dtype[dtype] for dtype in dtypes], dtype=object)
    for position in np.flatnonzero(kinds == "complex"):
        raise InvalidArgument(f"Complex data not supported: column {frame.columns[position]!r}")
    for position in np.flatnonzero(kinds == "unknown"):
        kinds[position] = _kind_of_values(frame.iloc[:, position])
    return kinds


def _kind_of_dtype(dtype: Any) -> str:
    if types.is_complex_dtype(dtype):
        return "complex"
    if types.is_numeric_dtype(dtype):
        return "number"
    if types.is_datetime64_any_dtype(dtype):
        return "date"
    if types.is_timedelta64_dtype(dtype):
        return "duration"
    return "category" if isinstance(dtype, pd.CategoricalDtype) else "unknown"


def _kind_of_values(column: pd.Series) -> str:
    values = column.to_numpy(dtype=object)
    kind = types.infer_dtype(values, skipna=True)
    if kind in NUMBER_KINDS:
        return "boxed number"
    if kind in DATE_KINDS:
        return "date"
    if kind == "string":
        return _kind_of_strings(list(values[pd.notna(values)][:SAMPLE_ROWS]))
    for value in values:
        if not types.is_hashable(value):
            raise TypeError(
                f"Column {column.name!r} holds a {type(value).__name__}: "
                "each cell of the argument must be a string, a date or a number"
            )
    return "category"


def _kind_of_strings(sample: list[str]) -> str:
    """A CSV reader leaves dates as text, and likewise numbers among which a marker such as "?" stands."""
    distinct = list(set(sample))
    if len(distinct) > 20 and pd.notna(pd.to_numeric(distinct, errors="coerce")).mean() > 0.9:
        return "boxed number"
    dashed = distinct and all(text[4:5] == "-" for text in distinct)
    return "date" if dashed and pd.notna(_parse_dates(distinct)).all() else "category"


_parse_dates = partial(pd.to_datetime, utc=True, errors="coerce", format="ISO8601")


def _numeric_parts(kinds: Array) -> list[Pipeline]:
    parts = []
    if len(numbers := np.flatnonzero(kinds == "number")):
        parts.append(chain(_take(numbers), methodcaller("fillna", np.nan), _floats, *_FINITE))
    if len(boxed := np.flatnonzero(kinds == "boxed number")):
        parts.append(chain(_take(boxed), methodcaller("apply", pd.to_numeric, errors="coerce"), _floats, *_FINITE))
    for position in np.flatnonzero(kinds == "duration"):
        parts.append(chain(*_series(position), pd.to_timedelta, *_days()))
    for position in np.flatnonzero(kinds == "date"):
        fields = [(name, chain(attrgetter(f"dt.{name}"), _floats, as_column)) for name in CALENDAR]
        elapsed = chain(methodcaller("sub", pd.Timestamp(0, unit="s", tz="UTC")), *_days())
        parts.append(chain(*_series(position), _parse_dates, FeatureUnion([("days", elapsed), *fields])))
    return parts


def _take(positions: Any) -> Any:
    return methodcaller("take", positions, axis=1)


def _series(position: Any) -> list[Any]:
    return [_take([position]), methodcaller("squeeze", axis=1)]


def _days() -> list[Any]:
    return [methodcaller("div", pd.Timedelta(days=1)), _floats, as_column]


def _categories(frame: pd.DataFrame, positions: Array) -> Pipeline:
    """One vocabulary serves all columns, so that the cells are looked up in one call.

    A value that occurs once, such as an identifier, teaches nothing and is coded like a missing one.
    """
    cells = [_take(positions), methodcaller("to_numpy", dtype=object), methodcaller("ravel")]
    codes, values = pd.factorize(chain(*cells).transform(frame))
    repeated = values[np.bincount(codes[codes >= 0], minlength=len(values)) > 1]
    vocabulary = pd.Index(sorted(repeated, key=str), dtype=object, tupleize_cols=False)
    return chain(
        *cells,
        partial(pd.Index, dtype=object, tupleize_cols=False),
        vocabulary.get_indexer,
        methodcaller("reshape", -1, len(positions)),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=MAX_CATEGORIES),
    )


def _varying(x: Array) -> Array:
    """The columns that are not constant; the first one if all are."""
    missing = np.isnan(x)
    varies = (np.fmin.reduce(x) < np.fmax.reduce(x)) | (missing.any(axis=0) & ~missing.all(axis=0))
    return np.flatnonzero(varies) if varies.any() else np.array([0])
