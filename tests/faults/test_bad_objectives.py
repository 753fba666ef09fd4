"""Objectives that crash, hang or eat memory, and the reuse of the child that runs them."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from faults.pool import X, causes
from support.processes import is_alive
from support.waiting import wait_until

from hpo_mongo import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    JOB_STATE_RUNNING,
    Trials,
    current_trial,
    fmin,
    rand,
)

MB = 1_000_000


def test_a_crash_costs_only_its_trial(pool):
    def objective(x):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ends = {
            1: lambda: ctypes.string_at(0),
            3: lambda: os._exit(9),
            5: lambda: os.kill(os.getpid(), signal.SIGKILL),  # all that the kernel does when memory runs out
            7: lambda: sys.exit(0),
        }
        ends.get(current_trial().tid, int)()
        return x

    worker = pool.worker()
    trials = pool.search(objective, 9).result()

    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_DONE, JOB_STATE_ERROR] * 4 + [JOB_STATE_DONE]
    assert [doc["cause"] for doc in trials.failed] == ["crashed", "crashed", "memory", "raised"]
    segfault, exited, killed, _ = trials.failed
    assert "SIGSEGV" in segfault["error"][1]
    assert "in objective" in segfault["output"]
    assert "code 9" in exited["error"][1]
    assert "out of memory" in killed["error"][1]
    assert worker.returncode is None


def test_a_crash_ends_the_processes_that_the_objective_started(pool, gate):
    def objective(x):
        for own_session in (False, True):
            gate.arrive(subprocess.Popen(["sleep", "300"], start_new_session=own_session).pid)
        time.sleep(2)
        current_trial().checkpoint({})  # the answer shows that the supervisor has had its turn to look
        os._exit(1)

    pool.queue(objective)
    pool.worker()
    pool.wait_for(1, JOB_STATE_ERROR)
    wait_until(lambda: not any(map(is_alive, gate.wait_for(2))), "them to end")


@pytest.mark.parametrize("on_workers", [True, False])
def test_trial_timeout_kills_the_tree(request, gate, on_workers):
    def objective(x):
        if current_trial().tid == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            gate.arrive(subprocess.Popen(["sleep", "300"], start_new_session=True).pid)
            gate.hold()
        return x

    trials = Trials()
    if on_workers:
        pool = request.getfixturevalue("pool")
        pool.worker()
        trials = pool.trials()
    fmin(objective, X, rand.suggest, 2, trials=trials, trial_timeout=2, verbose=False)

    [doc] = trials.failed
    assert (doc["tid"], doc["cause"], len(trials)) == (0, "timeout", 1)
    assert "trial_timeout of 2 s" in doc["error"][1]
    wait_until(lambda: not any(map(is_alive, gate.wait_for(2))), "the tree to end")


@pytest.mark.parametrize("on_workers", [True, False])
def test_trial_memory_counts_the_whole_tree(request, gate, on_workers):
    def objective(x):
        if current_trial().tid == 0:
            hog = subprocess.Popen([sys.executable, "-c", f"import time; b = b'x' * {300 * MB}; time.sleep(300)"])
            gate.arrive(hog.pid)
            hog.wait()
        return x

    trials = Trials()
    if on_workers:
        pool = request.getfixturevalue("pool")
        pool.worker()
        trials = pool.trials()
    fmin(objective, X, rand.suggest, 2, trials=trials, trial_memory="200MB", verbose=False)

    [doc] = trials.failed
    assert (doc["tid"], doc["cause"], len(trials)) == (0, "memory", 1)
    assert "trial_memory of 200 MB" in doc["error"][1]
    wait_until(lambda: not any(map(is_alive, gate.arrivals)), "the tree to end")


def test_a_child_is_reused_until_it_fails_grows_or_has_run_enough(pool, gate):
    kept = []

    def objective(x):
        gate.arrive()
        tid = current_trial().tid
        if tid == 1:
            raise ValueError
        if tid == 3:
            kept.append(b"x" * 80 * MB)
        return x

    pool.queue(objective, 8)
    pool.worker("--trials-per-child=3", "--max-jobs=8").finish()
    assert [gate.arrivals.index(pid) for pid in gate.arrivals] == [0, 0, 2, 2, 4, 4, 4, 7]


def test_a_trial_that_runs_out_of_memory_in_a_used_child_is_tried_in_a_fresh_one(pool, gate):
    kept = []

    def objective(x):
        gate.arrive()
        kept.append(b"x" * 150 * MB)
        if len(kept) > 1:
            signal.pause()
        return x

    pool.queue(objective, 2, memory=300 * MB)
    pool.worker("--max-jobs=2").finish()
    assert [gate.arrivals.index(pid) for pid in gate.arrivals] == [0, 0, 2]
    assert [(doc["state"], causes(doc)) for doc in pool.docs()] == [(JOB_STATE_DONE, [])] * 2


def test_timeout_withdraws_the_queue_and_leaves_a_hanging_trial_to_its_worker(pool, gate, monkeypatch):
    monkeypatch.setattr("hpo_mongo.driver.session._GRACE_SECONDS", 25.0)  # a loaded server is no outage
    pool.queue(lambda x: gate.hold() or x if current_trial().tid else x, 4)
    pool.worker()
    gate.wait_for()
    pool.search(abs, 100, timeout=1).result(timeout=30)
    states = [doc["state"] for doc in pool.docs()]
    assert states == [JOB_STATE_DONE, JOB_STATE_RUNNING, JOB_STATE_CANCEL, JOB_STATE_CANCEL]
    gate.open()
    pool.wait_for(2)


def test_timeout_kills_and_cancels_a_hanging_local_trial(gate):
    trials = Trials()
    fmin(abs, X, rand.suggest, 1, trials=trials, verbose=False)
    fmin(lambda x: gate.hold(), X, rand.suggest, 9, trials=trials, n_workers=1, timeout=3, verbose=False)
    assert [doc["state"] for doc in trials._dynamic_trials] == [JOB_STATE_DONE, JOB_STATE_CANCEL]
    assert not any(map(is_alive, gate.arrivals))


def test_early_stopping_withdraws_the_queue_and_waits_for_running_trials(pool, gate, tmp_path):
    later = type(gate)(tmp_path / "later")
    pool.queue(lambda x: (later if current_trial().tid else gate).hold() or x, 5)
    pool.worker()
    search = pool.started(abs, 100, early_stop_fn=lambda trials: (bool(later.wait_for()), []))
    gate.open()
    pool.wait_for(3, JOB_STATE_CANCEL)
    assert not search.done()
    later.open()
    assert len(search.result()) == 2
