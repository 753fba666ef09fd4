"""The background thread of a driver or worker: it renews leases and presence, and expires other people's leases."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable, Iterable

from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.bell import Bell
from hpo_mongo.storage import leases
from hpo_mongo.storage.presence import Presence
from hpo_mongo.storage.store import Doc, Store

logger = logging.getLogger(__name__)

_MAX_BEAT_SECONDS = 5.0
_MAX_TICK_SECONDS = 5.0


class Keeper:
    def __init__(
        self,
        store: Store,
        me: Presence,
        status: Callable[[], Doc] = dict,
        attempts: Callable[[], Iterable[Attempt]] = tuple,
    ) -> None:
        self._store, self._me, self._status, self._attempts = store, me, status, attempts
        self._wake, self._closing = Bell(), False
        self._crowd = 1
        self._due: dict[Callable[[], float], float] = {self._beat: 0.0, self._renew: 0.0, self._tick: 0.0}
        self._jitter = random.Random()
        self._thread = threading.Thread(target=self._run, name="hpo-keeper", daemon=True)

    def start(self) -> None:
        self._me.enter(**self._status())
        self._thread.start()

    def announce(self) -> None:
        """Publish the status soon, because it has changed."""
        self._due[self._renew] = 0.0
        self._wake.set()

    def close(self, seconds: float) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _run(self) -> None:
        while not self._closing:
            self._wake.clear()
            for task, due in list(self._due.items()):
                if time.monotonic() >= due:
                    self._do(task)
            self._wake.wait(max(0.0, min(self._due.values()) - time.monotonic()))
        self._do(self._leave)

    def _do(self, task: Callable[[], float]) -> None:
        started = time.monotonic()
        self._due[task] = float("inf")
        try:
            interval = task()
        except DatabaseError as error:
            logger.log(logging.DEBUG if self._closing else logging.WARNING, "%s", error)
            interval = 1.0
        except Exception:
            # If this thread ended, the process would run on and lose every lease.
            logger.exception("Keeping leases failed, and will be tried again.")
            interval = self._me.lease / 4
        self._due[task] = min(self._due[task], started + interval)

    def _beat(self) -> float:
        for attempt in list(self._attempts()):
            attempt.heartbeat()
        # Often, whatever the lease: this is also how a worker learns that its trial was cancelled.
        return min(self._me.lease / 4, _MAX_BEAT_SECONDS)

    def _renew(self) -> float:
        self._me.renew(**self._status())
        self._crowd = self._store.presence.size()
        return self._me.lease / 3

    def _tick(self) -> float:
        """The pool as a whole ticks a few times a second, whatever its size. Who swept last goes on sweeping."""
        if leases.expire_leases(self._store):
            return leases.SWEEP_SECONDS
        # The crowd includes the dead, so the wait is bounded: a gap of half a lease would count as an outage.
        pause = min(self._crowd / 4, self._me.lease / 4, _MAX_TICK_SECONDS)
        return max(pause, leases.SWEEP_SECONDS) * self._jitter.uniform(0.7, 1.0)

    def _leave(self) -> float:
        self._me.leave()
        return 0.0
