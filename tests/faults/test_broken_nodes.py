"""A node on which every trial fails at once must not swallow the budget."""

import os
import signal

import pytest
from faults.pool import causes, pid_of
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_ERROR, current_trial


@pytest.mark.parametrize("n_broken", [1, 3])
def test_broken_nodes_are_set_aside_and_their_errors_rerun(pool, gate, caplog, n_broken, tmp_path):
    last = type(gate)(tmp_path / "last")

    def objective(x):
        if "NO_DATA" in os.environ:
            raise FileNotFoundError("train.csv")
        gate.hold()
        if len(gate.arrivals) == 25:
            last.hold()
        return x

    [healthy] = pool.ready(pool.worker())
    search = pool.search(objective, 25)
    gate.wait_for()
    broken = [pool.worker(env={"NO_DATA": "1"}) for _ in range(n_broken)]
    for worker in broken:
        worker.wait_for_output("goes to another worker", timeout=120)
    gate.open()
    for worker in broken:
        wait_until(lambda worker=worker: f":{worker.pid} is set aside" in caplog.text, "the driver's notice")
    last.open()
    search.result()

    docs = pool.docs()
    assert [(doc["state"], pid_of(doc)) for doc in docs] == [(JOB_STATE_DONE, healthy.pid)] * 25
    assert sum(causes(doc).count("raised") for doc in docs) >= 2 + n_broken  # a probe can pass through them all
    assert [worker.returncode for worker in broken] == [None] * n_broken

    healthy.end()
    pool.queue(abs, exp_key="other")
    pool.wait_for(exp_key="other")  # they are set aside for one experiment only


def test_a_bad_objective_is_not_blamed_on_the_workers(pool, caplog):
    def objective(x):
        if 2 <= current_trial().tid < 12:
            raise ValueError("a bad region")
        return x

    workers = pool.ready(pool.worker(), pool.worker())
    trials = pool.search(objective, 16).result()

    assert (len(trials), [doc["tid"] for doc in trials.failed]) == (6, list(range(2, 12)))
    assert "set aside" not in caplog.text
    assert not any(worker.returncode is not None or "Leaving" in worker.output for worker in workers)


def test_a_probe_is_not_stranded_when_its_only_judge_leaves(pool, gate):
    def objective(x):
        if "NO_DATA" in os.environ:
            raise FileNotFoundError("train.csv")
        gate.hold()

    [healthy] = pool.ready(pool.worker())
    search = pool.search(objective, 4, catch_eval_exceptions=True)
    gate.wait_for()
    pool.worker(env={"NO_DATA": "1"})
    wait_until(lambda: pool.docs(avoid={"$exists": True}), "a probe")
    healthy.send(signal.SIGTERM)
    search.result()
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_ERROR] * 4


def test_a_dead_gpu_is_set_aside_and_the_nodes_others_go_on(pool, gate):
    def objective(x):
        if os.environ["CUDA_VISIBLE_DEVICES"] == "1":
            raise RuntimeError("CUDA error: unknown error")
        gate.hold()
        return x

    worker = pool.worker("--gpus=0,1")
    search = pool.search(objective, 8)
    wait_until(lambda: "goes to another" in worker.output or len(pool.docs(state=JOB_STATE_ERROR)) == 7, "the errors")
    gate.open()
    assert len(search.result()) == 8


def test_the_gpus_of_a_worker_share_its_max_jobs(pool):
    pool.queue(abs, 5)
    pool.worker("--gpus=0,1", "--max-jobs=3").finish()
    assert len(pool.docs(state=JOB_STATE_DONE)) == 3
