"""Warm starts: the trials needed to reach the loss that a cold start has after 50.

    python warm_start.py DATASETS CACHE [--algo auto] [--seeds 16]

Each task of a family is left out in turn, and the past is one cold 50-trial search on each of the others. The
families are the quality benchmark's HPOLib and HPOBench tables, and LightGBM on eight data sets (see curves.py).
A misleading past is the same, searched for its highest loss. Curves are interquartile means over seeds. `optuna` is
its TPE with the best point of each past task enqueued first, since it has no warm start of its own.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

import curves
import numpy as np
from problems import PROBLEMS, Problem, flat
from quality import trial_ratio
from scipy.stats import gmean, trim_mean
from tuners import OptunaStyle, draw, hp_space

import hpo_mongo

TRIALS = 50


def search(problem: Problem, algo: Callable, seed: int, sign: int = 1, past: list | None = None) -> hpo_mongo.Trials:
    trials, space = hpo_mongo.Trials(), hp_space(hpo_mongo.hp, problem.params)
    options = {"trials": trials, "rstate": seed, "verbose": False, "warm_start": past}
    hpo_mongo.fmin(lambda point: sign * problem.loss(flat(point)), space, algo, TRIALS, **options)
    return trials


def optuna_losses(problem: Problem, seed: int, past: list) -> list[float]:
    study = OptunaStyle("optuna", "tpe", problem.params, seed).study
    for trials in past:
        best = flat(trials.best_params)
        study.enqueue_trial({name: v if isinstance(v, str) else int(v) for name, v in best.items()})
    study.optimize(lambda trial: problem.loss(draw(trial, problem.params)), n_trials=TRIALS)
    return [trial.value for trial in study.trials]


def typical(runs: list[list[float]]) -> list[float]:
    return list(trim_mean(np.minimum.accumulate(runs, axis=1), 0.25))


def measure(family: dict[str, Problem], algo: Callable, seeds: int) -> dict[str, list[float]]:
    """For each task, the cold start's trials over those of the warm start, the misled one and Optuna's."""
    cold = {name: [search(task, algo, seed) for seed in range(seeds)] for name, task in family.items()}
    wrong = {name: [search(task, algo, seed, -1) for seed in range(min(seeds, 4))] for name, task in family.items()}
    ratios = {}
    for name, task in family.items():
        others = [other for other in family if other != name]
        pasts = [[cold[other][seed] for other in others] for seed in range(seeds)]
        lies = [[wrong[other][seed % 4] for other in others] for seed in range(seeds)]
        runs = (
            [search(task, algo, seed, past=past).losses() for seed, past in enumerate(pasts)],
            [search(task, algo, seed, past=past).losses() for seed, past in enumerate(lies)],
            [optuna_losses(task, seed, past) for seed, past in enumerate(pasts)],
        )
        baseline = typical([trials.losses() for trials in cold[name]])
        ratios[name] = [trial_ratio(typical(each), baseline) for each in runs]
        print(f"{name:28}" + "".join(f"{ratio:11.2f}x" for ratio in ratios[name]), flush=True)
    return ratios


def families(datasets: Path, cache: Path) -> list[dict[str, Problem]]:
    tables = [
        {name: make() for name, make in PROBLEMS.items() if name.startswith(kind)} for kind in ("hpolib", "hpobench")
    ]
    recorded = {name: curves.load("lightgbm", name, datasets, cache) for name in curves.TABLES["lightgbm"]}
    return [*tables, {f"lightgbm-{name}": table.problem() for name, table in recorded.items()}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--algo", default="auto")
    parser.add_argument("--seeds", type=int, default=16)
    args = parser.parse_args()
    print(f"{'times fewer trials than cold':28}{'warm':>12}{'misled':>12}{'optuna':>12}")
    algo, rows = getattr(hpo_mongo, args.algo).suggest, {}
    for family in families(args.datasets, args.cache):
        rows |= measure(family, algo, args.seeds)
    print(f"{'geometric mean':28}" + "".join(f"{mean:11.2f}x" for mean in gmean(list(rows.values()))))


if __name__ == "__main__":
    main()
