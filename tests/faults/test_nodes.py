"""Nodes that lack the user's code, a package or the right Python, and nodes with several slots."""

import os
import platform

from faults.pool import causes, pid_of
from support.processes import write_files
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_CANCEL, JOB_STATE_DONE, JOB_STATE_NEW

DRIVER = """
    import sys
    from hpo_mongo import MongoTrials, fmin, hp, rand
    import helper

    def objective(x):
        from tools.late import OFFSET
        return helper.value() + OFFSET

    trials = MongoTrials(sys.argv[1], exp_key=sys.argv[2])
    fmin(objective, hp.uniform("x", 0, 1), rand.suggest, 20, trials=trials, verbose=False)
    print("losses", set(trials.losses()))
"""


def test_two_projects_with_the_same_module_names_never_mix(pool, processes, tmp_path):
    write_files(processes.node, {"helper.py": "def value(): return -1000"})
    drivers = []
    for number in (1, 2):
        helper = f"""
            import os
            with open({str(tmp_path / "loads")!r}, "a") as file:
                print(os.getcwd(), file=file)
            def value(): return {number}
        """
        files = {"helper.py": helper, "tools/__init__.py": "", "tools/late.py": f"OFFSET = {10 * number}"}
        folder = write_files(tmp_path / f"project{number}", files | {"private.py": "KEY = 'not for workers'"})
        drivers.append(processes.script(DRIVER, pool.url, f"key{number}", cwd=folder))
    pool.wait_for(2, JOB_STATE_NEW)
    pool.worker()

    for driver, expected in zip(drivers, ("losses {11.0}", "losses {22.0}"), strict=True):
        assert expected in driver.finish()
        assert driver.output.count("helper, tools, tools.late.") == 1
    assert (tmp_path / "loads").read_text().count(str(processes.node)) == 2, "once for each child"
    assert sorted(path.name for path in processes.node.iterdir()) == ["helper.py"]


def test_a_worker_with_another_python_declines_and_burns_no_trial(pool, caplog, monkeypatch):
    ours = ".".join(platform.python_version_tuple()[:2])
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
    [worker] = pool.ready(pool.worker())
    trials = pool.trials()
    search = pool.search(abs, 2, trials)
    notice = (
        f":{worker.pid} declined this experiment: it runs CPython {ours}, and the objective was pickled by CPython 3.99"
    )
    wait_until(lambda: notice in caplog.text, "the driver's notice")

    monkeypatch.undo()
    pool.queue(abs, exp_key="other")
    pool.wait_for(exp_key="other")
    assert {(doc["state"], *causes(doc)) for doc in pool.docs(exp_key="key")} == {(JOB_STATE_NEW,)}

    with monkeypatch.context() as patch:
        patch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
        pool.search(abs, 2, n_workers=1).result()
    assert len(search.result()) == 2


def test_a_worker_without_a_package_declines_and_another_runs_the_trials(pool, processes, tmp_path):
    source = """
        import sys
        from hpo_mongo import MongoTrials, fmin, hp, rand
        import rare

        def imports_late(x):
            import rare
            return rare.VALUE

        objective = imports_late if sys.argv[2] == "late" else lambda x: rare.VALUE
        fmin(objective, hp.uniform("x", 0, 1), rand.suggest, 3, trials=MongoTrials(sys.argv[1], exp_key=sys.argv[2]))
    """
    installed = {"PYTHONPATH": str(write_files(tmp_path / "site-packages", {"rare/__init__.py": "VALUE = 5"}))}
    lacking = pool.worker()
    drivers = [processes.script(source, pool.url, when, env=installed) for when in ("early", "late")]
    for driver in drivers:
        driver.wait_for_output(f":{lacking.pid} declined this experiment: it lacks the package rare")
    able = pool.worker(env=installed)
    for driver in drivers:
        driver.finish()
    assert [(doc["state"], pid_of(doc), causes(doc)) for doc in pool.docs()] == [(JOB_STATE_DONE, able.pid, [])] * 6
    assert lacking.returncode is None


def test_trials_that_no_worker_can_run_do_not_block_a_mended_search(pool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
        pool.queue(abs, 2)
    pool.worker()
    pool.search(abs, 3).result()
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_CANCEL] * 2 + [JOB_STATE_DONE] * 3


def test_slots_run_side_by_side_each_with_its_gpu_and_its_share_of_threads(pool, gate, monkeypatch):
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    for name in names:
        monkeypatch.delenv(name, raising=False)

    def objective(x):
        gate.hold()
        threads = [int(os.environ[name]) for name in names]
        return {"status": "ok", "loss": x, "gpu": os.environ["CUDA_VISIBLE_DEVICES"], "threads": threads}

    pool.queue(objective, 2)
    pool.worker("--gpus=0,1")
    assert len(set(gate.wait_for(2))) == 2
    gate.open()
    results = [doc["result"] for doc in pool.wait_for(2)]
    assert sorted(result["gpu"] for result in results) == ["0", "1"]
    assert all(1 <= n <= max(1, os.cpu_count() // 2) for result in results for n in result["threads"])


def test_a_mistyped_import_is_the_objectives_error_and_no_missing_package(pool):
    def objective(x):
        import click.nothing  # noqa: F401

    pool.queue(objective)
    worker = pool.worker("--max-jobs=1")
    wait_until(lambda: worker.returncode is not None or "declines" in worker.output, "its verdict")
    assert "click.nothing" in pool.docs()[0]["traceback"]
