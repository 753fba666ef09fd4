"""Drivers that die, drivers that share a budget, and experiments that share a pool."""

import collections
import pickle
import signal
import time
from concurrent import futures

from faults.pool import X, in_background
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_CANCEL, JOB_STATE_DONE, JOB_STATE_RUNNING, current_trial, fmin, rand
from hpo_mongo.driver import saving

DRIVER = """
    import glob, os, sys, time
    from hpo_mongo import MongoTrials, current_trial, fmin, hp, tpe

    url, budget, flag, crowd = sys.argv[1:]

    def suggest(*args):
        # Every driver's first proposal waits for the others', so that they all try for the same slot.
        docs = tpe.suggest(*args)
        open(f"{flag}.{os.getpid()}", "w").close()
        while len(glob.glob(f"{flag}.*")) < int(crowd):
            time.sleep(0.02)
        return docs

    def objective(x):
        while current_trial().tid >= 5 and not os.path.exists(flag):
            time.sleep(0.02)
        return x

    trials = MongoTrials(url, exp_key="key")
    fmin(objective, hp.uniform("x", 0, 1), suggest, int(budget), trials=trials, rstate=0, verbose=False)
    print("finished with", len(trials))
"""


def assert_whole(pool, budget):
    docs = pool.docs()
    assert [(doc["slot"], doc["state"]) for doc in docs] == [(slot, JOB_STATE_DONE) for slot in range(budget)]
    assert len({doc["result"]["loss"] for doc in docs}) == len({doc["tid"] for doc in docs}) == budget


def test_a_killed_driver_resumes_and_repeats_no_point(pool, processes, tmp_path):
    flag = tmp_path / "go"
    pool.worker("--slots=2")
    first = processes.script(DRIVER, pool.url, 30, flag, 1)
    pool.wait_for(1, JOB_STATE_RUNNING, tid={"$gte": 5})
    first.send(signal.SIGKILL)
    flag.touch()
    assert "finished with 30" in processes.script(DRIVER, pool.url, 30, flag, 1).finish()
    assert_whole(pool, 30)


def test_drivers_with_one_seed_share_one_budget(pool, processes, tmp_path):
    flag = tmp_path / "go"
    pool.worker("--slots=2")
    flag.touch()
    drivers = [processes.script(DRIVER, pool.url, 150, flag, 3) for _ in range(3)]
    assert all("finished with 150" in driver.finish() for driver in drivers)
    assert_whole(pool, 150)


def test_a_long_queue_does_not_starve_a_later_experiment(pool):
    pool.queue(lambda x: time.sleep(0.05) or x, 2000, "early")
    pool.worker()
    pool.wait_for(1, exp_key="early")
    pool.queue(lambda x: time.sleep(0.05) or -x, 5, "late")
    pool.wait_for(5, exp_key="late")
    assert len(pool.docs(state=JOB_STATE_DONE, exp_key="early")) < 1000


def test_a_later_search_gets_its_half_of_a_busy_pool(pool, gate, tmp_path):
    def objective(x):
        gate.arrive()
        while not any((tmp_path / name).exists() for name in ("all", str(current_trial().tid))):
            time.sleep(0.02)
        return x

    def running():
        return collections.Counter(doc["exp_key"] for doc in pool.docs(state=JOB_STATE_RUNNING))

    pool.ready(pool.worker("--slots=4"))
    began = time.monotonic()
    searches = [pool.search(objective, 8, pool.trials("early"))]
    gate.wait_for(4)
    # A slot changes experiments only for more time than three starts of a child.
    time.sleep(3 * (time.monotonic() - began))
    early = pool.docs(state=JOB_STATE_RUNNING)
    searches.append(pool.search(objective, 8, pool.trials("late")))
    wait_until(lambda: len(pool.docs(exp_key="late")) == 2, "the later driver to ask for its half")
    for doc in early:
        if running()["late"] < 2:
            (tmp_path / str(doc["tid"])).touch()
            pool.wait_for(tid=doc["tid"])
            pool.wait_for(4, JOB_STATE_RUNNING)
    assert running() == {"early": 2, "late": 2}
    (tmp_path / "all").touch()
    assert [len(search.result()) for search in searches] == [8, 8]


def test_an_experiment_can_be_named_by_a_number(pool):
    pool.worker()
    assert len(pool.search(abs, 2, pool.trials(7)).result()) == 2
    assert len(pool.search(abs, 1, pool.trials(8), warm_start=[7]).result()) == 1


def test_a_driver_that_stops_early_does_not_wait_for_what_starts_afterwards(pool):
    def finish(slot):
        done = {"state": JOB_STATE_DONE, "result": {"status": "ok", "loss": 0.0}}
        pool.db.jobs.update_one({"slot": slot}, {"$set": done, "$inc": {"version": 1}})

    pool.queue(abs, 3)
    held = {"$set": {"state": JOB_STATE_RUNNING, "lease": 3600}, "$currentDate": {"heartbeat": True}}
    pool.db.jobs.update_many({"slot": {"$lt": 2}}, held)
    search = pool.started(abs, 3, early_stop_fn=lambda trials: (True, []))
    finish(0)
    pool.wait_for(1, JOB_STATE_CANCEL)
    for slot in range(3, 60):  # another driver's trials follow one another, and one is always running
        pool.db.jobs.insert_one(pool.docs(state=JOB_STATE_RUNNING)[0] | {"_id": slot, "slot": slot, "tid": slot})
        finish(1 if slot == 3 else slot - 1)
        if futures.wait([search], 0.5).done:
            break
    search.result(timeout=0)


def test_results_reach_the_save_file_while_the_next_trial_still_runs(gate, tmp_path, monkeypatch):
    path, save = tmp_path / "saved", saving.Saver.save

    def slow_save(saver):
        save(saver)
        saver._due = time.monotonic() + 1

    def saved():
        return pickle.loads(path.read_bytes()).statuses().count("ok") if path.exists() else 0

    def objective(x):
        while current_trial().tid == 1 and not path.exists():
            time.sleep(0.01)
        return gate.hold() or x if current_trial().tid == 2 else x

    monkeypatch.setattr(saving.Saver, "save", slow_save)
    search = in_background(
        lambda: fmin(objective, X, rand.suggest, 3, n_workers=1, trials_save_file=path, verbose=False)
    )
    try:
        wait_until(lambda: saved() == 2, "the second result to be saved", 20)
    finally:
        gate.open()
        search.result()
