"""Read changes, run the callbacks, propose, wait. The loop knows neither the kind of store nor where trials run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from hpo_mongo.documents import JOB_STATE_CANCEL, JOB_STATE_RUNNING, TrialDoc
from hpo_mongo.driver.proposer import Proposer
from hpo_mongo.driver.settings import Settings
from hpo_mongo.storage.ledger import Ledger

Callback = Callable[[Sequence[TrialDoc]], bool | None]
"""Gets the trials that have just ended, and returns true to stop the search."""


class Executor(Protocol):
    def start(self) -> None: ...

    def demand(self, ended: Sequence[TrialDoc]) -> int:
        """How many trials should be queued now."""

    def wait(self, worked: float | None) -> None:
        """Let trials run for a moment. `worked` is what the driver's turn took, if it queued any."""

    def close(self) -> None: ...


class Loop:
    def __init__(
        self, ledger: Ledger, proposer: Proposer, executor: Executor, settings: Settings, each_turn: Callback | None
    ) -> None:
        """`each_turn` is also called when no trial has ended."""
        self._each_turn = each_turn
        self._ledger, self._proposer, self._executor, self._settings = ledger, proposer, executor, settings
        self._log, self._read = ledger.ended, len(ledger.ended)

    def run(self, callbacks: Sequence[Callback], deadline: float = math.inf) -> bool:
        """True if the budget was spent or the optimizer ran out, false if a callback or the deadline came first."""
        ledger, confirmed = self._ledger, False
        while True:
            started = time.monotonic()
            ended = self._read_changes()
            verdicts = [callback(ended) for callback in callbacks] if ended else ()
            if any(verdicts) or started >= deadline:
                return False
            room = self._room(ended)
            queued = room > 0 and bool(self._proposer.propose(room))
            if self.waiting():
                self._executor.wait(time.monotonic() - started if queued else None)
                confirmed = False
            elif self._budget_left() <= 0:
                if confirmed:
                    return True
                # A finished trial may have been queued again, or a server's crash may have undone a write.
                ledger.reload()
                confirmed = True

    def wait_for_running(self, callbacks: Sequence[Callback], deadline: float) -> None:
        """Propose no more, and wait for what is under way now. Another driver may go on starting trials."""
        awaited: set[int] | None = None
        while True:
            if ended := self._read_changes():
                for callback in callbacks:
                    callback(ended)
            running = (doc for doc in self._ledger.open if doc["state"] == JOB_STATE_RUNNING)
            ids = {id(doc) for doc in running if not doc.get("external")}
            awaited = ids if awaited is None else awaited & ids
            if time.monotonic() >= deadline or not awaited:
                return
            time.sleep(0.02)

    def waiting(self) -> int:
        """Unfinished trials, but for those that were handed out by `ask`."""
        return sum(not doc.get("external") for doc in self._ledger.open)

    def _budget_left(self) -> int:
        return 0 if self._proposer.exhausted else self._settings.max_evals - self._ledger.counted()

    def _room(self, ended: Sequence[TrialDoc]) -> int:
        wanted = min(self._executor.demand(ended), self._settings.max_queue_len or 1)
        return min(wanted - len(self._ledger.queued()), self._budget_left())

    def _read_changes(self) -> list[TrialDoc]:
        self._ledger.sync()
        ended = self._take_ended()
        if self._each_turn is not None:
            self._each_turn(ended)
        return ended

    def _take_ended(self) -> list[TrialDoc]:
        log = self._ledger.ended
        if log is self._log:
            fresh = log[self._read :]
        else:  # the ledger was worked out anew
            known = set(map(id, self._log[: self._read]))
            fresh = [doc for doc in log if id(doc) not in known]
        self._log, self._read = log, len(log)
        return [doc for doc in fresh if doc["state"] != JOB_STATE_CANCEL]
