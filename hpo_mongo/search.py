"""Ask and tell, for evaluations that happen outside this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from hpo_mongo import auto
from hpo_mongo.base import Trials
from hpo_mongo.documents import JOB_STATE_DONE, STATUS_OK, Result, TrialDoc, new_misc, new_trial
from hpo_mongo.domain import Domain, as_result
from hpo_mongo.driver import Settings
from hpo_mongo.driver.proposer import Proposer
from hpo_mongo.exceptions import CannotShip, InvalidTrial, SearchExhausted
from hpo_mongo.storage import lifecycle, moving
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.tables import STATE_NAMES


@dataclass(frozen=True)
class AskedTrial:
    tid: int
    params: Any
    """The point, as an objective would get it."""
    seed: Any = None
    instance: Any = None
    """What a racing optimizer wants the point to be run on."""


class Search:
    """A search that you drive: `ask` for a point, evaluate it anywhere, and `tell` the result.

    An asked trial has no lease. No worker takes it, and it waits for its result for as long as it takes.
    """

    def __init__(
        self, space: Any, algo: Callable[..., Any] | None = None, trials: Trials | None = None, rstate: Any = None
    ) -> None:
        self.trials = Trials() if trials is None else trials
        self._domain = Domain(None, space)
        settings = Settings(auto.suggest if algo is None else algo, rstate=rstate)
        self._algo, self._seed = settings.algo, settings.draw_seed()
        self._open()

    def _open(self) -> None:
        self.trials._ledger.prepare()
        moving.carry_over(self.trials._ledger, self._domain.space)

    @property
    def _ledger(self) -> Ledger:
        """The trials may have been reloaded or emptied since the last call, or searched in another space."""
        space = self.trials._ledger.experiment.space
        if space is None or space.fingerprint != self._domain.space.fingerprint:
            self._open()
        return self.trials._ledger

    def __reduce__(self) -> tuple[Any, ...]:
        if self._ledger.store.shared:
            raise CannotShip(
                "A Search on MongoTrials cannot be pickled: what the copy is told would never reach the database. "
                "Open it in the other process, with Search(space, trials=MongoTrials(...))."
            )
        return Search, (self._domain.expr, self._algo, self.trials), {"_seed": self._seed}

    def ask(self) -> AskedTrial:
        """The next point to evaluate. Points that are still out keep it away from them."""
        ledger = self._ledger
        tags = lifecycle.handed_out(ledger.store.now())
        proposer = Proposer(self.trials, ledger, self._domain, self._algo, self._seed, tags)
        while not proposer.exhausted:
            ledger.sync()
            for doc in proposer.propose(1):
                return self._asked(doc)
        raise SearchExhausted("The optimizer has no more points to propose.")

    @property
    def pending(self) -> list[AskedTrial]:
        """The trials that were asked for, by any process, and have no result yet."""
        self._ledger.sync()
        return [
            self._asked(doc) for doc in self._ledger.open if doc.get("external") and self._ledger.experiment.fits(doc)
        ]

    def tell(self, tid: int | AskedTrial, result: Any) -> None:
        """Record the result of an asked trial: a loss, or a dict as an objective would return it."""
        tid = tid.tid if isinstance(tid, AskedTrial) else tid
        if isinstance(tid, bool) or not isinstance(tid, Integral):
            raise InvalidTrial(f"A tid is a whole number, but this is {tid!r:.80}.")
        ledger, store = self._ledger, self._ledger.store
        checked, attachments = _checked(result)
        which = {**ledger.selection, "tid": int(tid)}
        stand_in = {"exp_key": ledger.exp_key, "tid": int(tid)}
        fields = store.blobs.result_fields(stand_in, checked)
        doc = store.trials.apply(lifecycle.tell(which, os.urandom(12).hex(), fields))
        if doc is None:
            store.blobs.discard(fields, {})
            raise InvalidTrial(_why_not_told(tid, store.trials.read(which, ("state", "external"))))
        self.trials.trial_attachments(doc).update(attachments)
        ledger.sync()

    def add(self, params: Any, result: Any) -> int:
        """Record a result that is already known, and return its tid.

        `params` is the point as an objective would get it, or a dict of labels with their options and numbers.
        """
        space, ledger = self._domain.space, self._ledger
        vals, (checked, attachments) = space.vals_from(params), _checked(result)
        [tid], now = ledger.store.allocate_ids(1), ledger.store.now()
        misc = new_misc(tid, space.labels, vals) | {"space": space.fingerprint}
        doc = new_trial(tid, misc, ledger.exp_key, checked)
        doc.update(state=JOB_STATE_DONE, book_time=now, refresh_time=now)
        ledger.insert([doc])
        self.trials.trial_attachments(doc).update(attachments)
        (ledger.refresh if attachments else ledger.sync)()
        return tid

    def _asked(self, doc: TrialDoc) -> AskedTrial:
        run, vals = doc["misc"].get("run", {}), self._ledger.experiment.translate(doc)[0]
        return AskedTrial(doc["tid"], self._domain.space.point(vals), run.get("seed"), run.get("instance"))


def _checked(result: Any) -> tuple[Result, Mapping[str, Any]]:
    checked = as_result({"status": STATUS_OK, **result} if isinstance(result, Mapping) else result)
    return checked, checked.pop("attachments", {})


def _why_not_told(tid: Any, found: list[TrialDoc]) -> str:
    if not found:
        return f"There is no trial {tid} in this experiment."
    if found[0]["state"] == JOB_STATE_DONE:
        return f"Trial {tid} already has a result, which is kept."
    return f"Trial {tid} is not waiting to be told: its state is {STATE_NAMES[found[0]['state']]!r}."
