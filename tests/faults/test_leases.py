"""Workers that die or freeze."""

import ctypes
import os
import signal

from faults.pool import SHORT_LEASE, causes, pid_of
from support.processes import is_alive
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_ERROR, current_trial


def test_an_objective_that_holds_the_gil_keeps_its_lease(pool):
    def objective(x):
        ctypes.PyDLL(None).sleep(7)  # PyDLL keeps the GIL
        return x

    pool.queue(objective)
    pool.worker("--slots=2", lease=3)
    [doc] = pool.wait_for()
    assert doc["duration"] > 6
    assert causes(doc) == []


def test_a_killed_workers_trial_is_rerun_with_no_driver_and_finds_its_checkpoint(pool, gate):
    def objective(x):
        trial = current_trial()
        if trial.attempt == 1:
            trial.checkpoint({"epoch": 7, "weights": {0: bytes(100_000)}})
            trial.attachments["notes"] = {"first": True}
            gate.hold()
        saved = trial.last_checkpoint
        found = [saved["epoch"], len(saved["weights"][0]), trial.attachments["notes"]]
        return {"status": "ok", "loss": x, "found": found}

    pool.queue(objective)
    victim = pool.worker(lease=SHORT_LEASE)
    gate.wait_for()
    [before] = pool.docs()
    heir = pool.worker()
    victim.send(signal.SIGKILL)

    [doc] = pool.wait_for()
    assert (pid_of(doc), causes(doc), doc["misc"]) == (heir.pid, ["lost"], before["misc"])
    assert doc["result"]["found"] == [7, 100_000, {"first": True}]
    wait_until(lambda: not pool.db.fs.files.count_documents({"role": "result"}), "the checkpoint's file to go")


def test_a_frozen_workers_late_writes_change_nothing_and_it_goes_on(pool, gate, tmp_path):
    rerun = type(gate)(tmp_path / "rerun")

    def objective(x):
        attempt = current_trial().attempt
        (gate if attempt == 1 else rerun).hold()
        return attempt

    pool.queue(objective)
    frozen = pool.worker(lease=SHORT_LEASE)
    gate.wait_for()
    frozen.send(signal.SIGSTOP)
    gate.open()  # its child finishes, so a result is waiting when it wakes
    heir = pool.worker("--max-jobs=1")
    rerun.wait_for()
    frozen.send(signal.SIGCONT)
    frozen.wait_for_output("this attempt is dropped")
    [doc] = pool.docs()
    assert (pid_of(doc), doc["result"]) == (heir.pid, {"status": "new"})

    rerun.open()
    heir.finish()
    assert pool.docs()[0]["result"]["loss"] == 2
    pool.queue(abs, exp_key="next")
    assert pid_of(pool.wait_for(exp_key="next")[0]) == frozen.pid


def test_three_lost_attempts_make_an_error_that_names_each(pool):
    def objective(x):
        if current_trial().tid == 0:
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        return x

    workers = pool.ready(*(pool.worker(lease=SHORT_LEASE) for _ in range(4)))
    trials = pool.search(objective, 3).result()

    [doc] = trials.failed
    killed = [worker for worker in workers if worker.returncode is not None]
    assert (doc["cause"], causes(doc), len(killed)) == ("lost", ["lost"] * 3, 3)
    assert all(f":{worker.pid}: no heartbeat" in doc["error"][1] for worker in killed)
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_ERROR, JOB_STATE_DONE, JOB_STATE_DONE]


def test_a_trial_that_is_deleted_stops(pool, gate):
    trials = pool.queue(lambda x: gate.hold())
    worker = pool.worker(lease=SHORT_LEASE)
    [child] = gate.wait_for()
    trials.delete_all()
    wait_until(lambda: not is_alive(child), "the child to end")
    worker.wait_for_output("this attempt is dropped")
    assert pool.docs() == []


def test_a_malformed_trial_does_not_stop_the_heartbeats(pool, gate):
    pool.db.jobs.insert_one({"exp_key": "edited", "state": 1, "lease": 1})
    pool.queue(lambda x: gate.hold())
    pool.worker(lease=SHORT_LEASE)
    gate.wait_for()
    pool.wait_on_server(1)
    beat = pool.docs(exp_key="key")[0]["heartbeat"]
    wait_until(lambda: pool.docs(exp_key="key")[0]["heartbeat"] > beat, "a heartbeat")
