"""Search quality through a real pool of 16 slots, beside quality.py's simulation of 16 trials in flight.

    python pool_quality.py [--algo auto] [--seeds 12] [--seconds 0.3]

`mongod` must be on PATH. Trials sleep for a log-normal time around `--seconds`, as in the simulation, which gets four
times the seeds. It prints the mean log10 of the best loss after 100 trials, with its standard error, and how many
times fewer trials the pool needs than the simulation.
"""

from __future__ import annotations

import argparse
import functools
import subprocess
import sys
import tempfile
import time

import numpy as np
from problems import PROBLEMS, Problem, flat

import hpo_mongo

SLOTS = 16
NAMES = ("ellipsoid-6", "rosenbrock-5", "model-choice", "model-choice-wide")


@functools.cache
def problem(name: str) -> Problem:
    return PROBLEMS[name]()


def objective(name: str, seconds: float, point: dict) -> float:
    time.sleep(seconds * np.random.default_rng().lognormal(0, 0.5))
    return problem(name).loss(flat(point))


def summary(runs: list[np.ndarray]) -> str:
    finals = np.log10([run[-1] for run in runs])
    return f"{finals.mean():10.2f} ± {finals.std(ddof=1) / np.sqrt(len(finals)):.2f}"


def main() -> None:
    # Imported here, so that the trials' processes need none of them.
    from quality import TRIALS, best_so_far, trial_ratio
    from scipy.stats import trim_mean
    from tuners import hp_space

    from hpo_mongo.storage.server import LocalMongod

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--algo", default="auto")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=0.3)
    args = parser.parse_args()

    def on_pool(url: str, name: str, seed: int) -> np.ndarray:
        trials, space = hpo_mongo.MongoTrials(url, f"{name}-{seed}"), hp_space(hpo_mongo.hp, problem(name).params)
        fn, algo = functools.partial(objective, name, args.seconds), getattr(hpo_mongo, args.algo).suggest
        hpo_mongo.fmin(fn, space, algo, TRIALS, trials=trials, rstate=seed, verbose=False)
        return np.minimum.accumulate([t["result"]["loss"] for t in sorted(trials, key=lambda t: t["refresh_time"])])

    print(f"{'problem':22}{'pool':>17}{'simulation':>17}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder, LocalMongod(folder) as server:
        command = [sys.executable, "-m", "hpo_mongo_workers", f"--mongo={server.url()}", f"--slots={SLOTS}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
            try:
                for name in NAMES:
                    on_pool(server.url(), name, args.seeds)  # starts the children, which takes longer than a trial
                    real = [on_pool(server.url(), name, seed) for seed in range(args.seeds)]
                    tuner = f"hpo_mongo:{args.algo}"
                    simulated = [best_so_far(tuner, problem(name), seed, SLOTS) for seed in range(4 * args.seeds)]
                    ratio = trial_ratio(trim_mean(real, 0.25), trim_mean(simulated, 0.25))
                    print(f"{name:22}{summary(real)}{summary(simulated)}{ratio:7.2f}x", flush=True)
            finally:
                worker.terminate()


if __name__ == "__main__":
    main()
