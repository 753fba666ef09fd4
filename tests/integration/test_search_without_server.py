"""`fmin(n_workers=...)`: the workers' processes, on this machine."""

import os
import pickle
import signal
import sys
import time

import pytest
from support.processes import is_alive, write_files
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_NEW, MongoTrials, Trials, fmin, hp, tpe

X = hp.uniform("x", 0, 1)
UNGUARDED = """
import os
import helper
from hpo_mongo import Trials, fmin, hp, tpe

print("The script starts.")
trials = Trials()
objective = lambda x: {"loss": helper.square(x), "status": "ok", "pid": os.getpid()}
fmin(objective, hp.uniform("x", -1, 1), tpe.suggest, 12, trials=trials, n_workers=2, verbose=False)
assert trials.losses() == [x * x for x in trials.vals["x"]] and len(trials) == 12
assert os.getpid() not in {result["pid"] for result in trials.results}
"""


@pytest.mark.parametrize("is_file", [True, False], ids=["script", "no file, as in a notebook"])
def test_the_users_code_needs_no_main_guard(processes, is_file):
    write_files(processes.project, {"helper.py": "def square(x):\n    return x * x"})
    driver = processes.script(UNGUARDED) if is_file else processes.start([sys.executable, "-c", UNGUARDED])
    assert driver.finish() == "The script starts.\n"
    assert list(processes.temp.iterdir()) == []


@pytest.mark.parametrize("store", ["memory", "mock_url", "mongo_url"])
def test_trials_run_side_by_side_and_an_exception_costs_only_one(store, request, tmp_path):
    def objective(x):
        (tmp_path / str(os.getpid())).touch()
        while len(os.listdir(tmp_path)) < 3:
            time.sleep(0.02)
        return 1 / 0 if x == 2 else x

    trials = Trials() if store == "memory" else MongoTrials(request.getfixturevalue(store))
    best = fmin(objective, X, tpe.suggest, 20, 120, trials=trials, n_workers=3, points_to_evaluate=[{"x": 2}], rstate=0)
    assert trials.losses() == trials.vals["x"]
    assert (len(set(trials.losses())), best["x"]) == (20, min(trials.losses()))
    [failed] = trials.failed
    assert "1 / 0 if x == 2" in str(failed)
    assert not any(is_alive(int(pid)) for pid in os.listdir(tmp_path))


def test_an_objective_that_always_raises_ends_the_search_with_its_traceback():
    with pytest.raises(RuntimeError, match=r"(?s)Traceback.*ZeroDivisionError"):
        fmin(lambda x: 1 / 0, X, tpe.suggest, 2, n_workers=2, verbose=False)


@pytest.mark.parametrize("n_workers", [-2, 1.5, "2"])
def test_a_bad_number_of_workers_is_refused(n_workers):
    with pytest.raises(ValueError, match="n_workers"):
        fmin(abs, X, tpe.suggest, 1, n_workers=n_workers)


@pytest.mark.parametrize("n_workers", [None, 2])
def test_ctrl_c_prints_the_best_and_puts_running_trials_back(processes, n_workers):
    driver = processes.script(
        f"""
        import os, pathlib, time
        from hpo_mongo import current_trial, fmin, hp, tpe

        def objective(x):
            if current_trial().tid >= 3:
                pathlib.Path(f"{{os.getpid()}}.busy").touch()
                time.sleep(300)
            return 0.125

        fmin(objective, hp.uniform("x", 0, 1), tpe.suggest, 9, n_workers={n_workers}, rstate=0,
             trials_save_file="trials.pkl", show_progressbar=False)
        """
    )
    running = n_workers or 1
    wait_until(lambda: len(list(processes.project.glob("*.busy"))) == running, "the slow trials to start")
    children = driver.descendants()
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait() == -signal.SIGINT
    summary = driver.output.partition("Traceback")[0]
    assert "0.125" in summary
    assert "resume" in summary.lower()
    assert not any(is_alive(child.pid) for child in children)

    trials = pickle.loads((processes.project / "trials.pkl").read_bytes())
    states = [doc["state"] for doc in trials]
    assert (states[:3], set(states[3:])) == ([JOB_STATE_DONE] * 3, {JOB_STATE_NEW})
    points = trials.vals["x"]
    fmin(abs, X, tpe.suggest, 9, trials=trials, rstate=0, verbose=False)
    assert (trials.statuses(), trials.vals["x"][: len(points)]) == (["ok"] * 9, points)


def test_an_edit_during_a_local_search_does_not_reach_its_trials(processes):
    (processes.project / "model.py").write_text("def loss():\n    return 1.0\n")
    source = """
        from pathlib import Path
        from hpo_mongo import Trials, current_trial, fmin, hp

        def objective(x):
            import model

            if current_trial().tid == 0:
                Path(model.__file__).write_text("def loss():\\n    return 22.0\\n")
                raise RuntimeError("so that the child is replaced")
            return model.loss()

        trials = Trials()
        fmin(objective, hp.uniform("x", 0, 1), max_evals=3, trials=trials, n_workers=1, verbose=False)
        print("losses", trials.losses())
    """
    assert "losses [1.0, 1.0]" in processes.script(source).finish()
    assert "22.0" in (processes.project / "model.py").read_text()


def test_a_search_by_tpe_in_memory_loads_no_heavy_library(processes):
    source = """
        import sys
        from hpo_mongo import Trials, fmin, hp, space_eval, tpe

        fmin(abs, hp.uniform("x", 0, 1), tpe.suggest, 30, trials=Trials(), verbose=False)
        print("loaded", sorted({"scipy.optimize", "scipy.stats", "pymongo", "pandas"} & sys.modules.keys()))
    """
    assert "loaded []" in processes.script(source).finish()
