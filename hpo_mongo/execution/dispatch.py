"""Which trial a worker claims next: experiments take fair turns, and those that it cannot run are passed over."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from hpo_mongo.documents import JOB_STATE_NEW
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.health import Health
from hpo_mongo.storage.lifecycle import Holder
from hpo_mongo.storage.presence import Presence
from hpo_mongo.storage.store import Doc, NoneOf, OneOf, Store

logger = logging.getLogger(__name__)

_SURVEY_SECONDS = 0.5
_RECENT_SECONDS = 2.0
_RECONSIDER_SECONDS = 60.0


@dataclass
class _Share:
    seconds: float = 0.0
    """The time that this worker has given the experiment."""
    seen: float = 0.0
    """When it last had work."""


class Dispatcher:
    def __init__(
        self, store: Store, me: Presence, only: list[str | None] | None, health: Health, changed: Callable[[], None]
    ) -> None:
        self._store, self._me, self._only, self._health, self._changed = store, me, only, health, changed
        self._holder = Holder(me.owner, me.id, me.lease)
        self._shares: dict[str | None, _Share] = {}
        self._paused: set[str | None] = set()
        self._declined: dict[str, tuple[float, Doc]] = {}
        self._surveyed = 0.0
        self._lock = threading.Lock()

    def declined(self) -> list[Doc]:
        return [entry for _, entry in list(self._declined.values())]

    def decline(self, exp_key: str | None, objective: str, reason: str) -> None:
        """Pass over an objective. It is tried again in a while, since the user may install what is missing."""
        entry = {"exp_key": exp_key, "objective": objective, "reason": reason}
        is_news = entry not in self.declined()
        self._declined[objective] = time.monotonic() + _RECONSIDER_SECONDS, entry
        if is_news:
            logger.warning("This worker declines the experiment %r: %s", exp_key, reason)
            self._changed()

    def charge(self, attempt: Attempt, seconds: float) -> None:
        """Note the time that went into a trial which could be run."""
        if share := self._shares.get(attempt.doc["exp_key"]):
            share.seconds += seconds
            share.seen = time.monotonic()
        if self._declined.pop(attempt.doc["objective"], None):
            self._changed()

    def claim(self, warm: str | None, head_start: float) -> Attempt | None:
        """`warm` is the experiment that the slot has loaded. It keeps its turn for `head_start` seconds more."""
        with self._lock:
            if not self._shares or time.monotonic() - self._surveyed > _SURVEY_SECONDS:
                self._survey()
            turns = {key: share.seconds - head_start * (key == warm) for key, share in self._shares.items()}
        if not turns:
            return None
        now, failing = time.monotonic(), self._health.failing().values()
        barred = [name for name, (until, _) in list(self._declined.items()) if until > now] + self._health.resting()
        passed = list(self._paused)
        for exp_key in sorted(turns.keys() - self._paused, key=turns.__getitem__):
            which: Doc = {"exp_key": exp_key} if self._store.shared else {}
            which |= {"objective": NoneOf([None, *barred]), "avoid": NoneOf([self._me.id, self._me.host])}
            if exp_key in failing:
                which["avoid"] = None
            if attempt := Attempt.claim(self._store, which, self._holder):
                self._forfeit(passed, turns[exp_key])
                return attempt
            passed.append(exp_key)
        return None

    def _forfeit(self, passed: list[str | None], level: float) -> None:
        """An experiment that had nothing to run saves up no time."""
        for share in filter(None, map(self._shares.get, passed)):
            share.seconds = max(share.seconds, level)

    def _survey(self) -> None:
        wanted: Doc = {} if self._only is None or not self._store.shared else {"exp_key": OneOf(self._only)}
        waiting = self._store.trials.distinct("exp_key", {"state": JOB_STATE_NEW, **wanted})
        now = self._surveyed = time.monotonic()
        # A busy experiment's queue is often empty for a moment.
        self._shares = {
            key: share for key, share in self._shares.items() if key in waiting or now - share.seen < _RECENT_SECONDS
        }
        # A newcomer starts level with the others, and is not owed the time before it came.
        level = min((share.seconds for share in self._shares.values()), default=0.0)
        for key in waiting:
            self._shares.setdefault(key, _Share(level)).seen = now
        if self._shares:
            records = self._store.experiments.read({"exp_key": OneOf(list(self._shares))}, ("exp_key", "paused"))
            self._paused = {record["exp_key"] for record in records if record.get("paused")}
