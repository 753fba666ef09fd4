"""Racing against full 10-fold cross-validation, on real models.

    python racing.py [--datasets FOLDER] [--algo smac] [--seeds 16] [--configurations 60] [--only NAME ...]

Three problems use the small tables that ship with scikit-learn. --datasets adds three on larger ones.
The same optimizer runs twice per seed: scoring every configuration on all ten folds, and racing over the folds
with half as many fold evaluations. Whatever either reports as best is scored by full cross-validation. Curves are
interquartile means over seeds. The ratio is the fold evaluations that full cross-validation needs, over those that
racing needs, to get to the worse of their final losses and stay there.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean, trim_mean
from sklearn import datasets, model_selection, neighbors, preprocessing, svm, tree

import hpo_mongo
from hpo_mongo import Trials, current_trial, fmin, hp

FOLDS = 10
MOST_ROWS = 3000
FoldLoss = Callable[[dict[str, Any], int], float]


def support_vectors(params: dict[str, Any], x: np.ndarray) -> tuple[Any, np.ndarray]:
    return svm.SVR(**params), x


def decision_tree(params: dict[str, Any], x: np.ndarray) -> tuple[Any, np.ndarray]:
    return tree.DecisionTreeRegressor(random_state=0, **params), x


def neighbours(params: dict[str, Any], x: np.ndarray) -> tuple[Any, np.ndarray]:
    return neighbors.KNeighborsRegressor(params["k"], weights="distance"), x * params["weights"]


def neighbours_space(columns: int) -> dict[str, Any]:
    weights = [hp.float(f"w{i}", 0.03, 3, log=True) for i in range(columns)]
    return {"k": hp.int("k", 1, 100, log=True), "weights": weights}


SVM = {
    "C": hp.float("C", 1e-3, 30, log=True),
    "gamma": hp.float("gamma", 1e-5, 10, log=True),
    "epsilon": hp.float("epsilon", 1e-2, 2, log=True),
}
TREE = {
    "max_depth": hp.int("max_depth", 1, 12),
    "min_samples_leaf": hp.int("min_samples_leaf", 1, 100, log=True),
    "max_features": hp.float("max_features", 0.05, 1),
    "ccp_alpha": hp.float("ccp_alpha", 1e-5, 0.3, log=True),
    "splitter": hp.choice("splitter", ["best", "random"]),
}
PROBLEMS = {
    "svm-diabetes": (datasets.load_diabetes, support_vectors, SVM),
    "tree-cancer": (datasets.load_breast_cancer, decision_tree, TREE),
    "neighbours-diabetes": (datasets.load_diabetes, neighbours, neighbours_space(10)),
    "tree-power": ("power_plant", decision_tree, TREE),
    "neighbours-airfoil": ("airfoil", neighbours, neighbours_space(5)),
    "neighbours-housing": ("california_housing", neighbours, neighbours_space(8)),
}


def read_table(file: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(file).select_dtypes("number").dropna()
    table = table.sample(min(MOST_ROWS, len(table)), random_state=0)
    return table.drop(columns="target").to_numpy(), table["target"].to_numpy()


def fold_loss(name: str, folder: Path) -> FoldLoss:
    source, build, _ = PROBLEMS[name]
    x, y = map(
        preprocessing.scale, source(return_X_y=True) if callable(source) else read_table(folder / f"{source}.csv.gz")
    )
    folds = list(model_selection.KFold(FOLDS, shuffle=True, random_state=0).split(x))

    @cache
    def loss(items: tuple[tuple[str, Any], ...], fold: int) -> float:
        (model, rows), (train, test) = build(dict(items), x), folds[fold]
        return float(np.mean((model.fit(rows[train], y[train]).predict(rows[test]) - y[test]) ** 2))

    return lambda params, fold: loss(tuple(params.items()), fold)


def cross_validated(loss: FoldLoss, params: dict[str, Any]) -> float:
    return float(np.mean([loss(params, fold) for fold in range(FOLDS)]))


def full(algo: Any, loss: FoldLoss, space: Any, steps: int, seed: int) -> np.ndarray:
    """The best loss after every ten fold evaluations."""
    trials = Trials()
    fmin(partial(cross_validated, loss), space, algo, steps, trials=trials, rstate=seed, verbose=False)
    return np.minimum.accumulate(trials.losses())


def raced(algo: Any, loss: FoldLoss, space: Any, steps: int, seed: int) -> list[float]:
    """The cross-validated loss of the reported best after every ten fold evaluations."""
    trials, curve = Trials(), []
    search = partial(fmin, algo=partial(algo, instances=FOLDS), trials=trials, rstate=seed, verbose=False)
    for step in range(1, steps + 1):
        search(lambda params: loss(params, current_trial().instance), space, max_evals=step * FOLDS)
        curve.append(cross_validated(loss, trials.best_params))
    return curve


def steps_to_stay_at(curve: np.ndarray, target: float) -> int:
    return 2 + int(np.flatnonzero(curve > target).max(initial=-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--algo", choices=["smac", "roar"], default="smac")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--configurations", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=list(PROBLEMS))
    parser.add_argument("--datasets", type=Path, help="a folder of NAME.csv.gz tables with a `target` column")
    args = parser.parse_args()
    available = [name for name, (source, _, _) in PROBLEMS.items() if callable(source) or args.datasets]
    if missing := set(args.only or ()) - set(available):
        parser.error(f"{', '.join(sorted(missing))} needs --datasets")
    algo, steps, ratios = getattr(hpo_mongo, args.algo).suggest, args.configurations, []
    print(f"{'problem':22}{'full':>10}{'full, 1/3':>12}{'raced, 1/3':>12}{'raced, 1/2':>12}{'ratio':>8}")
    for name in args.only or available:
        loss, space, third = fold_loss(name, args.datasets), PROBLEMS[name][2], steps // 3 - 1
        whole = trim_mean([full(algo, loss, space, steps, seed) for seed in range(args.seeds)], 0.25)
        race = trim_mean([raced(algo, loss, space, steps // 2, seed) for seed in range(args.seeds)], 0.25)
        target = max(whole[-1], race[-1])
        ratios.append(steps_to_stay_at(whole, target) / steps_to_stay_at(race, target))
        print(f"{name:22}{whole[-1]:10.4f}{whole[third]:12.4f}{race[third]:12.4f}{race[-1]:12.4f}{ratios[-1]:7.2f}x")
    print(f"{'geometric mean':68}{gmean(ratios):7.2f}x")


if __name__ == "__main__":
    main()
