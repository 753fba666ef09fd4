"""`hpo status`: progress, and why nothing is moving."""

import json
import signal
from datetime import timedelta

import pytest
from support.processes import write_files
from support.queueing import leave_queued
from support.waiting import wait_until

from hpo_mongo import MongoTrials, Search, hp, rand
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.storage.mongo import MongoStore


@pytest.fixture
def store(mongo_db):
    return MongoStore(mongo_db.jobs)


def queue(url, n, key="e"):
    return leave_queued(MongoTrials(url, exp_key=key), abs, n)


def enter(store, role=presence.WORKER, exp_key=None):
    entry = presence.Presence(store, role, exp_key, lease=600)
    entry.enter(slots=1)
    return entry


def claim(store, worker, token="t", key="e"):
    return store.trials.apply(lifecycle.claim({"exp_key": key}, token, lifecycle.Holder(worker.owner, worker.id, 600)))


def problems(hpo, key="e"):
    return {problem["code"]: problem["message"] for problem in hpo.status(key)["problems"]}


def test_experiments_are_counted_apart(filled):
    rows = {row["exp_key"]: row for row in filled.json("status")["experiments"]}
    assert {key: row["trials"] for key, row in rows.items()} == {"edited": 5, "main": 24, "pareto": 4, "race": 16}
    main = rows["main"]
    assert (main["state"], main["finished"], main["counts"]["error"], main["problems"]) == ("finished", 24, 1, [])
    for key, row in rows.items():
        assert row["best_tid"] == MongoTrials(filled.url, exp_key=key).best_trial["tid"]
    line = next(line for line in filled("status").splitlines() if line.startswith("main"))
    assert line.split()[:7] == ["main", "finished", "24/24", "0", "0", "1", f"{main['best_loss']:.6g}"]


def test_the_rate_leaves_out_a_break_and_gives_the_time_left(hpo, mongo_url, mongo_db, store):
    queue(mongo_url, 30)
    now, step = store.now(), timedelta(seconds=600)
    for tid in range(10):
        start = now - (10 - tid) * step - timedelta(days=tid < 5)
        done = {"state": 2, "result": {"status": "ok", "loss": 1.0}, "book_time": start, "refresh_time": start + step}
        mongo_db.jobs.update_one({"tid": tid}, {"$set": done})
    enter(store), enter(store, presence.DRIVER, "e")
    row = hpo.status("e")
    assert (row["state"], row["problems"]) == ("running", [])
    assert row["trials_per_second"] == pytest.approx(1 / 600, rel=0.05)
    assert row["seconds_left"] == pytest.approx(20 * 600, rel=0.05)


def test_no_workers_even_if_one_serves_another_key(hpo, mongo_url, store):
    queue(mongo_url, 2)
    enter(store, exp_key="other")
    assert hpo.status("e")["state"] == "stalled"
    assert "! e: No workers are serving its 2 queued trials. Start one with: hpo-worker --mongo=" in hpo("status")
    enter(store)
    assert (hpo.status("e")["state"], problems(hpo)) == ("running", {})


def test_no_driver(hpo, mongo_url, store):
    queue(mongo_url, 3)
    hpo("cancel", "--all")
    assert hpo.status("e")["state"] == "stopped"
    assert "nothing proposes its last 3 trials" in problems(hpo)["no_driver"]
    enter(store, presence.DRIVER, "e")
    assert problems(hpo) == {}


def test_a_real_worker_declines_for_a_missing_package(hpo, mongo_url, processes, tmp_path):
    packages = write_files(tmp_path / "site-packages", {"only_here/__init__.py": "def f(x): return x"})
    source = f"""
        import only_here
        from hpo_mongo import MongoTrials, fmin, hp, rand
        trials = MongoTrials({mongo_url!r}, exp_key="e")
        fmin(only_here.f, hp.uniform("x", 0, 1), rand.suggest, 2, trials=trials)
    """
    processes.script(source, env={"PYTHONPATH": str(packages)}), processes.worker(mongo_url)
    wait_until(lambda: "Every worker" in hpo("status"), "the refusal", interval=0.3)
    assert "only_here" in problems(hpo)["declined"]
    assert hpo.status("e")["state"] == "stalled"


def test_the_same_error_again_and_again(hpo, mongo_url, store):
    queue(mongo_url, 6)
    worker = enter(store)
    for n in range(4):
        assert ("repeated_error" in problems(hpo)) == (n >= 3)
        claim(store, worker, str(n))
        store.trials.apply(lifecycle.fail(str(n), lifecycle.Failure("raised", "MemoryError", f"needs {n}.5 GB"), {}))
    message = problems(hpo)["repeated_error"]
    assert "last 4 trials all ended in the same error: MemoryError: needs 3.5 GB (see: hpo show 3" in message


def test_a_worker_that_went_silent(hpo, mongo_url, mongo_db, store):
    queue(mongo_url, 1)
    claim(store, enter(store))
    assert problems(hpo) == {}
    for collection in (mongo_db.jobs, mongo_db.jobs.presence):
        collection.update_many({}, {"$set": {"heartbeat": store.now() - timedelta(minutes=20)}})
    assert "No heartbeat for 20 min" in problems(hpo)["silent"]
    assert [worker["state"] for worker in hpo.json("status")["workers"]] == ["lost"]


def test_workers_that_are_busy_elsewhere_are_no_stall(hpo, mongo_url, store):
    queue(mongo_url, 1), queue(mongo_url, 1, "other")
    claim(store, enter(store), key="other")
    assert (hpo.status("e")["state"], list(problems(hpo))) == ("running", ["busy"])


def test_an_asked_trial_is_waited_for_with_no_estimate(hpo, mongo_url, mongo_db):
    search = Search(hp.uniform("x", 0, 1), rand.suggest, MongoTrials(mongo_url, exp_key="e"))
    search.tell(search.ask(), 1.0)
    assert problems(hpo) == {}
    tid = search.ask().tid
    assert problems(hpo) == {"untold": f"Waiting for tell() on trial {tid}."}
    assert hpo.status("e")["seconds_left"] is None


def test_an_experiment_in_a_newer_format_hides_no_other(copy, mongo_db):
    mongo_db.jobs.experiments.update_one({"exp_key": "race"}, {"$set": {"format": 99}})
    states = {row["exp_key"]: row["state"] for row in copy.json("status")["experiments"]}
    assert (states["race"], states["main"]) == ("unreadable", "finished")


def test_many_experiments_are_counted_and_the_failed_one_is_explained(hpo, mongo_db):
    sizes = {None: 1200, **{f"run{i:02}": i + 1 for i in range(21)}}
    done = {"state": 2, "result": {"status": "ok", "loss": 1.0}, "misc": {"vals": {"x": [0]}}}
    mongo_db.jobs.insert_many({"exp_key": key, "tid": tid, **done} for key, n in sizes.items() for tid in range(n))
    mongo_db.jobs.update_many({"exp_key": "run09"}, {"$set": {"state": 3, "error": ["OSError", "disk full"]}})
    rows = hpo.json("status")["experiments"]
    assert {row["exp_key"]: row["finished"] for row in rows} == sizes
    assert [row["exp_key"] for row in rows if row["problems"]] == ["run09"]


def test_a_watch_may_start_before_its_experiment(mongo_url, processes):
    watch = processes.start(
        ["hpo", "status", f"--mongo={mongo_url}", "--exp-key=e", "--watch", "--json", "--interval=.2"]
    )
    watch.wait_for_output("no experiments")
    queue(mongo_url, 2)
    watch.wait_for_output("no_workers")
    watch.send(signal.SIGINT)
    assert json.loads(watch.finish().splitlines()[-1])["experiments"][0]["counts"]["queued"] == 2
