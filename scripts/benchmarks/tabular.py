"""AutoML on real tables at equal time: test error, as a ratio to the first system named.

    python scripts/benchmarks/tabular.py DATASETS flaml hpo_mongo hpo_mongo@5 [--seconds 20] [--splits 1]

DATASETS holds index.csv (columns folder, name, task) and FOLDER/NAME.csv.gz, each with a `target` column. The tables
of the folder `check` are used, or those that --only names. `hpo_mongo@5` gives that system 5 seconds, and
`hpo_mongo-search` switches off that part (also -preprocessing, -meta_learning, -ensemble). `hpo_mongo+tpe` searches
with that optimizer. To measure on a table that the shipped knowledge has seen, pass --knowledge a file from
build_portfolio.py --leave-out.

Error is log loss for classes and RMSE for numbers, on a held-out quarter of the rows. Every system is pinned to one
core and gets the table as pandas reads it. `boosting` and `forest` are scikit-learn's defaults. Seconds spent in fit
are in brackets.
"""

from __future__ import annotations

import argparse
import importlib
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

Table = tuple[pd.DataFrame, bool]  # rows with a `target` column; whether it is a regression


def build(system: str, regression: bool, seconds: float, seed: int, knowledge: Path | None) -> Any:
    system, _, optimizer = system.partition("+")
    system, *parts_off = system.split("-")
    if system == "hpo_mongo":
        from hpo_mongo.automl import AutoClassifier, AutoRegressor

        kind, scoring = (
            (AutoRegressor, "neg_root_mean_squared_error") if regression else (AutoClassifier, "neg_log_loss")
        )
        parts = {"meta_learning": knowledge or True} | dict.fromkeys(parts_off, False)
        parts["algo"] = importlib.import_module(f"hpo_mongo.{optimizer}").suggest if optimizer else None
        return kind(
            time_budget=seconds, scoring=scoring, n_workers=1, random_state=seed, show_progressbar=False, **parts
        )
    if system == "flaml":
        from flaml import AutoML

        task, metric = ("regression", "rmse") if regression else ("classification", "log_loss")
        return AutoML(task=task, metric=metric, time_budget=seconds, n_jobs=1, seed=seed, verbose=0)
    family = {"boosting": "HistGradientBoosting", "forest": "RandomForest"}[system]
    model = getattr(ensemble, family + ("Regressor" if regression else "Classifier"))(random_state=seed)
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    strings = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((codes, strings), remainder="passthrough"), model)


def error(system: str, table: Table, seconds: float, seed: int, knowledge: Path | None) -> tuple[float, float]:
    rows, regression = table
    x, y = rows.drop(columns="target"), rows["target"]
    x_fit, x_test, y_fit, y_test = train_test_split(x, y, random_state=seed, stratify=None if regression else y)
    system, _, own_seconds = system.partition("@")
    model, start = build(system, regression, float(own_seconds or seconds), seed, knowledge), time.perf_counter()
    model.fit(x_fit, y_fit)
    spent = time.perf_counter() - start
    if regression:
        return metrics.root_mean_squared_error(y_test, model.predict(x_test)), spent
    return metrics.log_loss(y_test, model.predict_proba(x_test), labels=sorted(set(y))), spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--knowledge", type=Path)
    args = parser.parse_args()
    index = pd.read_csv(args.datasets / "index.csv", index_col="name")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"{'table':22}" + "".join(f"{system:>26}" for system in args.systems))
    errors = []
    for name in args.only or index.index[index["folder"] == "check"]:
        table = (
            pd.read_csv(args.datasets / index["folder"][name] / f"{name}.csv.gz"),
            index["task"][name] == "regression",
        )
        with threadpool_limits(1):
            runs = [
                [error(s, table, args.seconds, seed, args.knowledge) for seed in range(args.splits)]
                for s in args.systems
            ]
        means = np.mean(runs, axis=1)
        errors.append(means[:, 0])
        print(f"{name:22}" + "".join(f"{e:19.4g} ({spent:4.1f})" for e, spent in means), flush=True)
    ratios = np.array(errors) / np.array(errors)[:, :1]
    print(f"{'tables won':22}" + "".join(f"{wins:26}" for wins in (ratios < 1).sum(axis=0)))
    print(f"{'geometric mean':22}" + "".join(f"{ratio:26.3f}" for ratio in gmean(ratios)))


if __name__ == "__main__":
    main()
