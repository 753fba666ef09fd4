"""Random interleavings of everything that can happen to a trial, checked against a model of the rules."""

import uuid
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from hpo_mongo.documents import JOB_STATE_CANCEL as CANCEL
from hpo_mongo.documents import JOB_STATE_DONE as DONE
from hpo_mongo.documents import JOB_STATE_ERROR as ERROR
from hpo_mongo.documents import JOB_STATE_NEW as NEW
from hpo_mongo.documents import JOB_STATE_RUNNING as RUNNING
from hpo_mongo.documents import new_misc, new_trial
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.outcome import Outcome
from hpo_mongo.storage import leases, lifecycle
from hpo_mongo.storage.store import Transition

PICK = st.integers(0, 100)


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, new_ledger):
        super().__init__()
        key = uuid.uuid4().hex
        self.driver, self.reader = new_ledger(key), new_ledger(key)
        self.store, self.selection = self.driver.store, self.driver.selection
        self.model = {}
        self.attempts = []

    def teardown(self):
        self.store.trials.delete(self.selection)

    def pick(self, index):
        """Any attempt ever made, its trial in the model, and whether the attempt still holds that trial."""
        attempt = self.attempts[-1 - index % len(self.attempts)]
        trial = self.model[attempt.doc["tid"]]
        return attempt, trial, trial["state"] == RUNNING and trial["holder"] is attempt

    @precondition(lambda self: len(self.model) < 3)
    @rule()
    def insert(self):
        [tid] = self.store.allocate_ids(1)
        self.driver.add([new_trial(tid, new_misc(tid, [], {}), self.driver.exp_key)])
        self.model[tid] = {"state": NEW, "holder": None, "lost": 0, "loss": None}

    @rule()
    def claim(self):
        attempt = Attempt.claim(self.store, self.selection, lifecycle.Holder("node:1", "node", 30.0))
        queued = [tid for tid, trial in self.model.items() if trial["state"] == NEW]
        assert (attempt is None) == (not queued)
        if attempt:
            assert attempt.doc["tid"] in queued
            self.model[attempt.doc["tid"]].update(state=RUNNING, holder=attempt)
            self.attempts.append(attempt)

    @precondition(lambda self: self.attempts)
    @rule(index=PICK, fails=st.booleans())
    def end(self, index, fails):
        attempt, trial, holds = self.pick(index)
        failure = lifecycle.Failure(lifecycle.RAISED, "E", "boom")
        outcome = Outcome(failure=failure) if fails else Outcome({"status": "ok", "loss": float(index)})
        assert attempt.record(outcome) == holds
        if holds:
            trial.update({"state": ERROR} if fails else {"state": DONE, "loss": float(index)})

    @precondition(lambda self: self.attempts)
    @rule(index=PICK)
    def release(self, index):
        attempt, trial, holds = self.pick(index)
        attempt.release(lifecycle.RELEASED)
        if holds:
            trial["state"] = NEW

    @precondition(lambda self: self.attempts)
    @rule(index=PICK, renews=st.booleans())
    def fall_silent(self, index, renews):
        attempt, trial, holds = self.pick(index)
        now = self.store.now()
        self.store.trials.apply(Transition(lifecycle.held(attempt.token), {"heartbeat": now - timedelta(minutes=1)}))
        self.store.clock.apply(Transition({"_id": "clock"}, {"swept": now - timedelta(seconds=0.5)}, upsert=True))
        if renews:
            attempt.heartbeat()
        leases.expire_leases(self.store)
        self.store.clock.delete({})
        if holds and not renews:
            trial["lost"] += 1
            trial["state"] = ERROR if trial["lost"] == lifecycle.MAX_LOST_ATTEMPTS else NEW

    @precondition(lambda self: self.model)
    @rule(index=PICK, cancels=st.booleans())
    def intervene(self, index, cancels):
        tid = list(self.model)[index % len(self.model)]
        trial, which = self.model[tid], {**self.selection, "tid": tid}
        self.store.trials.apply(lifecycle.cancel(which) if cancels else lifecycle.requeue(which))
        if cancels and trial["state"] in (NEW, RUNNING):
            trial["state"] = CANCEL
        elif not cancels and trial["state"] in (ERROR, CANCEL):
            trial.update(state=NEW, lost=0)

    @invariant()
    def a_reader_agrees_with_the_model(self):
        self.reader.refresh()
        seen = {doc["tid"]: (doc["state"], doc["result"].get("loss")) for doc in self.reader.docs}
        assert seen == {tid: (trial["state"], trial["loss"]) for tid, trial in self.model.items()}
        assert self.reader.counted() == sum(trial["state"] != CANCEL for trial in self.model.values())


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_the_lifecycle_follows_its_model(new_ledger):
    options = settings(max_examples=25, stateful_step_count=40, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(lambda: Lifecycle(new_ledger), settings=options)
