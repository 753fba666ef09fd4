"""The CPU time of single suggestions, by optimizer, number of parameters and size of the history.

    python latency.py [--algos tpe gp auto smac] [--dims 10 100] [--trials 100 1000 100000] [--objectives 2]

Random search fills the history, and then each optimizer in turn adds --calls trials to it through `fmin`.
A cell is the median and the longest suggestion in milliseconds, then the optimizer's first, which is counted
apart because it reads the whole history once.
"""

from __future__ import annotations

import argparse
import time
from functools import partial
from statistics import median
from typing import Any

from overhead import loss, mixed_params
from problems import Point
from tuners import hp_space

import hpo_mongo


def result(objectives: int, point: Point) -> dict[str, Any]:
    losses = [loss(point), *((point["p0"] - 2 * i) ** 2 for i in range(1, objectives))]
    return {"status": "ok", "losses": losses}


def milliseconds(search: Any, name: str, max_evals: int) -> list[float]:
    suggest, times = getattr(hpo_mongo, name).suggest, []

    def timed(*args: Any) -> Any:
        start = time.process_time()
        docs = suggest(*args)
        times.append(1000 * (time.process_time() - start))
        return docs

    search(algo=timed, max_evals=max_evals)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--algos", nargs="+", default=["tpe", "gp", "auto", "smac"])
    parser.add_argument("--dims", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 800, 100_000])
    parser.add_argument("--objectives", type=int, default=1)
    parser.add_argument("--calls", type=int, default=25)
    args = parser.parse_args()
    print(f"{'dims':>5}{'trials':>8}" + "".join(f"{name:>22}" for name in args.algos))
    for dims in args.dims:
        space, objective = hp_space(hpo_mongo.hp, mixed_params(dims)), partial(result, args.objectives)
        search = partial(hpo_mongo.fmin, objective, space, rstate=0, verbose=False)
        for name in args.algos:
            milliseconds(search, name, 8)  # pays for lazy imports
        for size in args.trials:
            trials = hpo_mongo.Trials()
            search(algo=hpo_mongo.rand.suggest, max_evals=size, trials=trials)
            cells = []
            for name in args.algos:
                first, *rest = milliseconds(partial(search, trials=trials), name, len(trials) + args.calls)
                cells.append(f"{median(rest):8.1f}{max(rest):7.1f}{first:7.0f}")
            print(f"{dims:5}{size:8}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
