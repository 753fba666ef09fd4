"""The names in `hyperopt.utils` that other libraries, such as Ray Tune, call."""

from __future__ import annotations

from typing import Any

from hpo_mongo.pyll import Apply, Literal, dfs
from hpo_mongo.storage.store import utc_now

coarse_utcnow = utc_now


def use_obj_for_literal_in_memo(expr: Apply, obj: Any, lit: Any, memo: dict[Apply, Any]) -> dict[Apply, Any]:
    """Have the graph evaluate to `obj` wherever it holds the constant `lit`."""
    for node in dfs(expr):
        if isinstance(node, Literal) and node.obj is lit:
            memo.setdefault(node, obj)
    return memo
