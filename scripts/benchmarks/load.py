"""The load that a pool puts on MongoDB, on a scratch mongod on loopback.

    python load.py history     # a claim and a refresh at 1,000 and at 100,000 finished trials
    python load.py idle        # the server's CPU and operations for 100 idle workers
    python load.py memory      # one hpo-worker's memory over 50,000 trials, and the server's cost of a trial
    python load.py claimers    # a search on 1,000 workers

`idle` and `claimers` run the real `Worker` class as threads of a few processes, and wait instead of evaluating. In
`idle` each has its own client. In `claimers` a process shares one, because pymongo's threads for 1,000 would fill two
cores. Costs are CPU time.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pymongo

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_RUNNING, Domain, MongoTrials, fmin, hp, rand
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.objective import Limits, publish
from hpo_mongo.execution.outcome import Outcome
from hpo_mongo.execution.supervisor import Environment
from hpo_mongo.execution.worker import Slot, Worker, WorkerOptions
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.server import LocalMongod

SPACE = {f"x{n}": hp.uniform(f"x{n}", 0, 1) for n in range(10)}
DOMAIN = Domain(lambda point: point["x0"], SPACE)
RESULT = {"status": "ok", "loss": 0.5}
PROCESSES = 4


class Server:
    def __init__(self, mongod: LocalMongod) -> None:
        self.url, self._process = mongod.url, psutil.Process(mongod.pid)
        self.client = pymongo.MongoClient(mongod.url())

    def status(self) -> dict:
        return self.client.admin.command("serverStatus")

    def _counters(self) -> dict[str, float]:
        return {
            "server": sum(self._process.cpu_times()[:2]),
            "client": time.process_time(),
            "wall": time.monotonic(),
            "operations": self.status()["network"]["numRequests"],
        }

    def cost_of(self, work: Callable[[], object]) -> dict[str, float]:
        before = self._counters()
        work()
        return {name: value - before[name] for name, value in self._counters().items()}

    def wait_for(self, collection: str, query: dict, n: int, seconds: float = 1800) -> None:
        deadline = time.monotonic() + seconds
        while self.client.hpo[collection].count_documents(query) < n:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{collection} never held {n} of {query}.")
            time.sleep(2)


def fill(url: str, n: int, **fields: object) -> MongoTrials:
    """Add n trials, queued unless `fields` say otherwise."""
    trials = MongoTrials(url, exp_key="load")
    fields["objective"] = publish(trials.handle.store, "load", DOMAIN, Limits())
    for start in range(0, n, 5000):
        docs = rand.suggest(trials.new_trial_ids(min(5000, n - start)), DOMAIN, trials, start)
        trials.insert_trial_docs([doc | fields for doc in docs])
    return trials


def history(server: Server, size: int = 100_000, calls: int = 2000) -> None:
    print("| Finished trials | Call | Server CPU, ms | Client CPU, ms |\n|---|---|---|---|")
    for finished in (1000, size):
        url = server.url(f"history{finished}")
        trials = fill(url, finished, state=JOB_STATE_DONE, result=RESULT)
        fill(url, 16)
        trials.refresh()
        server.client.admin.command("fsync")
        dispatcher = Worker(MongoStore(url), WorkerOptions()).dispatcher
        work = {"claim and hand back": lambda d=dispatcher: d.claim(None, 0.0).release(), "refresh": trials.refresh}
        for name, call in work.items():
            call()
            cost = server.cost_of(lambda call=call: [call() for _ in range(calls)])
            print(
                f"| {finished:,} | {name} | {1e3 * cost['server'] / calls:.2f} | {1e3 * cost['client'] / calls:.2f} |"
            )


class WaitingSlot(Slot):
    seconds = 0.0

    def _evaluate(self, attempt: Attempt) -> Outcome:
        seconds = self.seconds * (0.5 + attempt.doc["misc"]["vals"]["x0"][0])
        time.sleep(seconds)
        return Outcome(RESULT, duration=seconds)


def host_workers(url: str, n: int, trial_seconds: float) -> None:
    WaitingSlot.seconds = trial_seconds
    target = pymongo.MongoClient(url).hpo.jobs if trial_seconds else url
    for _ in range(n):
        time.sleep(0.15)  # a new worker polls fast at first
        worker = Worker(MongoStore(target), WorkerOptions())
        worker.store.give_up_at, worker.slots = math.inf, [WaitingSlot(worker, Environment())]
        worker.start()
    multiprocessing.parent_process().join(1800)


@contextlib.contextmanager
def simulated(server: Server, n: int, trial_seconds: float = 0.0) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    shares = [len(range(index, n, PROCESSES)) for index in range(PROCESSES)]
    hosts = [context.Process(target=host_workers, args=(server.url(), k, trial_seconds)) for k in shares]
    try:
        for host in hosts:
            host.start()
        server.wait_for("jobs.presence", {}, n, 600)
        time.sleep(6)  # until their polling has backed off
        yield
    finally:
        for host in hosts:
            host.kill()


def report_rate(server: Server, what: str, workers: int, seconds: float = 30) -> None:
    cost = server.cost_of(lambda: time.sleep(seconds))
    line = f"{what}: {cost['server'] / cost['wall']:.1%} of a core"
    if workers:
        line += f", {cost['operations'] / cost['wall'] / workers:.2f} operations a worker a second"
        line += f", {server.status()['connections']['current'] / workers:.1f} connections a worker"
        line += f", {server.status()['mem']['resident']} MB on the server"
    print(line, flush=True)


def idle(server: Server, size: int = 100) -> None:
    fill(server.url(), 1000, state=JOB_STATE_DONE, result=RESULT)
    report_rate(server, "No workers", 0, 10)
    with simulated(server, size):
        report_rate(server, f"{size} idle workers", size)


def memory(server: Server, size: int = 50_000) -> None:
    command = [sys.executable, "-m", "hpo_mongo_workers", f"--mongo={server.url()}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
        try:
            server.wait_for("jobs.presence", {}, 1, 120)
            resident = psutil.Process(worker.pid).memory_info
            print(f"Idle worker: {resident().rss / 1e6:.1f} MB")
            trials, step = MongoTrials(server.url(), "load"), size // 5
            for n in range(step, size + 1, step):
                cost = server.cost_of(partial(fmin, DOMAIN.fn, SPACE, rand.suggest, n, trials=trials, verbose=False))
                print(
                    f"After {n:,} trials: {resident().rss / 1e6:.1f} MB. With the driver, a trial cost the server "
                    f"{1e3 * cost['server'] / step:.2f} ms in {cost['operations'] / step:.1f} operations.",
                    flush=True,
                )
        finally:
            worker.terminate()


def claimers(server: Server, size: int = 1000, trial_seconds: float = 20.0) -> None:
    budget, trials = 4 * size, MongoTrials(server.url(), exp_key="load")
    with simulated(server, size, trial_seconds), ThreadPoolExecutor() as threads:
        report_rate(server, f"{size} idle workers", size, 15)
        search = threads.submit(fmin, DOMAIN.fn, SPACE, rand.suggest, budget, 900, trials=trials, verbose=False)
        server.wait_for("jobs", {"state": JOB_STATE_DONE}, size // 2)
        report_rate(server, f"{size} workers on trials of {trial_seconds:g} s, and their driver", size)
        print(f"Running at that moment: {trials.count_by_state_unsynced(JOB_STATE_RUNNING)}")
        search.result()
    docs = list(server.client.hpo.jobs.find())
    once = sum(doc["state"] == JOB_STATE_DONE and doc["version"] == 2 for doc in docs)
    workers = len({doc.get("worker") for doc in docs})
    print(
        f"{len(docs)} trials for a budget of {budget}; {once} claimed and recorded once; {workers} workers took part."
    )


def main() -> None:
    parts = {part.__name__: part for part in (history, idle, memory, claimers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--size", type=int, help="another number of trials or workers")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    with tempfile.TemporaryDirectory() as folder, LocalMongod(folder, cache_gb=1) as mongod:
        server = Server(mongod)
        with server.client:
            parts[options.part](server, *filter(None, [options.size]))


if __name__ == "__main__":
    main()
