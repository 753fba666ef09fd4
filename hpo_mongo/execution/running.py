"""The trial that is being evaluated, as its objective sees it, and the one path by which it is evaluated."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, MutableMapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, Protocol

from hpo_mongo.documents import STATUS_PRUNED, Result, TrialDoc, vals_of
from hpo_mongo.domain import Ctrl, Domain
from hpo_mongo.exceptions import InvalidArgument, TrialPruned
from hpo_mongo.execution.curves import CurveLink, Reporter
from hpo_mongo.execution.outcome import Outcome, failure_from
from hpo_mongo.pruners import Pruner
from hpo_mongo.storage.results import Packed, clean_text, unpack, unpickled


class Link(CurveLink, Protocol):
    """The holder of the trial's lease: an `Attempt`, or in a child the pipe to one."""

    def checkpoint(self, result: Result) -> None: ...
    def last_checkpoint(self) -> Packed: ...
    def attach(self, name: str, value: Any) -> None: ...
    def attachment(self, own: bool, name: str) -> Any: ...
    def attachment_names(self, own: bool) -> list[str]: ...
    def new_tids(self, n: int) -> list[int]: ...
    def inject(self, doc: TrialDoc) -> None: ...


def _name(name: object) -> str:
    """File names can hold characters that BSON cannot."""
    return clean_text(str(name), 10_000)


class _Attachments(MutableMapping[str, Any]):
    def __init__(self, link: Link, own: bool) -> None:
        self._link, self._own = link, own

    def __getitem__(self, name: str) -> Any:
        return unpickled(self._link.attachment(self._own, _name(name)))

    def __setitem__(self, name: str, value: Any) -> None:
        if not self._own:
            raise InvalidArgument("An objective on a worker can write only its own trial's attachments.")
        self._link.attach(_name(name), value)

    def __delitem__(self, name: str) -> None:
        raise InvalidArgument("An attachment can be replaced while its trial runs, but not deleted.")

    def __contains__(self, name: object) -> bool:
        return _name(name) in self._link.attachment_names(self._own)

    def __iter__(self) -> Iterator[str]:
        return iter(self._link.attachment_names(self._own))

    def __len__(self) -> int:
        return len(self._link.attachment_names(self._own))


class RunningTrial(Ctrl):
    """What `current_trial()` gives, and the `ctrl` of an objective that asks for one."""

    def __init__(self, doc: TrialDoc, link: Link, trials: Any = None) -> None:
        if trials is None:
            trials = SimpleNamespace(attachments=_Attachments(link, own=False), new_trial_ids=link.new_tids)
        super().__init__(trials, doc)
        self.link = link
        self.pruner: Pruner | None = None
        self.reporter: Reporter | None = None

    @property
    def tid(self) -> int:
        return int(self.current_trial["tid"])

    @property
    def attempt(self) -> int:
        """1 the first time that this trial runs, and one more for each rerun."""
        return 1 + len(self.current_trial.get("attempts", ()))

    @property
    def seed(self) -> Any:
        """The seed that a racing optimizer gave this run, else None."""
        return self.current_trial["misc"].get("run", {}).get("seed")

    @property
    def instance(self) -> Any:
        """The instance, such as a fold, that a racing optimizer gave this run, else None."""
        return self.current_trial["misc"].get("run", {}).get("instance")

    @property
    def last_checkpoint(self) -> Result | None:
        """The latest checkpoint of this attempt or an earlier one."""
        return self.current_trial["result"] if self.current_trial.get("checkpointed") else None

    def checkpoint(self, r: Result | None = None) -> None:
        """Store a partial result, which a rerun of this trial finds in `last_checkpoint`."""
        r = dict(self.current_trial["result"] if r is None else r)
        r.setdefault("status", "running")
        self.link.checkpoint(r)
        self.current_trial.update(result=r, checkpointed=True)

    @property
    def attachments(self) -> MutableMapping[str, Any]:
        return _Attachments(self.link, own=True)

    def _insert(self, doc: TrialDoc) -> None:
        self.link.inject(doc)


_in_context: ContextVar[RunningTrial] = ContextVar("hpo_mongo.trial")
_in_process: list[RunningTrial] = []


def current_trial() -> RunningTrial | None:
    """The trial that is being evaluated, or None outside a search."""
    # Threads that the objective starts have a context of their own.
    return _in_context.get(_in_process[-1] if _in_process else None)


def report(loss: float, step: float | None = None) -> None:
    """Record the running trial's loss at a step of its training. Without `step`, reports count from 1.

    If the search has a pruner that finds the trial behind its peers, this raises `TrialPruned`, which ends it.
    Outside a search it does nothing.
    """
    if (trial := current_trial()) is not None:
        if trial.reporter is None:
            trial.reporter = Reporter(trial.link, trial.pruner, trial.tid)
        trial.reporter.report(loss, step)


def _missing_package(name: str) -> str | None:
    """None for a part of a package that is there: more likely a typing error. Namespaces are shared by several."""
    return None if getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None) else name


def evaluate(domain: Domain, trial: RunningTrial, *caught: type[BaseException]) -> tuple[Outcome, BaseException | None]:
    """Run the objective. An exception of a kind in `caught` makes a failed outcome, and is returned with it."""
    doc, previous = trial.current_trial, _in_context.set(trial)
    _in_process.append(trial)
    trial.pruner, error = domain.pruner, None
    outcome, started = Outcome(), time.perf_counter()
    try:
        if doc.get("checkpointed"):
            doc["result"] = unpack(trial.link.last_checkpoint())
        outcome.result = domain.evaluate(vals_of(doc), trial)
    except TrialPruned:
        outcome.result = {"status": STATUS_PRUNED}
    except caught as raised:
        outcome.failure, error = failure_from(raised), raised
        if isinstance(raised, ModuleNotFoundError):
            outcome.missing_module = _missing_package(raised.name or "")
    finally:
        _in_process.remove(trial)
        _in_context.reset(previous)
    outcome.duration = time.perf_counter() - started
    if trial.reporter is not None:
        outcome.points = trial.reporter.unsent
        if trial.reporter.verdict is not None:  # even if a library has caught or wrapped the exception
            outcome.result, outcome.failure, error = trial.reporter.verdict, None, None
    return outcome, error
