"""Tune a classifier of handwritten digits on several workers.

With a mongod on PATH, `hpo-worker` processes take trials from a scratch database, as they would on a cluster.
Without one, `fmin` runs the same workers on this machine.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from hpo_mongo import MongoTrials, Trials, fmin, hp, tpe
from hpo_mongo.storage.server import LocalMongod

MODELS = {"svm": SVC, "neighbours": KNeighborsClassifier}
SPACE = hp.choice(
    "model",
    [
        {"model": "svm", "C": hp.float("C", 1e-2, 1e3, log=True), "gamma": hp.float("gamma", 1e-6, 1e-2, log=True)},
        {
            "model": "neighbours",
            "n_neighbors": hp.int("n_neighbors", 1, 50, log=True),
            "weights": hp.choice("weights", ["uniform", "distance"]),
        },
    ],
)
images, digits = load_digits(return_X_y=True)


def error_rate(params):
    options = dict(params)
    model = MODELS[options.pop("model")](**options)
    return 1 - cross_val_score(model, images, digits, cv=3).mean()


@contextlib.contextmanager
def scratch_cluster(n_workers):
    """Start a database and its workers, and give the URL."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(LocalMongod(folder, auth=True)).url()
        # Other users can read a command line, so the password travels in the environment.
        environment = os.environ | {"HPO_MONGO_URL": url, "OMP_NUM_THREADS": "1"}
        command = [os.path.join(sysconfig.get_path("scripts"), "hpo-worker")]
        log = stack.enter_context(open(os.path.join(folder, "workers.log"), "w"))
        for _ in range(n_workers):
            worker = stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.callback(worker.terminate)
        yield url


def tune(trials, max_evals, **options):
    fmin(error_rate, SPACE, algo=tpe.suggest, max_evals=max_evals, trials=trials, rstate=0, **options)
    print(f"Best of {len(trials)} trials: {1 - trials.best_trial['result']['loss']:.2%} accuracy with")
    print(trials.best_params)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--trials", type=int, default=40)
    options = parser.parse_args()
    # A plain SIGTERM would skip the clean-up and leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if shutil.which("mongod"):
        print(f"Tuning through a scratch mongod, with {options.workers} hpo-worker processes.")
        with scratch_cluster(options.workers) as url:
            tune(MongoTrials(url, exp_key="digits"), options.trials)
    else:
        print(f"There is no mongod on PATH: tuning on the embedded pool, with {options.workers} workers.")
        tune(Trials(), options.trials, n_workers=options.workers)


if __name__ == "__main__":
    main()
