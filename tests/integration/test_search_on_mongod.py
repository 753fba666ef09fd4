"""The main job: a driver, a real mongod, and `hpo-worker` processes."""

import collections
import logging
import os
import signal
import time
import warnings

import pytest
from support.certificates import self_signed
from support.processes import write_files
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_NEW, MongoTrials, fmin, hp, rand, tpe
from hpo_mongo.early_stop import no_progress_loss
from hpo_mongo.storage.url import parse_url

X = hp.uniform("x", 0, 1)
DRIVER = """
import sys
from hpo_mongo import MongoTrials, fmin, hp, tpe
trials = MongoTrials(sys.argv[1], exp_key="key")
fmin({objective}, hp.uniform("x", 0, 1), tpe.suggest, {max_evals}, trials=trials, rstate=0, max_queue_len={queue})
"""


def search(url, fn, max_evals, exp_key="key", algo=tpe.suggest, **options):
    trials = MongoTrials(url, exp_key=exp_key)
    fmin(fn, X, algo, max_evals, timeout=120, trials=trials, rstate=0, verbose=False, **options)
    return trials


def test_a_hyperopt_script_tunes_on_two_workers(processes, mongod, mongo_db):
    write_files(processes.project, {"helper.py": "def distance(x):\n    return (x - 3) ** 2"})
    workers = [processes.worker(f"localhost:{mongod.port}/{mongo_db.name}") for _ in range(2)]
    output = processes.script(
        f"""
        from hpo_mongo import fmin, hp, tpe, space_eval, STATUS_OK
        from hpo_mongo.mongoexp import MongoTrials
        import helper

        def objective(params):
            return {{"loss": helper.distance(params["x"]) + (params["kind"] != "good"), "status": STATUS_OK}}

        space = {{"x": hp.uniform("x", -10, 10), "kind": hp.choice("kind", ["bad", "good"])}}
        trials = MongoTrials("mongo://localhost:{mongod.port}/{mongo_db.name}/jobs", exp_key="exp1")
        best = space_eval(space, fmin(objective, space, algo=tpe.suggest, max_evals=200, trials=trials, rstate=0))
        print("Best:", best["kind"], round(best["x"]))
        """
    ).finish()
    assert "Best: good 3" in output
    docs = list(mongo_db.jobs.find())
    assert sorted(doc["tid"] for doc in docs) == list(range(200))
    assert {(doc["state"], doc["exp_key"]) for doc in docs} == {(JOB_STATE_DONE, "exp1")}
    assert {int(owner.rpartition(":")[2]) for doc in docs for owner in doc["owner"]} <= {each.pid for each in workers}
    assert all(doc["book_time"] <= doc["refresh_time"] and doc["version"] > 0 for doc in docs)
    assert {"jobs", "job_ids", "fs.files"} <= set(mongo_db.list_collection_names())
    assert [worker.returncode for worker in workers] == [None, None]


def test_eight_workers_all_get_work_and_never_claim_a_trial_twice(processes, mongo_url, tmp_path):
    def objective(x):
        with open(tmp_path / str(os.getpid()), "a") as log:
            print(repr(x), file=log)
        # No trial ends before eight run at once, which takes a queue that grows to fit the pool.
        while len(os.listdir(tmp_path)) < 8:
            time.sleep(0.02)
        return x

    for _ in range(8):
        processes.worker(mongo_url)
    trials = search(mongo_url, objective, 400, algo=rand.suggest)
    runs = collections.Counter(float(line) for log in tmp_path.iterdir() for line in log.read_text().split())
    assert runs == collections.Counter(trials.losses())
    assert (len(runs), trials.losses()) == (400, trials.vals["x"])
    assert len({doc["owner"][0] for doc in trials}) == 8


def test_points_are_chosen_only_when_a_worker_is_free(processes, mongo_url):
    processes.worker(mongo_url)
    finished_before = []

    def algo(new_ids, domain, trials, seed):
        finished_before.extend([trials.statuses().count("ok")] * len(new_ids))
        return rand.suggest(new_ids, domain, trials, seed)

    search(mongo_url, lambda x: time.sleep(1.5) or x, 3, algo=algo)
    assert finished_before == [0, 1, 2]


def test_one_worker_serves_searches_with_every_option(processes, mongo_url, mongo_db, caplog):
    url = f"{mongo_url}/mine"
    processes.worker(url)
    with warnings.catch_warnings(record=True, action="always") as warned, caplog.at_level(logging.WARNING):
        warnings.simplefilter("ignore", ResourceWarning)  # as Python does by default
        assert len(MongoTrials(url, exp_key="fresh")) == 0
    assert (caplog.text, [str(warning.message)[:80] for warning in warned]) == ("", [])

    started = search(url, abs, 2, "start points", points_to_evaluate=[{"x": 0.5}])
    assert (started.losses()[0], len(started), started.tids[0]) == (0.5, 3, 0)
    assert (mongo_db.mine.count_documents({}), mongo_db.jobs.count_documents({})) == (3, 0)

    stopped = search(url, lambda x: time.sleep(0.05) or 1.0, 200, "early stop", early_stop_fn=no_progress_loss(3))
    assert 3 <= stopped.statuses().count("ok") < 50
    assert mongo_db.mine.count_documents({"state": JOB_STATE_NEW}) == 0

    assert len(search(mongo_db.mine, abs, 2, None)) == 2


def test_the_driver_shows_an_exception_and_goes_on(processes, mongo_url):
    processes.worker(mongo_url)
    write_files(processes.project, {"goal.py": "def f(x):\n    return x if x < 0.5 else 1 / 0"})
    source = "import goal\n" + DRIVER.format(objective="goal.f", max_evals=8, queue=1)
    output = processes.script(source, mongo_url).finish()
    assert "ZeroDivisionError" in output
    assert "else 1 / 0" in output
    trials = MongoTrials(mongo_url, exp_key="key")
    assert 0 < len(trials.failed) == 8 - len(trials)


def test_a_broken_objective_ends_the_search_and_a_mended_one_gets_it_all(processes, mongo_url):
    worker = processes.worker(mongo_url)
    with pytest.raises(RuntimeError, match=r"(?s)Traceback.*ZeroDivisionError"):
        search(mongo_url, lambda x: 1 / 0, 3)
    assert search(mongo_url, abs, 3).statuses() == ["ok"] * 3
    assert worker.returncode is None


def test_ctrl_c_leaves_queued_trials_to_run_the_objective_they_were_queued_with(processes, mongo_url, mongo_db):
    worker = processes.worker(mongo_url, "--max-jobs=2")
    search(mongo_url, lambda x: 0.25, 2)
    assert worker.wait() == 0
    driver = processes.script(DRIVER.format(objective="lambda x: 10 + x", max_evals=6, queue=2), mongo_url)
    wait_until(lambda: mongo_db.jobs.count_documents({"state": JOB_STATE_NEW}), "a queued trial")
    before = len(driver.output)
    driver.send(signal.SIGINT)
    assert driver.wait() == -signal.SIGINT
    summary = driver.output[before:]
    assert "0.25" in summary
    assert "resume" in summary.lower()
    queued = mongo_db.jobs.count_documents({"state": JOB_STATE_NEW})
    assert 1 <= queued <= 2

    resumed = processes.script(DRIVER.format(objective="lambda x: 20 + x", max_evals=6, queue=2), mongo_url)
    resumed.wait_for_output("hpo-worker")
    processes.worker(mongo_url)
    resumed.finish()
    trials = MongoTrials(mongo_url, exp_key="key")
    assert [int(loss) for loss in trials.losses()] == [0, 0] + [10] * queued + [20] * (4 - queued)
    assert len(set(trials.vals["x"])) == 6


def test_a_given_max_queue_len_is_a_cap(processes, mongo_url, mongo_db):
    processes.worker(mongo_url, "--slots=2")
    queued = []

    def algo(new_ids, domain, trials, seed):
        queued.append(len(new_ids) + mongo_db.jobs.count_documents({"state": JOB_STATE_NEW}))
        return rand.suggest(new_ids, domain, trials, seed)

    assert len(search(mongo_url, abs, 30, algo=algo, max_queue_len=1)) == 30
    assert max(queued) == 1


def test_a_lonely_driver_prints_the_worker_command_without_the_password(processes, start_mongod, tmp_path):
    server = start_mongod(auth=True, tls=self_signed(tmp_path))
    url, password = server.url().replace("mongodb://", "mongo://"), parse_url(server.url())[2]
    environment = {"HPO_MONGO_URL": url.replace(password, "".join(f"%{byte:02x}" for byte in password.encode()))}
    source = DRIVER.format(objective="abs", max_evals=3, queue=None).replace("sys.argv[1], ", "")
    driver = processes.script(source, env=environment)
    driver.wait_for_output("hpo-worker")
    worker = processes.worker(None, env=environment)
    driver.finish()
    assert len(MongoTrials(url, exp_key="key")) == 3
    for output in (driver.output, worker.output):
        assert password not in output
        assert environment["HPO_MONGO_URL"] not in output
