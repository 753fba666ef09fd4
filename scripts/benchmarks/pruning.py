"""Pruning: the training steps needed to reach the same final loss, on real learning curves (see curves.py).

    python pruning.py DATASETS CACHE [--algo auto] [--seeds 16] [--trials 40] [--best-step]

Every tuner gets the steps of `--trials` whole trials. Its curve is the best final loss of a completed trial against
the steps spent, as an interquartile mean over seeds. A ratio is the other tuner's steps over the pruner's, to reach
the worse of their two final losses. `optuna` is its TPE with its default pruner. A trial's final loss is that of its
last step or, with --best-step, of its best, as when the best checkpoint is kept.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

import curves
import numpy as np
from quality import trial_ratio
from scipy.stats import gmean, trim_mean
from tuners import OptunaStyle, draw, hp_space

import hpo_mongo
from hpo_mongo import pruners

PRUNERS = {"Median": pruners.Median(), "ASHA": pruners.ASHA(), "Hyperband": pruners.Hyperband()}
MOST_TRIALS = 400


class Meter:
    """Replays curves, and notes the best final loss after each step that was spent."""

    def __init__(self, table: curves.Curves, trials: int) -> None:
        self.table, self.spent = table, 0
        self.best = np.full(trials * table.losses.shape[-1], table.losses[..., -1].max())

    def train(self, point: dict, report: Callable[[float, int], None]) -> float:
        curve = self.table.curve(point).tolist()
        for step, loss in enumerate(curve, 1):
            self.spent += 1
            if step < len(curve):
                report(loss, step)
        self.best[self.spent - 1 :] = np.minimum(self.best[self.spent - 1 :], curve[-1])
        return curve[-1]

    @property
    def done(self) -> bool:
        return self.spent >= len(self.best)


def ours(meter: Meter, algo: Callable, pruner: pruners.Pruner | None, seed: int) -> np.ndarray:
    space = hp_space(hpo_mongo.hp, meter.table.params)
    options = {"pruner": pruner, "rstate": seed, "verbose": False, "early_stop_fn": lambda _: (meter.done, [])}
    hpo_mongo.fmin(lambda point: meter.train(point, hpo_mongo.report), space, algo, MOST_TRIALS, **options)
    return meter.best


def optuna(meter: Meter, seed: int) -> np.ndarray:
    from optuna import TrialPruned
    from optuna.trial import TrialState

    def report(loss: float, step: int) -> None:
        trial.report(loss, step)
        if trial.should_prune():
            raise TrialPruned

    study = OptunaStyle("optuna", "tpe", meter.table.params, seed).study
    while not meter.done and (trial := study.ask()).number < MOST_TRIALS:
        try:
            study.tell(trial, meter.train(draw(trial, meter.table.params), report))
        except TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
    return meter.best


def typical(runs: list[np.ndarray]) -> list[float]:
    return list(trim_mean(runs, 0.25))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--algo", default="auto")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--pruners", nargs="+", choices=PRUNERS, default=list(PRUNERS))
    parser.add_argument("--best-step", action="store_true")
    args = parser.parse_args()
    algo, seeds, rows = getattr(hpo_mongo, args.algo).suggest, range(args.seeds), []
    print(f"{'':26}" + "".join(f"{name:>22}" for name in args.pruners))
    print(f"{'times fewer steps than':26}" + f"{'unpruned':>14}{'optuna':>8}" * len(args.pruners))
    for model, name in ((model, name) for model, names in curves.TABLES.items() for name in names):
        table = curves.load(model, name, args.datasets, args.cache)
        if args.best_step:
            table = curves.Curves(table.params, np.minimum.accumulate(table.losses, axis=-1))
        unpruned = typical([ours(Meter(table, args.trials), algo, None, seed) for seed in seeds])
        peer = typical([optuna(Meter(table, args.trials), seed) for seed in seeds])
        each = [typical([ours(Meter(table, args.trials), algo, PRUNERS[p], s) for s in seeds]) for p in args.pruners]
        rows.append([(trial_ratio(curve, unpruned), trial_ratio(curve, peer)) for curve in each])
        print(f"{model + '-' + name:26}" + "".join(f"{a:13.2f}x{b:7.2f}x" for a, b in rows[-1]), flush=True)
    print(f"{'geometric mean':26}" + "".join(f"{a:13.2f}x{b:7.2f}x" for a, b in gmean(rows)))


if __name__ == "__main__":
    main()
