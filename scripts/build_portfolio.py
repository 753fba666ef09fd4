"""Build the AutoML knowledge file from a folder of tables.

    python scripts/build_portfolio.py DATASETS [--cache FOLDER] [--output FILE] [--leave-out NAME ...]

DATASETS holds index.csv (columns folder, name, task) and learn/NAME.csv.gz, each with a `target` column. Only the
tables of the `learn` folder are read. Every candidate pipeline runs on every table, which takes about 15 seconds a
table and should have a core to itself; --cache keeps those results. A portfolio is then grown by adding the pipeline
that most lowers the test error of the tables' ensembles for its cost.
"""

from __future__ import annotations

import argparse
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from portfolio_candidates import CANDIDATES
from portfolio_matrix import Matrix, measure

from hpo_mongo.automl import ensemble
from hpo_mongo.automl.knowledge import SHIPPED, Knowledge, Record
from hpo_mongo.automl.metafeatures import meta_features
from hpo_mongo.automl.metric import Metric

BEST_PER_TABLE = 3
PICKS = 10
OVERHEAD_SECONDS = 0.1
COST_POWER = 0.5
ERROR_FLOOR = 0.03


class Judge:
    """The test error of an ensemble of some candidates on one table, from the stored predictions."""

    def __init__(self, matrix: Matrix) -> None:
        task, runs = matrix.task, [run for run in matrix.runs if run.config in CANDIDATES]
        self._valid, self._test = Metric.smooth(task), Metric.smooth(replace(task, y=matrix.y_test))
        self._test_rows = np.arange(len(matrix.y_test))
        self._row_of = {CANDIDATES.index(run.config): row for row, run in enumerate(runs)}
        self._out_of_fold = np.array([self._valid.summary(run.out_of_fold, task.validated) for run in runs])
        self._tests = np.array([self._test.summary(run.test, self._test_rows) for run in runs])
        self.seconds = {CANDIDATES.index(run.config): run.seconds for run in runs}

    def weights(self, candidates: list[int]) -> dict[int, float]:
        present = [candidate for candidate in candidates if candidate in self._row_of]
        stack, rows = self._out_of_fold[[self._row_of[c] for c in present]], self._valid.task.validated
        counts = ensemble.pick(stack, lambda summaries: self._valid.losses(summaries, rows), PICKS)
        return dict(zip(present, counts / counts.sum(), strict=True))

    def log_error(self, candidates: list[int]) -> float:
        weights = self.weights(candidates)
        summary = sum(weight * self._tests[self._row_of[candidate]] for candidate, weight in weights.items())
        # A table that is all but solved would otherwise outvote the rest with ratios of tiny log losses.
        floor = ERROR_FLOOR if self._valid.task.n_classes else 0.0
        return float(np.log(self._test.losses(summary[None], self._test_rows)[0] + floor))


def grow_portfolio(judges: list[Judge]) -> list[int]:
    """It starts with the first candidate, a boosting that makes something of any table in any time."""
    chosen, left = [0], sorted({candidate for judge in judges for candidate in judge.seconds} - {0})
    cost = {c: OVERHEAD_SECONDS + np.mean([j.seconds[c] for j in judges if c in j.seconds]) for c in left}
    while left:
        before = np.array([judge.log_error(chosen) for judge in judges])
        gains = {c: before - [judge.log_error([*chosen, c]) for judge in judges] for c in left}
        # The signed root keeps one table's windfall from outweighing small gains on all the others.
        worth = {c: np.mean(np.sign(g) * np.abs(g) ** 0.75) / cost[c] ** COST_POWER for c, g in gains.items()}
        chosen.append(max(left, key=worth.__getitem__))
        left.remove(chosen[-1])
    return chosen


def build(matrices: dict[str, Matrix]) -> Knowledge:
    judges = {name: Judge(matrix) for name, matrix in matrices.items()}
    portfolios, records = {}, []
    for kind in sorted({matrix.task.kind for matrix in matrices.values()}):
        order = grow_portfolio([judges[name] for name, matrix in matrices.items() if matrix.task.kind == kind])
        portfolios[kind] = [CANDIDATES[candidate] for candidate in order]
    for name, matrix in matrices.items():
        weights = judges[name].weights(list(range(len(CANDIDATES))))
        best = sorted(filter(weights.get, weights), key=weights.__getitem__, reverse=True)[:BEST_PER_TABLE]
        features = {key: round(value, 3) for key, value in meta_features(matrix.task).items()}
        records.append(Record(name, matrix.task.kind, features, [CANDIDATES[candidate] for candidate in best]))
    return Knowledge(portfolios, records)


def matrix_of(datasets: Path, name: str, task: str, cache: Path | None) -> Matrix:
    path = cache and cache / f"{name}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    print(f"Measuring {name}", flush=True)
    matrix = measure(pd.read_csv(datasets / "learn" / f"{name}.csv.gz"), task == "regression", CANDIDATES)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(matrix))
    return matrix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="NAME")
    args = parser.parse_args()
    index = pd.read_csv(args.datasets / "index.csv")
    tables = index[(index["folder"] == "learn") & ~index["name"].isin(args.leave_out)].itertuples()
    build({row.name: matrix_of(args.datasets, row.name, row.task, args.cache) for row in tables}).save(args.output)


if __name__ == "__main__":
    main()
