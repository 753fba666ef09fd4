"""Run a search on a replica set while workers, drivers and the primary are killed and frozen and connections cut.

The seed fixes the order of the faults, their victims and their lengths. The timing is the machine's.
"""

import argparse
import collections
import contextlib
import random
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pymongo
from faults.pool import pid_of
from faults.replicas import ReplicaSet
from support.processes import Processes
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, MongoTrials

WORKERS, DRIVERS, LEASE = 3, 2, 2.0
DECK = {
    "kill_worker": 2,
    "terminate_worker": 1,
    "freeze_worker": 4,
    "kill_driver": 1,
    "freeze_driver": 1,
    "cut_connections": 2,
    "lose_reply": 2,
    "kill_primary": 1,
    "freeze_primary": 1,
}
DRIVER = """
    import os, sys, time
    from hpo_mongo import MongoTrials, current_trial, fmin, hp, tpe

    url, folder, budget = sys.argv[1], sys.argv[2], int(sys.argv[3])

    def objective(point):
        trial = current_trial()
        with open(f"{folder}/progress", "ab") as file:
            file.write(b".")
        # A slow rerun is still under way when a frozen worker wakes with its stale result.
        time.sleep(0.06 + 0.2 * point["y"] if trial.attempt == 1 else 2)
        while trial.current_trial["slot"] >= budget - 3 and not os.path.exists(f"{folder}/calm"):
            time.sleep(0.05)
        model = bytes([trial.tid % 256]) * (50_000 if trial.tid % 10 == 0 else 1)
        return {"status": "ok", "loss": point["x"], "by": [os.getppid(), trial.attempt], "model": model}

    trials = MongoTrials(url, exp_key="chaos")
    print("is ready")
    space = {name: hp.uniform(name, 0, 1) for name in "xy"}
    fmin(objective, space, tpe.suggest, budget, trials=trials, rstate=0, verbose=False)
"""


def signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Storm:
    def __init__(self, folder, replicas, processes, trials, seed):
        self.folder, self.replicas, self.processes, self.trials = folder, replicas, processes, trials
        self.random = random.Random(seed)
        self.dealt = collections.Counter()
        self.problems = []
        self._repairs = []
        self._server_repair = None
        self._victims = set()
        (folder / "progress").touch()
        self.workers = [self._worker() for _ in range(WORKERS)]
        self.drivers = [self._driver() for _ in range(DRIVERS)]

    def _worker(self):
        return self.processes.worker(self.replicas.url, f"--lease={LEASE}", "--slots=3")

    def _driver(self):
        return self.processes.script(DRIVER, self.replicas.url, self.folder, self.trials)

    def run(self, faults):
        deck = [name for name, copies in DECK.items() for _ in range(copies)]
        for number in range(faults):
            if number % len(deck) == 0:
                self.random.shuffle(deck)
            due = (number + 1) / (faults + 1) * (self.trials - 3)
            self._tend_until(lambda due=due: (self.folder / "progress").stat().st_size >= due)
            name = deck[number % len(deck)]
            getattr(self, name)()
            self.dealt[name] += 1
        (self.folder / "calm").touch()
        self._tend_until(lambda: not self._repairs and all(driver.returncode == 0 for driver in self.drivers))

    def _tend_until(self, condition):
        wait_until(lambda: self._tend() or condition(), "the search to move on", timeout=150)

    def _tend(self):
        """Undo the faults that are over, and replace what has ended, as a scheduler would."""
        for repair in [repair for repair in self._repairs if repair[0] < time.monotonic()]:
            self._finish(repair)
        for group, start in ((self.workers, self._worker), (self.drivers, self._driver)):
            for index, process in enumerate(group):
                if process.returncode is None or (process.returncode == 0 and group is self.drivers):
                    continue
                no_primary_at_start = "is ready" not in process.output and "Cannot reach" in process.output
                if process not in self._victims and not no_primary_at_start:
                    self.problems.append(f"A process ended by itself:\n{process.output[-2000:]}")
                group[index] = start()

    def _later(self, seconds, action):
        self._repairs.append((time.monotonic() + seconds, action))
        return self._repairs[-1]

    def _finish(self, repair):
        if repair in self._repairs:
            self._repairs.remove(repair)
            repair[1]()

    def _end(self, group, number):
        victim = self.random.choice(group)
        self._victims.add(victim)
        victim.send(number, tree=number == signal.SIGTERM)

    def _freeze(self, pid):
        """Until about when its trials are being rerun."""
        process, seconds = [psutil.Process(pid)] if psutil.pid_exists(pid) else [], self.random.uniform(2.5, 4.5)
        signal_all(process, signal.SIGSTOP)
        return self._later(seconds, lambda: signal_all(process, signal.SIGCONT))

    def _primary(self):
        """Only one member is out at a time, so that a majority is left."""
        self._finish(self._server_repair)
        return self.replicas.primary()

    def kill_worker(self):
        self._end(self.workers, signal.SIGKILL)

    def terminate_worker(self):
        self._end(self.workers, signal.SIGTERM)

    def kill_driver(self):
        self._end(self.drivers, signal.SIGKILL)

    def freeze_worker(self):
        self._freeze(self.random.choice(self.workers).pid)

    def freeze_driver(self):
        self._freeze(self.random.choice(self.drivers).pid)

    def kill_primary(self):
        primary = self._primary()
        primary.kill()
        self._server_repair = self._later(self.random.uniform(0, 2), primary.start)

    def freeze_primary(self):
        self._server_repair = self._freeze(self._primary().pid)

    def cut_connections(self):
        for relay in self.replicas.relays:
            relay.cut()
        time.sleep(self.random.uniform(0, 0.5))
        for relay in self.replicas.relays:
            relay.restore()

    def lose_reply(self):
        claim, outcome = (b"findAndModify\0", b"book_time", b"$nin"), (b"findAndModify\0", b"duration")
        markers = self.random.choice([claim, outcome, (b"insert\0", b"slot")])
        relay = self.replicas.relays[self.replicas.members.index(self.replicas.primary())]
        relay.drop_reply(*markers, late=self.random.choice([0, 0.3]))


def outcome_writes(url):
    """How often the server's own log shows a trial's outcome being written, by trial."""
    with pymongo.MongoClient(url) as client:
        fields = ("o.duration", "o.diff.i.duration", "o.diff.u.duration")
        query = {"ns": "hpo.jobs", "op": "u", "$or": [{field: {"$exists": True}} for field in fields]}
        return collections.Counter(entry["o2"]["_id"] for entry in client.local["oplog.rs"].find(query))


def check_books(storm, docs):
    """What is wrong with the stored trials."""
    counted = [doc for doc in docs if not doc.get("written_off")]
    sizes = len(counted), len({doc["tid"] for doc in counted}), len({repr(doc["misc"]["vals"]) for doc in counted})
    if sizes != (storm.trials,) * 3:
        yield f"The numbers of trials, tids and points are {sizes}, not {storm.trials}."
    writes = outcome_writes(storm.replicas.url)
    for doc in docs:
        name, result, attempts = f"Trial {doc['tid']}", doc["result"], doc.get("attempts", [])
        if doc["state"] != JOB_STATE_DONE:
            if doc.get("cause") != "lost" or doc["lost"] != 3:
                yield f"{name} is in state {doc['state']}: {doc.get('error')}"
        elif writes[doc["_id"]] != 1:
            yield f"{name} had its outcome written {writes[doc['_id']]} times."
        elif not doc["owner"] or result["by"] != [pid_of(doc), len(attempts) + 1]:
            yield f"{name} holds the result of an attempt that had lost its lease."
        elif (result["loss"], set(result["model"])) != (doc["misc"]["vals"]["x"][0], {doc["tid"] % 256}):
            yield f"{name} holds another trial's result."


def acknowledged(processes):
    """The (tid, worker) of each result that a worker was told is stored."""
    pattern = re.compile(r"Trial (\d+) of 'chaos' finished")
    return [(int(tid), process.pid) for process in processes.started for tid in pattern.findall(process.output)]


def run(folder, trials, faults, seed):
    """A summary, and the list of problems."""
    started = time.monotonic()
    with ReplicaSet(folder / "set", relayed=True) as replicas, contextlib.closing(Processes(folder)) as processes:
        storm = Storm(folder, replicas, processes, trials, seed)
        storm.run(faults)
        replicas.primary()
        stored = MongoTrials(replicas.url, exp_key="chaos")
        with stored.handle.db.client:
            docs = stored._dynamic_trials
            problems = [*storm.problems, *check_books(storm, docs)]
        done = {(doc["tid"], doc["result"]["by"][0]) for doc in docs if doc["state"] == JOB_STATE_DONE}
        told = acknowledged(processes)
        problems += [f"The acknowledged result of trial {pair[0]} is missing." for pair in told if pair not in done]
    summary = {
        "trials": len(docs),
        "done": len(done),
        "acknowledged": len(told),
        "reruns": dict(collections.Counter(past["cause"] for doc in docs for past in doc.get("attempts", ()))),
        "stale attempts dropped": sum(process.output.count("is dropped") for process in processes.started),
        "faults": dict(storm.dealt),
        "seconds": round(time.monotonic() - started),
    }
    return summary, problems


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=210)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    folder = tempfile.TemporaryDirectory(prefix="hpo-chaos-")
    log = Path(tempfile.gettempdir(), f"{Path(folder.name).name}.log")
    print(f"The processes' output will be in {log}", flush=True)
    with folder, log.open("w") as file, contextlib.redirect_stdout(file):
        summary, problems = run(Path(folder.name), options.trials, options.faults, options.seed)
    print(*(f"{name}: {value}" for name, value in summary.items()), *problems, sep="\n")
    print(f"FAILED: {len(problems)} problems" if problems else "PASSED")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
