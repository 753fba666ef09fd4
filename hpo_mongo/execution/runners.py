"""Where a slot evaluates its trials: in supervised children, or in this very process."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from hpo_mongo import alias
from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.objective import Objective, Objectives
from hpo_mongo.execution.outcome import Declined, Interrupted, Outcome
from hpo_mongo.execution.supervisor import Child, Environment
from hpo_mongo.storage import lifecycle

if TYPE_CHECKING:
    from hpo_mongo.domain import Domain

_IDLE_SECONDS = 60.0
_QUICK_SECONDS = 1.0
_MAX_CHILDREN = 3


class Children:
    """A slot's children. Each serves one objective, so the modules of two experiments never meet."""

    def __init__(self, objectives: Objectives, environment: Environment, trials_per_child: int) -> None:
        self._objectives, self._environment, self._trials_per_child = objectives, environment, trials_per_child
        self._children: dict[str, Child] = {}
        self.start_seconds = 0.0
        """What the latest child took to start and load."""

    def run(self, attempt: Attempt, objective: Objective, stopped: Callable[[], bool]) -> Outcome:
        self._make_room(objective.name)
        crowded = bool(self._children)
        outcome = self._run_once(attempt, objective, stopped)
        if crowded and outcome.failure is not None and outcome.failure.cause == lifecycle.MEMORY and not stopped():
            # What earlier trials left behind may be to blame.
            self.close()
            outcome = self._run_once(attempt, objective, stopped)
        return outcome

    def _make_room(self, wanted: str) -> None:
        """Keep other objectives' children only while their trials are too quick to pay for a start."""
        for name, child in list(self._children.items()):
            spare = name != wanted and (child.last_seconds > _QUICK_SECONDS or len(self._children) >= _MAX_CHILDREN)
            if spare or not child.alive:
                self._children.pop(name).end(gently=True)

    def _run_once(self, attempt: Attempt, objective: Objective, stopped: Callable[[], bool]) -> Outcome:
        child = self._children.pop(objective.name, None) or self._start(attempt, objective)
        outcome = None
        try:
            if not child.trials:
                child.wait_until_loaded(stopped)
                self.start_seconds = time.monotonic() - child.idle_since
            outcome = child.run(attempt, stopped)
            return outcome
        finally:
            if outcome is None or outcome.failure is not None:
                child.end()
            elif child.trials >= self._trials_per_child or child.has_grown():
                child.end(gently=True)
            else:
                self._children[objective.name] = child

    def _start(self, attempt: Attempt, objective: Objective) -> Child:
        objective = self._objectives.get(attempt.doc["exp_key"], objective.name, on_disk=True)
        try:
            return Child(objective, self._environment, self._objectives.scratch())
        except OSError as error:
            raise Declined(f"it cannot start a process: {error}") from None

    def close(self, idle_seconds: float = 0.0) -> None:
        """End the children that have been idle this long, which gives back their memory and their GPU."""
        for name, child in list(self._children.items()):
            if time.monotonic() - child.idle_since >= idle_seconds:
                self._children.pop(name).end(gently=True)

    def tidy(self) -> None:
        self.close(_IDLE_SECONDS)


class InProcess:
    """Evaluates in this process, which keeps one objective at a time loaded."""

    def __init__(self, objectives: Objectives, environment: Environment) -> None:
        self._objectives, self._environment = objectives, environment
        self._loaded: tuple[str, Domain] | None = None
        self._undo = contextlib.ExitStack()
        self.evaluating = False

    def run(self, attempt: Attempt, objective: Objective, stopped: Callable[[], bool]) -> Outcome:
        """While `evaluating`, a signal handler may raise `Interrupted`."""
        try:
            self.evaluating = True
            if stopped():
                raise Interrupted
            return self._run(attempt, objective)
        finally:
            self.evaluating = False

    def _run(self, attempt: Attempt, objective: Objective) -> Outcome:
        from hpo_mongo.execution.running import RunningTrial, evaluate

        if self._loaded is None or self._loaded[0] != objective.name:
            self.close()
            self._loaded = objective.name, self._load(attempt, objective)
        folder = self._environment.folder_for(objective)
        with contextlib.chdir(folder) if folder else contextlib.nullcontext():
            return evaluate(self._loaded[1], RunningTrial(attempt.doc, attempt), Exception, SystemExit)[0]

    def _load(self, attempt: Attempt, objective: Objective) -> Domain:
        from hpo_mongo.execution import shipping
        from hpo_mongo.execution.child import load_domain

        objective = self._objectives.get(attempt.doc["exp_key"], objective.name, on_disk=True)

        if objective.manifest.as_hyperopt:
            self._undo.enter_context(alias.temporarily())

        def install() -> None:
            # In the driver's own process the user's modules are there already, and must stay.
            absent = [name for name in objective.manifest.modules if name not in sys.modules]
            if absent:
                self._undo.callback(_forget_imports, list(sys.path), list(sys.meta_path), absent)
                shipping.install(objective.code_file.read_bytes(), str(self._objectives.scratch()))

        return load_domain(objective.payload_file, install)

    def close(self) -> None:
        self._loaded = None
        self._undo.close()


def _forget_imports(path: list[str], finders: list[object], modules: list[str]) -> None:
    sys.path[:] = path
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder in finders or not _is_ours(finder)]
    for name in modules:
        sys.modules.pop(name, None)


def _is_ours(finder: object) -> bool:
    return type(finder).__module__.startswith("hpo_mongo.")
