"""A database with real workers, and the few things that every fault test does with it."""

import threading
from concurrent.futures import Future

import pymongo
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, Domain, MongoTrials, fmin, hp, progress, rand
from hpo_mongo.execution.objective import Limits, publish

X = hp.uniform("x", 0, 1)
SHORT_LEASE = 2.0
PATIENCE = 120.0


def in_background(call):
    future = Future()

    def run():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def causes(doc):
    return [attempt["cause"] for attempt in doc.get("attempts", ())]


def pid_of(doc):
    """The worker that holds or ended a trial."""
    return int(doc["owner"][0].rpartition(":")[2])


class Pool:
    def __init__(self, url, processes):
        self.url, self._processes = url, processes
        self.client = pymongo.MongoClient(url)
        self.db = self.client.get_default_database()
        self._opened = []

    def close(self):
        for client in [self.client, *(trials.handle.db.client for trials in self._opened)]:
            in_background(client.close)  # which waits for a server that the test has killed

    def trials(self, exp_key="key", url=None):
        self._opened.append(MongoTrials(url or self.url, exp_key=exp_key))
        return self._opened[-1]

    def worker(self, *flags, url=None, lease=30, env=None):
        """Only a worker whose lease is under test gets a short one, since a loaded machine may stall any."""
        return self._processes.worker(url or self.url, f"--lease={lease}", "--poll-interval=0.1", *flags, env=env)

    def ready(self, *workers):
        for worker in workers:
            worker.wait_for_output("is ready")
        return workers

    def queue(self, fn, n=1, exp_key="key", **limits):
        """Leave trials waiting, as a driver that has gone would."""
        trials, domain = self.trials(exp_key), Domain(fn, X)
        objective = publish(trials.handle.store, exp_key, domain, Limits(**limits))
        docs = rand.suggest(trials.new_trial_ids(n), domain, trials, len(trials))
        trials.insert_trial_docs([doc | {"objective": objective} for doc in docs])
        return trials

    def search(self, fn, n, trials=None, **options):
        """Start a driver. The future gives its trials. Its timeout only ends a test that fails."""
        trials = self.trials() if trials is None else trials
        options = {"timeout": PATIENCE, "rstate": 0, "verbose": False, "return_argmin": False} | options

        def run():
            fmin(fn, X, rand.suggest, n, trials=trials, **options)
            return trials

        return in_background(run)

    def started(self, fn, n, **options):
        """`search`, once the driver will hear of each trial that ends. It opens its progress bar at that point."""
        listening = threading.Event()

        def bar(initial, total):
            listening.set()
            return progress.no_progress_callback(initial, total)

        search = self.search(fn, n, verbose=True, show_progressbar=bar, **options)
        wait_until(lambda: listening.is_set() or search.done(), "the driver")
        return search

    def docs(self, **query):
        return list(self.db.jobs.find(query).sort([("exp_key", 1), ("slot", 1)]))

    def wait_for(self, n=1, state=JOB_STATE_DONE, **query):
        wait_until(lambda: len(self.docs(state=state, **query)) >= n, f"{n} trials in state {state}", PATIENCE)
        return self.docs(state=state, **query)

    def wait_on_server(self, seconds):
        """Wait until leases have been swept for this long, by the server's clock."""

        def swept():
            return (self.db["jobs.clock"].find_one() or {}).get("swept")

        start = self.client.admin.command("hello")["localTime"]
        wait_until(lambda: ((swept() or start) - start).total_seconds() > seconds, "the sweeps")
