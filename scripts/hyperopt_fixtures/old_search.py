"""The searches behind the fixtures. `make` runs this under real hyperopt."""

import contextlib
import itertools
import pickle
import threading

import numpy as np
from hyperopt import STATUS_FAIL, STATUS_OK, Domain, FMinIter, Trials, fmin, hp, rand
from hyperopt.mongoexp import MongoTrials, MongoWorker

SPACE = {
    "x": hp.uniform("x", -5, 5),
    "model": hp.choice("model", [{"kind": "linear"}, {"kind": "tree", "depth": hp.quniform("depth", 1, 8, 1)}]),
}
OWNER = ("node:1",)
calls = itertools.count()


def objective(point):
    """Of each ten calls, the fourth raises and the sixth reports a failure."""
    call = next(calls) % 10
    if call == 3:
        raise ValueError("diverged")
    if call == 5:
        return {"status": STATUS_FAIL}
    loss = (point["x"] - 1) ** 2 + point["model"].get("depth", 4)
    curve = pickle.dumps([loss + 2, loss + 1, loss])
    return {"status": STATUS_OK, "loss": loss, "kind": point["model"]["kind"], "attachments": {"curve": curve}}


def search(trials, seed, **options):
    fmin(objective, SPACE, rand.suggest, 10, trials=trials, rstate=np.random.default_rng(seed), **options)


def work(url, exp_key):
    worker = MongoWorker(MongoTrials(url).handle, poll_interval=1, exp_key=exp_key, logfilename=None)
    for _ in range(10):
        with contextlib.suppress(ValueError):
            worker.run_one(OWNER, reserve_timeout=60)


def search_in_mongo(url, exp_key, seed):
    trials, worker = MongoTrials(url, exp_key=exp_key), threading.Thread(target=work, args=(url, exp_key))
    worker.start()
    search(trials, seed, max_queue_len=10, verbose=False)
    worker.join()
    return trials


def main(url, saved):
    trials = Trials()
    trials.attachments["notes"] = b"first run"
    trials.attachments["space"] = SPACE
    search(trials, 0, catch_eval_exceptions=True, trials_save_file=saved, verbose=False)

    search_in_mongo(url, None, 1)
    trials = search_in_mongo(url, "exp1", 2)
    trials.attachments["notes"] = b"first run"
    # Three more are queued, and one of those is claimed by a worker that never comes back.
    driver = FMinIter(rand.suggest, Domain(objective, SPACE), trials, np.random.default_rng(3), max_queue_len=3)
    driver.run(3, block_until_done=False)
    trials.handle.reserve(OWNER, exp_key="exp1")
