"""`hpo-worker`, with the flags of hyperopt-mongo-worker."""

import os
import time
from pathlib import Path

import pytest
from support.queueing import leave_queued
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATE_NEW, MongoTrials


@pytest.fixture
def queue(mongo_url):
    return lambda fn, n, exp_key="key": leave_queued(MongoTrials(mongo_url, exp_key=exp_key), fn, n)


def states(database):
    return [doc["state"] for doc in database.jobs.find().sort("tid")]


def test_help_lists_hyperopts_flags(processes):
    output = processes.worker(None, "--help").finish()
    flags = ["mongo", "exp-key", "workdir", "poll-interval", "reserve-timeout", "max-jobs", "max-jobs-in-db"]
    flags += ["max-consecutive-failures", "last-job-timeout", "no-subprocesses"]
    assert [flag for flag in flags if f"--{flag} " not in output] == []


@pytest.mark.parametrize(
    ("url", "reason"),
    [(None, "HPO_MONGO_URL"), ("mongomock://test", "process"), ("mongo://ann:hunter2@127.0.0.1:x/db", "port")],
)
def test_an_unusable_url_is_refused_with_the_reason(processes, url, reason):
    worker = processes.worker(url)
    assert worker.wait() != 0
    assert reason in worker.output
    assert "Traceback" not in worker.output
    assert "hunter2" not in worker.output


def test_max_jobs_takes_the_oldest_trials_and_ends(processes, mongo_url, mongo_db, queue):
    queue(abs, 3)
    processes.worker(mongo_url, "--max-jobs=2", "--poll-interval=0.1").finish()
    assert states(mongo_db) == [JOB_STATE_DONE, JOB_STATE_DONE, JOB_STATE_NEW]


def test_exp_key_narrows_a_worker_and_reserve_timeout_ends_it_quietly(processes, mongo_url, mongo_db, queue):
    for exp_key in ("theirs", "mine", None):
        queue(abs, 1, exp_key)
    assert "Traceback" not in processes.worker(mongo_url, "--exp-key=mine", "--reserve-timeout=0.5").finish()
    assert states(mongo_db) == [JOB_STATE_NEW, JOB_STATE_DONE, JOB_STATE_NEW]
    processes.worker(mongo_url, "--reserve-timeout=0.5").finish()
    assert states(mongo_db) == [JOB_STATE_DONE] * 3


def test_a_worker_can_be_told_to_wait_for_ever(processes, mongo_url):
    patient = [processes.worker(mongo_url, f"--reserve-timeout={value}") for value in ("None", "0", "inf")]
    processes.worker(mongo_url, "--reserve-timeout=2").finish()
    assert [worker.returncode for worker in patient] == [None] * 3


def test_last_job_timeout_lets_the_running_trial_finish(processes, mongo_url, mongo_db, queue):
    queue(lambda x: time.sleep(2.5) or x, 2)
    processes.worker(mongo_url, "--last-job-timeout=2").finish()
    assert states(mongo_db) == [JOB_STATE_DONE, JOB_STATE_NEW]


def test_max_jobs_in_db_ends_a_worker_once_the_collection_holds_that_many(processes, mongo_url, mongo_db, queue):
    queue(abs, 2)
    worker = processes.worker(mongo_url, "--max-jobs-in-db=3", "--poll-interval=0.1")
    wait_until(lambda: states(mongo_db) == [JOB_STATE_DONE] * 2, "two results")
    assert worker.returncode is None
    queue(abs, 1, "other")
    worker.finish()


def test_max_consecutive_failures_ends_a_worker_with_an_error_code(processes, mongo_url, mongo_db, queue):
    queue(lambda x: 1 / 0, 3)
    assert processes.worker(mongo_url, "--max-consecutive-failures=2").wait() != 0
    assert states(mongo_db) == [JOB_STATE_ERROR, JOB_STATE_ERROR, JOB_STATE_NEW]


def test_no_subprocesses_evaluates_in_the_worker_and_survives_an_exception(processes, mongo_url, mongo_db, queue):
    queue(lambda x: 1 / 0, 1, "broken")
    trials = queue(lambda x: os.getpid(), 1)
    worker = processes.worker(mongo_url, "--no-subprocesses", "--max-jobs=2")
    worker.finish()
    trials.refresh()
    assert (states(mongo_db), trials.losses()) == ([JOB_STATE_ERROR, JOB_STATE_DONE], [worker.pid])


@pytest.mark.parametrize("has_workdir", [False, True])
def test_trials_run_where_the_worker_was_started_and_leave_no_litter(processes, mongo_url, queue, has_workdir):
    folder = processes.project if has_workdir else processes.node
    (folder / "data.txt").write_text("0.5")
    trials = queue(lambda x: float(Path("data.txt").read_text()), 2)
    processes.worker(mongo_url, "--max-jobs=2", *[f"--workdir={folder}"] * has_workdir).finish()
    trials.refresh()
    assert trials.losses() == [0.5, 0.5]
    assert [*processes.project.iterdir(), *processes.node.iterdir(), *processes.temp.iterdir()] == [folder / "data.txt"]
