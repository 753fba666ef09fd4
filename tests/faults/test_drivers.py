"""Drivers that die, drivers that share a budget, and experiments that share a pool."""

import collections
import signal
import time

from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_RUNNING, current_trial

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


def test_a_later_search_gets_its_half_of_a_busy_pool(pool, tmp_path):
    def objective(x):
        while not any((tmp_path / name).exists() for name in ("all", str(current_trial().tid))):
            time.sleep(0.02)
        return x

    def running():
        return collections.Counter(doc["exp_key"] for doc in pool.docs(state=JOB_STATE_RUNNING))

    pool.worker("--slots=4")
    searches = [pool.search(objective, 8, pool.trials("early"))]
    early = pool.wait_for(4, JOB_STATE_RUNNING)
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
