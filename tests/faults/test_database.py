"""Outages, failover and lost replies."""

import os
import signal
import threading
import time
from unittest.mock import Mock

import pymongo
import pytest
from faults.pool import SHORT_LEASE, X, causes, in_background, pid_of
from faults.replicas import ReplicaSet
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_RUNNING, MongoTrials, Search, current_trial, fmin
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.storage.lifecycle import Holder
from hpo_mongo.storage.server import free_port

LOST, BACK = "Lost the connection", "MongoDB is back"


def test_driver_and_worker_ride_out_a_crash_longer_than_the_lease(start_mongod, pool_at, gate, caplog):
    server = start_mongod()
    pool = pool_at(server.url())
    [worker] = pool.ready(pool.worker("--slots=2", lease=4))
    search = pool.search(lambda x: gate.hold() or {"status": "ok", "loss": x, "model": bytes(100_000)}, 6)
    gate.wait_for(2)
    pool.client.admin.command("fsync")
    server.kill()
    gate.open()  # both results now wait in the worker
    time.sleep(4.5)
    worker.wait_for_output(LOST)
    wait_until(lambda: LOST in caplog.text, "the driver's notice")
    server.start()
    trials = search.result()

    assert [(doc["state"], causes(doc)) for doc in pool.docs()] == [(JOB_STATE_DONE, [])] * 6
    assert len(gate.arrivals) == 6, "nothing was evaluated twice"
    assert [len(result["model"]) for result in trials.results] == [100_000] * 6
    assert [text.count(notice) for text in (worker.output, caplog.text) for notice in (LOST, BACK)] == [1] * 4
    assert "No workers" not in caplog.text


def test_a_worker_that_starts_just_after_an_outage_expires_no_lease(pool, relay, gate):
    lease = 4
    pool.queue(lambda x: gate.hold() or x)
    holder = pool.worker(url=relay.url(pool.url), lease=lease)
    gate.wait_for()
    pool.wait_on_server(0)
    relay.cut()
    time.sleep(lease + 0.5)
    pool.worker(lease=lease)
    pool.wait_on_server(0.5)  # the newcomer has seen the stale heartbeat
    relay.restore()
    gate.open()
    [doc] = pool.wait_for()
    assert (pid_of(doc), causes(doc)) == (holder.pid, [])


def test_a_crash_that_undoes_a_claim_or_the_counter_costs_nothing(pool, gate):
    trials = pool.queue(lambda x: gate.hold() or x)
    [queued], counter = pool.docs(), pool.db.job_ids.find_one()
    pool.worker()
    gate.wait_for()
    given = trials.new_trial_ids(3)
    pool.db.jobs.replace_one({}, queued)
    pool.db.job_ids.replace_one({}, counter)
    gate.open()
    pool.wait_for()
    assert len(gate.arrivals) == 1
    assert min(trials.new_trial_ids(3)) > max(given)


def test_a_search_rides_out_a_failover(require_mongod, tmp_path, pool_at, gate):
    def objective(x):
        if current_trial().tid >= 4:
            gate.hold()
        return {"status": "ok", "loss": x, "model": bytes(100_000)}

    with ReplicaSet(tmp_path / "set") as replicas:
        pool = pool_at(replicas.url)
        pool.worker("--slots=2")
        search = pool.search(objective, 12)
        gate.wait_for(2)
        replicas.primary().kill()
        gate.open()
        trials = search.result()
        assert [(doc["state"], causes(doc)) for doc in pool.docs()] == [(JOB_STATE_DONE, [])] * 12
        assert [len(result["model"]) for result in trials.results] == [100_000] * 12
        assert len(gate.arrivals) == 8


@pytest.mark.parametrize("late", [0.0, 0.5])
def test_lost_replies_duplicate_nothing(pool, relay, gate, late):
    def objective(x):
        gate.arrive()
        return {"status": "ok", "loss": x, "model": bytes(100_000)}

    claim, finish = (b"findAndModify", b"book_time", b"$nin"), (b"findAndModify", b"duration")
    traps = [(b"insert\0\5\0\0\0jobs\0",), (b"findAndModify", b"job_ids"), claim, finish, (b"fs.files", b"result-")]
    for markers in traps:
        relay.drop_reply(*markers, late=late)
    # A request that comes after its retry found nothing may take a trial, which the lease then frees.
    worker = pool.worker("--slots=2", url=relay.url(pool.url), lease=2 * SHORT_LEASE)
    trials = pool.search(objective, 6, pool.trials(url=relay.url(pool.url))).result()

    wait_until(lambda: relay.dropped == len(traps), "every trap to spring")
    assert [(doc["slot"], doc["state"]) for doc in pool.docs()] == [(slot, JOB_STATE_DONE) for slot in range(6)]
    assert len(gate.arrivals) == len(set(trials.tids)) == 6
    assert [len(result["model"]) for result in trials.results] == [100_000] * 6
    assert "dropped" not in worker.output
    if not late:
        assert pool.db.fs.files.count_documents({"role": "result"}) == 6


def test_outcomes_and_files_are_journaled(pool):
    pool.queue(lambda x: {"status": "ok", "loss": x, "model": bytes(100_000)})
    pool.db.command("profile", 2)
    pool.worker("--max-jobs=1").finish()
    for write in ({"command.update.$set.state": JOB_STATE_DONE}, {"command.insert": "fs.files"}):
        [concern] = [entry["command"].get("writeConcern") for entry in pool.db.system.profile.find(write)]
        assert concern == {"w": "majority", "j": True}


def test_known_results_and_asked_trials_are_journaled(pool):
    search = Search({"x": X}, trials=pool.trials())
    pool.db.command("profile", 2)
    search.add({"x": 0.5}, 1.0)
    search.ask()
    concerns = [
        entry["command"].get("writeConcern") for entry in pool.db.system.profile.find({"command.insert": "jobs"})
    ]
    assert concerns == [{"w": "majority", "j": True}] * 2


@pytest.mark.parametrize(("fault", "own_client"), [("frozen", False), ("frozen", True), ("down", False)])
def test_timeout_holds_whatever_the_server_does(start_mongod, pool_at, gate, caplog, fault, own_client):
    server = start_mongod()
    pool = pool_at(server.url())
    pool.queue(abs)
    pool.worker("--max-jobs=1").finish()
    with pymongo.MongoClient(server.url()) as client:
        trials = MongoTrials(client.hpo.jobs, "key") if own_client else pool.trials()
        search = pool.search(lambda x: gate.hold(), 9, trials, timeout=4, n_workers=1)
        wait_until(lambda: search.done() or pool.docs(state=JOB_STATE_RUNNING), "a running trial")
        os.kill(server.pid, signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
        try:
            assert len(search.result(timeout=25).losses()) >= 1
        finally:
            server.kill()
    assert trials.best_loss is not None


def test_sigterm_ends_a_worker_during_an_outage(pool, relay, gate):
    pool.queue(lambda x: gate.hold())
    worker = pool.worker(url=relay.url(pool.url))
    gate.wait_for()
    relay.cut()
    worker.send(signal.SIGTERM)
    assert worker.wait(timeout=25) != 0
    assert "Traceback" not in worker.output


def test_a_wrong_address_fails_at_the_start_and_says_so(processes):
    url = f"mongo://ann:hunter2@127.0.0.1:{free_port()}/hpo"
    worker = processes.worker(url)
    with pytest.raises(DatabaseError, match=r"Cannot reach MongoDB at mongo://ann:\*\*\*@127") as raised:
        MongoTrials(url)
    assert worker.wait(timeout=25) == 1
    assert "Cannot reach" in worker.output
    assert "hunter2" not in worker.output + str(raised.value)


def test_an_outage_does_not_count_toward_trial_timeout(pool, relay, gate):
    def objective(x):
        gate.hold()
        for epoch in range(2):
            current_trial().checkpoint({"epoch": epoch})
        return x

    pool.queue(objective, seconds=5)
    worker = pool.worker("--max-jobs=1", url=relay.url(pool.url))
    gate.wait_for()
    relay.cut()
    gate.open()
    time.sleep(5)
    relay.restore()
    worker.finish()
    assert [doc["state"] for doc in pool.docs()] == [JOB_STATE_DONE]


def test_a_worker_that_never_heard_of_its_checkpoint_leaves_the_file_to_its_heir(pool, monkeypatch):
    store = pool.queue(lambda x: len(current_trial().last_checkpoint["weights"])).handle.store
    attempt, apply = Attempt.claim(store, {"exp_key": "key"}, Holder("cut off")), store.trials.apply

    def reply_lost_until_the_lease_is(transition, fields):
        monkeypatch.undo()
        apply(transition)
        attempt.lose("no heartbeat")
        return apply(transition)

    monkeypatch.setattr(store.trials, "apply", reply_lost_until_the_lease_is)
    attempt.checkpoint({"status": "running", "weights": bytes(100_000)})
    pool.worker("--max-jobs=1").finish()
    assert pool.docs()[0]["result"].get("loss") == 100_000


def test_outside_a_search_even_a_call_that_may_take_long_gives_up_on_an_outage(pool, relay, monkeypatch):
    monkeypatch.setattr("hpo_mongo.storage.connection.PATIENCE_SECONDS", 0.1)
    trials = pool.trials(url=relay.url(pool.url))
    relay.cut()
    with pytest.raises(DatabaseError):
        trials.refresh()
    with pytest.raises(DatabaseError, match="Cannot reach"):
        in_background(lambda: Search(X, trials=trials)).result(timeout=30)


def test_a_late_answer_from_before_an_outage_does_not_end_it(pool, caplog):
    connection, back = pool.trials().handle.store.connection, threading.Event()

    def refused():
        if not back.is_set():
            raise pymongo.errors.AutoReconnect

    def answered_late():
        waiting = in_background(lambda: connection.run(refused))
        wait_until(lambda: LOST in caplog.text, "the notice")
        return waiting

    waiting = connection.run(answered_late)
    early = BACK in caplog.text
    back.set()
    waiting.result()
    assert (early, caplog.text.count(LOST), caplog.text.count(BACK)) == (False, 1, 1)


def test_a_request_that_the_server_labels_retryable_is_repeated(pool):
    overloaded = pymongo.errors.OperationFailure("too many requests", 462, {"errorLabels": ["RetryableError"]})
    assert pool.trials().handle.store.connection.run(Mock(side_effect=[overloaded, "answer"])) == "answer"


def test_options_in_the_url_do_not_change_what_the_queue_reads(pool):
    url = f"{pool.url}?readConcernLevel=linearizable&datetime_conversion=DATETIME_MS"
    [doc] = pool.search(abs, 1, pool.trials(url=url), n_workers=1).result()
    assert doc["book_time"].year > 2000


def test_a_budget_beyond_mongodbs_integers_means_no_limit(mock_url):
    fmin(abs, X, max_evals=10**30, loss_threshold=2, trials=MongoTrials(mock_url), verbose=False)
