"""The pipelines of a fit as a table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from hpo_mongo import STATUS_FAIL, STATUS_OK, space_eval
from hpo_mongo.automl.library import Library, Member
from hpo_mongo.documents import error_of, vals_of


def leaderboard(library: Library, weights: Mapping[Member, float], trials: Any, space: Any) -> pd.DataFrame:
    results = dict(library.results)
    for doc in trials.failed:
        if not doc.get("written_off"):
            results[doc["tid"]] = {
                "status": STATUS_FAIL,
                "failure": ": ".join(error_of(doc) or ()),
                "pipeline": space_eval(space, vals_of(doc)),
                "seconds": doc.get("duration", math.nan),
            }
    weight_of = {member.tid: weight for member, weight in weights.items()}
    rows = [
        {
            "tid": tid,
            "learner": result["pipeline"]["learner"]["name"],
            "features": result["pipeline"]["features"]["name"],
            "score": -result["loss"] if result["status"] == STATUS_OK else math.nan,
            "weight": weight_of.get(tid, 0.0),
            "seconds": result["seconds"],
            "status": result["status"],
            "failure": result.get("failure"),
            "pipeline": result["pipeline"],
        }
        for tid, result in results.items()
    ]
    return pd.DataFrame(rows).sort_values("score", ascending=False, kind="stable", ignore_index=True)
