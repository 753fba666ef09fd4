"""What every store must do, on the memory store, mongomock and a real mongod."""

import copy
import pickle
import threading
from datetime import timedelta

import numpy as np
import pytest

from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    JOB_STATE_NEW,
    JOB_STATE_RUNNING,
    new_misc,
    new_trial,
)
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.outcome import Outcome
from hpo_mongo.storage import leases, lifecycle, presence
from hpo_mongo.storage.lifecycle import Failure, Holder
from hpo_mongo.storage.store import Transition

HOLDER = Holder("node:1", "node:1:ab", 30.0)
BOOM = Failure(lifecycle.RAISED, "ValueError", "boom", "Traceback: boom")


def queue(ledger, n=1):
    tids = ledger.store.allocate_ids(n)
    assert ledger.add([new_trial(tid, new_misc(tid, ["x"], {"x": 0.5}), ledger.exp_key) for tid in tids]) == n


def claim(ledger):
    return Attempt.claim(ledger.store, ledger.selection, HOLDER)


def ok(loss=1.0, **extra):
    return Outcome({"status": "ok", "loss": loss, **extra})


def states(ledger):
    ledger.refresh()
    return [doc["state"] for doc in ledger.docs]


def age(store, heartbeats, since_sweep=0.6):
    now = store.now()
    store.trials.apply_all(Transition({"state": JOB_STATE_RUNNING}, {"heartbeat": now - timedelta(seconds=heartbeats)}))
    store.clock.apply(Transition({"_id": "clock"}, {"swept": now - timedelta(seconds=since_sweep)}, upsert=True))


def test_tids_start_at_zero_and_never_repeat(store):
    assert store.allocate_ids(3) + store.allocate_ids(2) == [0, 1, 2, 3, 4]


def test_claims_go_in_order_and_stay_within_the_experiment(new_ledger):
    a, b = new_ledger("a"), new_ledger("b")
    queue(a, 2)
    queue(b)
    assert [claim(a).doc["tid"], claim(a).doc["tid"], claim(a)] == [0, 1, None]
    assert states(a) == [JOB_STATE_RUNNING] * 2
    assert states(b) == [JOB_STATE_NEW]
    assert a.docs[0]["owner"] == ["node:1"]


def test_threads_never_share_a_claim(new_ledger):
    ledger, claimed = new_ledger(), []
    queue(ledger, 80)

    def work():
        while attempt := claim(ledger):
            claimed.append(attempt.doc["tid"])

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(claimed) == list(range(80))


def test_an_outcome_is_recorded_once(new_ledger):
    ledger = new_ledger()
    queue(ledger)
    attempt = claim(ledger)
    assert attempt.record(ok(1.0))
    assert not attempt.record(ok(2.0))
    assert states(ledger) == [JOB_STATE_DONE]
    assert ledger.docs[0]["result"]["loss"] == 1.0


def test_an_error_is_hidden_but_counted(new_ledger):
    ledger = new_ledger()
    queue(ledger, 2)
    claim(ledger).record(Outcome(failure=BOOM))
    ledger.sync()
    assert [doc["tid"] for doc in ledger.visible] == [1]
    assert ledger.counted() == 2
    assert tuple(ledger.docs[0]["misc"]["error"]) == tuple(ledger.docs[0]["error"]) == ("ValueError", "boom")


def test_an_expired_lease_requeues_and_fences_the_old_holder(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    stale = claim(ledger)
    age(store, 29)
    leases.expire_leases(store)
    assert states(ledger) == [JOB_STATE_RUNNING]
    age(store, 31)
    leases.expire_leases(store)
    fresh = claim(ledger)
    stale.checkpoint({"status": "running", "epoch": 3})
    assert not stale.record(ok(1.0))
    assert stale.lost
    assert fresh.record(ok(2.0))
    ledger.refresh()
    assert ledger.docs[0]["result"] == {"status": "ok", "loss": 2.0}


def test_a_heartbeat_keeps_the_lease(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    attempt = claim(ledger)
    age(store, 31)
    attempt.heartbeat()
    assert leases.expire_leases(store)
    assert states(ledger) == [JOB_STATE_RUNNING]


def test_no_lease_expires_just_after_an_outage(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    claim(ledger)
    age(store, 600, since_sweep=600)
    assert leases.expire_leases(store)
    age(store, 600)
    assert leases.expire_leases(store)
    assert states(ledger) == [JOB_STATE_RUNNING]


def test_the_third_lost_attempt_is_an_error_that_names_each(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    for node in "abc":
        Attempt.claim(store, ledger.selection, Holder(f"{node}:1", node, 30.0))
        age(store, 31)
        leases.expire_leases(store)
    assert states(ledger) == [JOB_STATE_ERROR]
    assert all(f"{node}:1" in ledger.docs[0]["error"][1] for node in "abc")


def test_a_release_costs_no_attempt(new_ledger):
    ledger = new_ledger()
    queue(ledger)
    for _ in range(5):
        claim(ledger).release(lifecycle.RELEASED)
    assert states(ledger) == [JOB_STATE_NEW]
    assert not ledger.docs[0].get("lost")


def test_a_claim_that_a_crash_undid_still_delivers(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    attempt = claim(ledger)
    store.trials.apply(Transition({"state": JOB_STATE_RUNNING}, {"state": JOB_STATE_NEW, "version": 0}, ["token"]))
    assert attempt.record(ok())
    assert states(ledger) == [JOB_STATE_DONE]


def test_a_cancelled_trial_takes_no_result_and_frees_its_budget(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    attempt = claim(ledger)
    store.trials.apply(lifecycle.cancel(ledger.selection))
    assert not attempt.record(ok())
    assert states(ledger) == [JOB_STATE_CANCEL]
    assert ledger.counted() == 0


def test_another_reader_sees_a_finished_trial_reopen(store, new_ledger):
    writer, reader = new_ledger(), new_ledger()
    queue(writer)
    claim(writer).record(Outcome(failure=BOOM))
    assert states(reader) == [JOB_STATE_ERROR]
    doc = reader.docs[0]
    store.trials.apply(lifecycle.requeue(writer.selection))
    assert states(reader) == [JOB_STATE_NEW]
    assert reader.docs[0] is doc
    assert "error" not in doc
    assert "error" not in doc["misc"]


def test_two_drivers_cannot_fill_one_slot(store, new_ledger):
    if not store.shared:
        return pytest.skip("a store in memory has one driver")
    first, second = new_ledger(), new_ledger()
    queue(first)
    assert second.add([new_trial(9, new_misc(9, [], {}), "a")]) == 0
    second.sync()
    queue(second)
    assert states(first) == [JOB_STATE_NEW] * 2


class Model:
    def __eq__(self, other):
        return type(other) is Model


@pytest.mark.parametrize(
    "value",
    [
        np.float32(1.5),
        np.bool_(True),
        (1, 2),
        {0: 0.5},
        {"$where": 1, "a.b": 2},
        {1, 2},
        2**70,
        "\ud800",
        pytest.param(Model(), id="model"),
        pytest.param("z" * 17_000_000, id="17MB"),
    ],
    ids=ascii,
)
def test_a_result_comes_back_as_it_went_in(new_ledger, value):
    writer, reader = new_ledger(), new_ledger()
    queue(writer)
    claim(writer).record(Outcome({"status": "ok", "loss": 1.0, "extra": value, 7: value}))
    reader.refresh()
    result = reader.docs[0]["result"]
    for seen in (dict(result), result, copy.copy(result), pickle.loads(pickle.dumps(result))):
        assert seen == {"status": "ok", "loss": 1.0, "extra": value, 7: value}
        assert type(seen["extra"]) is type(value)


def test_a_checkpoint_and_an_attachment_survive_into_the_next_attempt(store, new_ledger):
    ledger = new_ledger()
    queue(ledger)
    first = claim(ledger)
    first.checkpoint({"status": "running", "epoch": 3})
    first.attach("weights", b"old")
    first.attach("weights", b"new")
    first.release(lifecycle.RELEASED)
    second = claim(ledger)
    assert second.last_checkpoint().plain["epoch"] == 3
    assert second.attachment(True, "weights") == b"new"
    if store.shared:
        assert len(store.blobs.list_files("a", {})) == 1


def test_presence_lapses_by_age(store):
    me = presence.Presence(store, presence.WORKER, None, 30.0)
    me.enter(slots=2)
    assert [worker["slots"] for worker in presence.live_workers(store, "any")] == [2]
    store.presence.apply(Transition({"_id": me.id}, {"heartbeat": store.now() - timedelta(seconds=31)}))
    assert presence.live_workers(store, "any") == []
