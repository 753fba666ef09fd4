"""Signals to a worker, or to its whole tree as a scheduler sends them."""

import contextlib
import os
import signal
import subprocess
import time

import pytest
from faults.pool import causes, pid_of
from support.processes import is_alive
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_NEW, JOB_STATE_RUNNING

IN_PROCESS = "--no-subprocesses"


@pytest.mark.parametrize(
    ("number", "tree", "flag"),
    [
        (signal.SIGTERM, False, "--slots=2"),
        (signal.SIGTERM, True, "--slots=2"),
        (signal.SIGINT, True, "--slots=1"),
        (signal.SIGTERM, True, IN_PROCESS),
        (signal.SIGINT, False, IN_PROCESS),
    ],
)
def test_a_stop_signal_hands_trials_back_at_no_cost(pool, gate, processes, number, tree, flag):
    n = 2 if flag == "--slots=2" else 1
    pool.queue(lambda x: gate.hold(), n)
    worker = pool.worker(flag)
    running = gate.wait_for(n)
    worker.send(number, tree=tree)

    assert worker.wait() == 128 + number
    assert [(doc["state"], doc.get("lost"), causes(doc)) for doc in pool.docs()] == [(0, None, ["released"])] * n
    assert not any(map(is_alive, running))
    assert "Traceback" not in worker.output
    assert list(processes.temp.iterdir()) == []


@pytest.mark.parametrize("flag", ["--slots=1", IN_PROCESS])
def test_an_objective_that_swallows_the_signal_records_no_half_result(pool, gate, flag):
    def objective(x):
        if flag != IN_PROCESS:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(BaseException):
            gate.hold()
        time.sleep(0.05)  # for the worker to handle its own signal, on a loaded machine
        return {"status": "fail"}

    pool.queue(objective)
    worker = pool.worker(flag)
    gate.wait_for()
    worker.send(signal.SIGTERM, tree=True)
    worker.wait()
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_NEW]


def test_a_signal_that_reaches_the_child_first_costs_no_attempt(pool, gate):
    pool.queue(lambda x: gate.hold())
    worker = pool.worker()
    [child] = gate.wait_for()
    os.kill(child, signal.SIGTERM)
    wait_until(lambda: not is_alive(child), "the child to end", interval=0.005)
    worker.send(signal.SIGTERM)
    worker.wait()
    assert [(doc["state"], doc.get("lost")) for doc in pool.docs()] == [(JOB_STATE_NEW, None)]


@pytest.mark.parametrize("flag", ["--slots=1", IN_PROCESS])
def test_sigusr1_finishes_the_trial_and_exits(pool, gate, flag):
    pool.queue(lambda x: gate.hold() or x, 2)
    worker = pool.worker(flag)
    gate.wait_for()
    worker.send(signal.SIGUSR1, tree=True)
    worker.wait_for_output("SIGUSR1")
    gate.open()
    assert worker.wait() == 0
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_DONE, JOB_STATE_NEW]


def test_no_worker_idles_while_another_finishes_its_last_trial(pool, gate):
    leaving = pool.worker()
    search = pool.search(lambda x: gate.hold() or x, 2, max_queue_len=1)
    gate.wait_for()
    leaving.send(signal.SIGUSR1)
    leaving.wait_for_output("SIGUSR1")
    fresh = pool.worker()
    assert [pid_of(doc) for doc in pool.wait_for(2, JOB_STATE_RUNNING)] == [leaving.pid, fresh.pid]
    gate.open()
    assert len(search.result()) == 2


def test_no_descendant_outlives_a_killed_worker(pool, gate, processes):
    def objective(x):
        for own_session in (False, True):
            gate.arrive(subprocess.Popen(["sleep", "300"], start_new_session=own_session).pid)
        gate.arrive()
        sum(range(10**12))  # holds the GIL

    pool.queue(objective)
    worker = pool.worker()
    gate.wait_for(3)
    family = [process.pid for process in worker.descendants()]
    assert set(gate.arrivals) <= set(family)
    worker.send(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, family)), "every descendant to end")
    assert list(processes.temp.iterdir()) == []


def test_an_objective_that_calls_exit_does_not_end_a_worker_without_subprocesses(pool):
    def objective(x):
        raise SystemExit(3)

    pool.queue(objective, 2)
    assert pool.worker(IN_PROCESS, "--max-jobs=2").wait() == 0
    assert [doc["cause"] for doc in pool.docs()] == ["raised", "raised"]
