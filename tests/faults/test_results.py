"""What an objective returns, prints and attaches, through a real worker."""

import os
import sys
import threading

import bson
import numpy as np
import pymongo
from pymongo import monitoring

from hpo_mongo import MongoTrials, current_trial


class Reads(monitoring.CommandListener):
    def __init__(self):
        self.bytes = 0

    def started(self, event):
        pass

    def succeeded(self, event):
        self.bytes += len(bson.encode(event.reply))

    def failed(self, event):
        pass


def test_odd_and_large_results_come_back_and_only_when_they_are_read(pool):
    class Model:
        weights = (1, 2)

    odd = {"flag": np.True_, "tags": {"a", "b"}, "by_class": {0: 0.5}, "shape": (3, 4), "count": 2**70, 7: "seven"}

    def objective(x):
        if current_trial().tid:
            return x
        large = {"array": np.arange(12_500_000), "text": "z" * 17_000_000}
        return {"status": "ok", "loss": np.float32(-1), "model": Model(), "lock": threading.Lock(), **odd, **large}

    pool.worker()
    reads = Reads()
    with pymongo.MongoClient(pool.url, event_listeners=[reads]) as client:
        jobs = client[pool.db.name].jobs
        pool.search(objective, 3, MongoTrials(jobs, "key"), return_argmin=True).result()
        trials = MongoTrials(jobs, "key")
        trials.refresh()
        result = trials.results[0]
        assert (trials.losses()[0], trials.statuses()[0]) == (-1, "ok")
        assert {key: (result[key], type(result[key])) for key in odd} == {k: (v, type(v)) for k, v in odd.items()}
        assert reads.bytes < 5_000_000

        assert np.array_equal(result["array"], np.arange(12_500_000))
        assert (len(result["text"]), result["model"].weights) == (17_000_000, (1, 2))
        assert "could not be pickled" in result["lock"]
        assert reads.bytes > 117_000_000


def test_no_attachment_costs_a_loss_or_a_worker(pool):
    def objective(x):
        tid = current_trial().tid
        attachments = [{"plot": b"\x89PNG", "table": {1: 2}}, ["plot.png"], {"caf\udce9.txt": b"named by the disk"}]
        return {"status": "ok", "loss": tid, "attachments": attachments[tid]}

    trials = pool.queue(objective, 3)
    pool.worker("--max-jobs=3").finish()
    trials.refresh()
    assert trials.losses() == [0, 1, 2]
    assert dict(trials.trial_attachments(trials.trials[0])) == {"plot": b"\x89PNG", "table": {1: 2}}
    assert trials.results[1]["attachments"] == ["plot.png"]
    assert list(trials.trial_attachments(trials.trials[2]).values()) == [b"named by the disk"]


def test_each_trial_keeps_the_end_of_its_own_output(pool):
    def objective(x):
        if current_trial().tid == 0:
            print("first line" + "." * 1_000_000)
            os.system("echo from a subprocess")
        else:
            print("only this", file=sys.stderr)
            os.write(1, b"\xff\x00")
        return x

    pool.queue(objective, 2)
    worker_output = pool.worker("--max-jobs=2").finish()
    long, short = (doc["output"] for doc in pool.docs())
    assert (len(long), long[-22:]) == (8192, "...\nfrom a subprocess\n")
    assert sorted(short) == sorted("only this\n\ufffd\0")
    assert "first line" in worker_output
