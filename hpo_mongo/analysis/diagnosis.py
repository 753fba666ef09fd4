"""Why nothing is moving, when so. Each rule looks at one cause and names its remedy."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from hpo_mongo.analysis.source import Source
from hpo_mongo.analysis.text import counted, error, shorten, span
from hpo_mongo.documents import JOB_STATE_NEW, JOB_STATE_RUNNING, STATUS_FAIL, TrialDoc, error_of
from hpo_mongo.storage import presence
from hpo_mongo.storage.reader import Page
from hpo_mongo.storage.store import Doc
from hpo_mongo.storage.url import MASK

_REPEATS = 3
WINDOW = 20
_QUEUE_HEAD = 200
_NAMES_LISTED = 3
_NUMBERS = re.compile(r"0x[0-9a-fA-F]+|[-+]?\d[\d.]*(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    blocking: bool
    """Nothing useful will happen until someone acts."""


@dataclass
class Situation:
    source: Source
    now: datetime
    drivers: list[Doc]
    workers: list[Doc]
    """The live ones that serve this experiment."""
    all_running: list[TrialDoc]
    """In every experiment."""
    latest: list[TrialDoc]
    """The last trials that ended, newest first."""
    left: int | None
    """Of the budget."""

    @property
    def n_queued(self) -> int:
        return self.source.tally.states[JOB_STATE_NEW]

    @property
    def option(self) -> str:
        key = self.source.exp_key
        return "" if key is None else f" --exp-key={shlex.quote(str(key))}"

    @cached_property
    def running(self) -> list[TrialDoc]:
        return [doc for doc in self.all_running if doc.get("exp_key") == self.source.exp_key]

    @cached_property
    def held(self) -> list[TrialDoc]:
        """The running trials whose lease is being renewed."""
        return [doc for doc in self.running if doc.get("lease") and presence.is_live(doc, self.now)]

    @cached_property
    def objectives(self) -> set[str | None]:
        """Those of the trials at the head of the queue."""
        head = Page({"state": JOB_STATE_NEW}, limit=_QUEUE_HEAD)
        return {doc.get("objective") for doc in self.source.stream(head, ["objective"])} if self.n_queued else set()

    def can_run(self, worker: Doc) -> bool:
        refused = {no["objective"] for no in worker.get("declined", ())} | set(worker.get("set_aside", ()))
        return bool(worker.get("slots")) and not (self.objectives - {None} and self.objectives - {None} <= refused)

    @property
    def is_unserved(self) -> bool:
        return bool(self.n_queued) and not self.held and not any(map(self.can_run, self.workers))


def diagnose(situation: Situation) -> list[Problem]:
    rules = _POOL_RULES if situation.source.reader.store.shared else ()
    return [problem for rule in (_repeated_error, _all_fail, *rules) for problem in rule(situation)]


def _names(entries: Sequence[Doc], field: str) -> str:
    names = list(dict.fromkeys(str(entry[field]) for entry in entries))
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(names[:_NAMES_LISTED]) + more


def _paused(s: Situation) -> Iterator[Problem]:
    if s.source.tally.record.get("paused"):
        yield Problem("paused", f"It is paused, so workers claim nothing. Run: hpo resume{s.option}", True)


def _no_workers(s: Situation) -> Iterator[Problem]:
    if s.n_queued and not s.held and not any(worker.get("slots") for worker in s.workers):
        command = f"hpo-worker --mongo={shlex.quote(s.source.reader.name)}{s.option}"
        message = f"No workers are serving its {counted(s.n_queued, 'queued trial')}. Start one with: {command}"
        yield Problem("no_workers", message + (f" (with the password for {MASK})" if MASK in command else ""), True)


def _declined(s: Situation) -> Iterator[Problem]:
    by_reason = defaultdict(list)
    is_going = bool(s.drivers or s.n_queued or s.running)
    for worker in s.workers if is_going else ():
        for no in worker.get("declined", ()):
            if no["exp_key"] == s.source.exp_key and (not s.n_queued or no["objective"] in s.objectives):
                by_reason[no["reason"]].append(worker)
    for reason, workers in by_reason.items():
        share = f"{len(workers)} of {len(s.workers)} workers"
        who = share if len(workers) < len(s.workers) else "Every worker"
        yield Problem("declined", f"{who} ({_names(workers, 'host')}) declined it: {_gist(reason)}", s.is_unserved)


def _gist(reason: str) -> str:
    """A reason may end in a traceback, whose last line says the most."""
    first, *rest = reason.strip().split("\n")
    return f"{first} ... {rest[-1]}" if rest else first


def _set_aside(s: Situation) -> Iterator[Problem]:
    if aside := [worker for worker in s.workers if s.objectives.intersection(worker.get("set_aside", ()))]:
        message = f"Set aside, because trials that fail there succeed elsewhere: {_names(aside, 'owner')}."
        yield Problem("set_aside", message, s.is_unserved)


def _busy_elsewhere(s: Situation) -> Iterator[Problem]:
    if not s.n_queued or s.running:
        return
    able = {worker["_id"]: worker["slots"] for worker in s.workers if s.can_run(worker)}
    others = [doc for doc in s.all_running if doc.get("worker") in able]
    if able and len(others) >= sum(able.values()):
        message = f"Its workers are all busy with other experiments ({_names(others, 'exp_key')}). Its turn will come."
        yield Problem("busy", message, False)


def _no_objective(s: Situation) -> Iterator[Problem]:
    if s.objectives == {None} and not s.drivers:
        message = "Its queued trials carry no objective that hpo-worker can run. Calling fmin on it gives them one."
        yield Problem("no_objective", message, not s.running)


def _no_driver(s: Situation) -> Iterator[Problem]:
    unproposed = (s.left or 0) - s.n_queued - s.source.tally.states[JOB_STATE_RUNNING]
    if unproposed > 0 and not s.drivers:
        message = (
            f"No driver is running, so nothing proposes its last {counted(unproposed, 'trial')}: fmin was killed, "
            "or stopped early. Call it again with the same exp_key to go on."
        )
        yield Problem("no_driver", message, not s.n_queued and not s.held)


def _silent(s: Situation) -> Iterator[Problem]:
    if silent := [doc for doc in s.running if doc.get("lease") and not presence.is_live(doc, s.now)]:
        seconds = (s.now - max(doc["heartbeat"] for doc in silent)).total_seconds()
        message = (
            f"No heartbeat for {span(seconds)} from the worker of trial {_names(silent, 'tid')}. "
            "Any live driver or worker will queue such a trial again."
        )
        yield Problem("silent", message, not s.held and not s.workers)
    if unleased := [doc for doc in s.running if not doc.get("lease") and not doc.get("external") and not s.drivers]:
        message = (
            f"Trial {_names(unleased, 'tid')} runs without a lease, as under hyperopt, so its worker may be long "
            "gone. Calling fmin on the experiment queues such a trial again."
        )
        yield Problem("no_lease", message, False)


def _untold(s: Situation) -> Iterator[Problem]:
    if asked := [doc for doc in s.running if doc.get("external")]:
        yield Problem("untold", f"Waiting for tell() on trial {_names(asked, 'tid')}.", False)


def _repeated_error(s: Situation) -> Iterator[Problem]:
    """Errors count as the same if only numbers differ, since messages quote parameters, addresses and paths."""
    recent = [doc for doc in s.latest[:WINDOW] if not doc.get("written_off")]
    errors = [pair and (pair[0], _NUMBERS.sub("#", pair[1][:500])) for pair in map(_error, recent)]
    if not any(errors):
        return
    streak = sum(1 for _ in itertools.takewhile(bool, errors))
    same, count = Counter(filter(None, errors[:streak] if streak >= _REPEATS else errors)).most_common(1)[0]
    if streak < _REPEATS and (count < _REPEATS or 2 * count < len(recent)):
        return
    example = recent[errors.index(same)]
    quoted = shorten(error(": ".join(_error(example) or ())).strip(), 300)
    what = f"{count} of the last {streak if streak >= _REPEATS else len(recent)} trials ended in the same error"
    if count == streak:
        what = f"The last {streak} trials all ended in the same error"
    elif count < _REPEATS:
        what = f"The last {streak} trials all ended in errors, such as"
    message = f"{what}: {quoted} (see: hpo show {example['tid']}{s.option})"
    yield Problem("repeated_error", message, streak >= _REPEATS)


def _error(doc: TrialDoc) -> tuple[str, str] | None:
    return error_of({"misc": {}, **doc})


def _all_fail(s: Situation) -> Iterator[Problem]:
    recent = s.latest[:WINDOW]
    if len(recent) >= WINDOW // 2 and all(doc.get("result", {}).get("status") == STATUS_FAIL for doc in recent):
        yield Problem("all_fail", f"The last {len(recent)} trials all returned the status 'fail'.", False)


_POOL_RULES: Sequence[Callable[[Situation], Iterator[Problem]]] = (
    _paused,
    _no_workers,
    _declined,
    _set_aside,
    _busy_elsewhere,
    _no_objective,
    _no_driver,
    _silent,
    _untold,
)
