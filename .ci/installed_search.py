"""Run a driver and a worker from an installation that has no extras."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import hpo_mongo
from hpo_mongo import MongoTrials, fmin, hp, tpe
from hpo_mongo.storage.server import LocalMongod

assert Path(hpo_mongo.__file__).is_relative_to(sys.prefix), hpo_mongo.__file__

# A user's module may have the name of the folder that hpo-worker's source is kept in.
Path("workers.py").write_text("def objective(x):\n    return (x - 1) ** 2\n")
objective = importlib.import_module("workers").objective

with tempfile.TemporaryDirectory() as folder, LocalMongod(folder) as server:
    command = [Path(sys.executable).with_name("hpo-worker"), f"--mongo=127.0.0.1:{server.port}/hpo"]
    with subprocess.Popen(command, cwd=folder) as worker:
        try:
            trials = MongoTrials(f"mongo://127.0.0.1:{server.port}/hpo/jobs", exp_key="installed")
            space = hp.uniform("x", -5, 5)
            best = fmin(objective, space, tpe.suggest, 30, timeout=60, trials=trials, rstate=0, verbose=False)
        finally:
            worker.terminate()
    assert trials.statuses() == ["ok"] * 30, trials.statuses()
    assert min(trials.losses()) == objective(best["x"])
    print(f"A worker ran 30 trials; the best is {best}.")
