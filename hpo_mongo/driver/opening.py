"""Putting an experiment in order before a search starts or continues."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_ERROR,
    JOB_STATE_NEW,
    JOB_STATE_RUNNING,
    TrialDoc,
    new_misc,
    new_trial,
    set_vals,
    vals_of,
)
from hpo_mongo.domain import Domain
from hpo_mongo.storage import lifecycle, moving, presence
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.store import Transition


def open_experiment(ledger: Ledger, domain: Domain) -> None:
    """Take up the domain's space, recover stranded trials, and write off old errors if all is idle."""
    ledger.prepare()
    moving.carry_over(ledger, domain.space)
    # After the trials were read: a driver registers before it inserts, so none of them is a newcomer's.
    if not presence.live_drivers(ledger.store, ledger.exp_key) and (changes := _tidying(ledger)):
        for change in changes:
            ledger.store.trials.apply(change, ())
        ledger.reload()


def _tidying(ledger: Ledger) -> list[Transition]:
    identify = ledger.store.trials.identify
    errors = [doc for doc in ledger.ended if doc["state"] == JOB_STATE_ERROR and not doc.get("written_off")]
    # An error without a cause is hyperopt's, where it never counted in a later call.
    changes = [lifecycle.write_off(identify(doc)) for doc in errors if not ledger.open or "cause" not in doc]
    running = [doc for doc in ledger.open if doc["state"] == JOB_STATE_RUNNING and not doc.get("external")]
    if ledger.store.shared:
        stranded = [doc for doc in running if doc.get("lease") is None]
        return changes + [lifecycle.recover({**identify(doc), "lease": None}) for doc in stranded]
    return changes + [lifecycle.recover(identify(doc)) for doc in running]


def adopt_queued(ledger: Ledger, domain: Domain, objective: str | None) -> None:
    """Give this call's objective to the queued trials that carry none: hyperopt's, hand-made ones, all in memory."""
    store, experiment = ledger.store, ledger.experiment
    for doc in ledger.queued():
        if store.shared and doc.get("objective") is not None:
            continue
        which = store.trials.identify(doc)
        experiment.align(doc)
        if experiment.describe(doc["misc"].get("space")) and not experiment.fits(doc):
            store.trials.apply(lifecycle.cancel(which, [JOB_STATE_NEW]), ())
            continue
        vals = domain.space.check(vals_of(doc)) if doc.get("start_point") else vals_of(doc)
        set_vals(doc, domain.space.labels, vals)
        misc = {**doc["misc"], "space": domain.space.fingerprint}
        fields = {"misc": misc} if objective is None else {"misc": misc, "objective": objective}
        store.trials.apply(lifecycle.amend_queued(which, fields), ())


def add_start_points(
    ledger: Ledger, domain: Domain, points: Sequence[Mapping[str, Any]], add: Callable[[list[TrialDoc]], int]
) -> None:
    """Queue the points that no earlier call has run or queued."""
    space = domain.space
    wanted = Counter(frozenset(space.check(point).items()) for point in points)
    while wanted:
        ledger.sync()
        present = Counter(
            frozenset(ledger.experiment.translate(doc)[0].items())
            for doc in ledger.docs
            if doc.get("start_point") and doc["state"] != JOB_STATE_CANCEL and not doc.get("written_off")
        )
        missing = list((wanted - present).elements())
        docs = []
        for tid, vals in zip(ledger.store.allocate_ids(len(missing)), missing, strict=True):
            misc = new_misc(tid, space.labels, dict(vals), domain.cmd, domain.workdir) | {"space": space.fingerprint}
            docs.append(new_trial(tid, misc, ledger.exp_key) | {"start_point": True})
        if not docs or add(docs) == len(docs):
            return
