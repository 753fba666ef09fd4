"""`cv_results_`, from the results of trials."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hpo_mongo.documents import Result


def cv_results(results: Sequence[Result], error_score: float) -> dict[str, Any]:
    """A row for each result. A candidate that could not be fitted at all has `error_score` for each score."""
    rows, candidates = [result["cv_results"] for result in results], [result["params"] for result in results]
    table: dict[str, Any] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        missing = np.nan if key.endswith("_time") or key.startswith("std_") else error_score
        table[key] = np.array([row.get(key, missing) for row in rows], dtype=float)
        if key.startswith("mean_test_"):
            losses = np.where(np.isnan(table[key]), np.inf, -table[key])
            table[f"rank{key.removeprefix('mean')}"] = rankdata(losses, method="min").astype(np.int32)
    for name in dict.fromkeys(name for params in candidates for name in params):
        table[f"param_{name}"] = _column(name, candidates)
    return {**table, "params": candidates}


def _column(name: str, candidates: Sequence[dict[str, Any]]) -> Any:
    """A parameter's values, masked where a conditional space leaves it out."""
    values = {row: params[name] for row, params in enumerate(candidates) if name in params}
    numeric = all(isinstance(value, Real) for value in values.values())
    blank = np.empty(len(candidates), np.array(list(values.values())).dtype if numeric else object)
    column: Any = np.ma.MaskedArray(blank, mask=True)
    for row, value in values.items():
        column[row] = value
    return column
