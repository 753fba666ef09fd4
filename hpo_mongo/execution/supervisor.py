"""One child process, seen from outside: starting it, serving its calls, holding it to its limits, ending it."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from hpo_mongo.execution.attempt import Attempt
from hpo_mongo.execution.lifeline import Lifeline
from hpo_mongo.execution.objective import Limits, Objective
from hpo_mongo.execution.outcome import Declined, Interrupted, Outcome
from hpo_mongo.execution.output import Output
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.lifecycle import Failure
from hpo_mongo.storage.results import pickled
from hpo_mongo.storage.signing import SECRET_VARIABLE

_WATCH_SECONDS = 0.1
_EXIT_SECONDS = 1.0
_LIST_SECONDS = 10.0
_CALL_SECONDS = 1.0
_PRIVATE_VARIABLES = ("HPO_MONGO_URL", SECRET_VARIABLE)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CALLS = (
    "checkpoint",
    "last_checkpoint",
    "attach",
    "attachment",
    "attachment_names",
    "extend_curve",
    "reach",
    "new_tids",
    "inject",
)
# With -P and -c, no file in the working folder can shadow a library, and no script of the user's is run again.
_FLAGS = ("-P", "-u", "-X", "faulthandler")
_BOOT = (
    "import sys; sys.path.append(sys.argv.pop()); import hpo_mongo; sys.path.pop(); "
    "from hpo_mongo.execution.child import main; main()"
)


@dataclass(frozen=True)
class Environment:
    """Where a slot's children run."""

    variables: Mapping[str, str] = field(default_factory=dict)
    workdir: str | None = None
    import_path: Sequence[str] | None = None
    """The driver's `sys.path`, for a local pool."""
    arguments: Sequence[str] | None = None
    """Its `sys.argv`, which the user's modules may parse when they are imported."""

    @property
    def gpus(self) -> str | None:
        return self.variables.get("CUDA_VISIBLE_DEVICES")

    def folder_for(self, objective: Objective) -> str | None:
        workdir = self.workdir or objective.manifest.workdir
        if not workdir:
            return None
        path = Path(workdir).expanduser()
        path.mkdir(parents=True, exist_ok=True)
        return str(path)


class _Ended(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Child:
    def __init__(self, objective: Objective, environment: Environment, folder: Path) -> None:
        self.objective, self._folder = objective, folder
        self.trials = 0
        self.last_seconds = 0.0
        self.idle_since = time.monotonic()
        self._first_memory = 0
        self._watched = self._listed = 0.0
        self._family: list[psutil.Process] = []
        variables = {name: value for name, value in os.environ.items() if name not in _PRIVATE_VARIABLES}
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, *_FLAGS, "-c", _BOOT, str(theirs.fileno()), str(Path(__file__).parents[2])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd=environment.folder_for(objective),
                env=variables | dict(environment.variables),
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())
        self._lifeline = Lifeline.killing(self._process.pid)
        self._stats = psutil.Process(self._process.pid)
        assert self._process.stdout is not None and self._process.stderr is not None
        self._output = Output(self._process.stdout, self._process.stderr)
        self._poll = select.poll()
        for descriptor in (self._connection.fileno(), *self._output.descriptors):
            self._poll.register(descriptor, select.POLLIN)
        manifest = objective.manifest
        driver = environment.import_path, environment.arguments, manifest.as_hyperopt, manifest.log_level
        self._send((objective.payload_file, objective.code_file, folder, *driver))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_loaded(self, stopped: Callable[[], bool]) -> None:
        try:
            refusal = self._receive(stopped, Limits(), time.monotonic())
        except _Ended as ended:
            refusal = f"{ended.failure.message} while loading the objective. {self._output.take_tail()[-500:]}"
        if refusal is not None:
            raise Declined(refusal)

    def run(self, attempt: Attempt, stopped: Callable[[], bool]) -> Outcome:
        """Evaluate a trial. Raises `Interrupted` as soon as `stopped()`."""
        limits, started = self.objective.manifest.limits, time.monotonic()
        self.trials += 1
        # Without `_id`, whose class would make the child import bson.
        doc = {key: value for key, value in attempt.doc.items() if key not in ("_id", "_attachments", "packed")}
        # It asks for a checkpoint itself. One in memory holds the user's objects, which plain pickle cannot send.
        self._send(doc | {"result": {}} if doc.get("checkpointed") else doc)
        waited = 0.0
        try:
            while not isinstance(outcome := self._receive(stopped, limits, started + waited), Outcome):
                called = time.monotonic()
                self._serve(attempt, *outcome)
                waited += max(0.0, time.monotonic() - called - _CALL_SECONDS)  # an outage is not the trial's time
        except _Ended as ended:
            outcome = Outcome(failure=ended.failure, duration=time.monotonic() - started)
        outcome.output = self._output.take_tail()
        self.idle_since = time.monotonic()
        self.last_seconds = self.idle_since - started
        return outcome

    def _send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # the next receive tells how it died
            self._connection.send(message)

    def _serve(self, attempt: Attempt, method: str, args: tuple[Any, ...], answered: bool) -> None:
        assert method in _CALLS
        answer: tuple[Any, Exception | None]
        try:
            value = getattr(attempt, method)(*args)
            answer = pickled(value) if method == "attachment" else value, None
        except Exception as error:  # the trial's to bear: it would end each worker in turn
            answer = None, error
        if answered:
            self._send(answer)

    def _receive(self, stopped: Callable[[], bool], limits: Limits, started: float) -> Any:
        while True:
            ready = [descriptor for descriptor, _ in self._poll.poll(1000 * _WATCH_SECONDS)]
            if self._connection.fileno() in ready:
                try:
                    message = self._connection.recv()
                except (EOFError, OSError):
                    raise _Ended(self._cause_of_death()) from None
                if isinstance(message, tuple):
                    self._watch(stopped, limits, started)
                return message
            for descriptor in ready:
                if not self._output.read(descriptor):
                    self._poll.unregister(descriptor)
            self._watch(stopped, limits, started)

    def _watch(self, stopped: Callable[[], bool], limits: Limits, started: float) -> None:
        if stopped():
            raise Interrupted
        now = time.monotonic()
        if now - self._watched < _WATCH_SECONDS / 2:
            return
        self._watched = now
        # A process that the objective forked can hold the pipe open after the child has gone.
        if not self.alive and not self._connection.poll():
            raise _Ended(self._cause_of_death())
        if now - max(started, self._listed) > min(max((now - started) / 4, 0.5), _LIST_SECONDS):
            self._descendants()
        if limits.seconds is not None and now - started > limits.seconds:
            message = f"The trial ran longer than its trial_timeout of {limits.seconds:g} s"
            raise _Ended(Failure(lifecycle.TIMEOUT, "TrialTimeout", message))
        if limits.memory is not None and (used := self._tree_memory()) > limits.memory:
            message = (
                f"The trial used {used / 1e6:.0f} MB of memory, over its trial_memory of {limits.memory / 1e6:.0f} MB"
            )
            raise _Ended(Failure(lifecycle.MEMORY, "TrialMemory", message))

    def _cause_of_death(self) -> Failure:
        try:
            code = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return Failure(lifecycle.CRASHED, "TrialCrashed", "The trial's process closed its pipe to the worker")
        if code >= 0:
            return Failure(lifecycle.CRASHED, "TrialCrashed", f"The trial's process exited with code {code}")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        message = f"The trial's process was killed by {name} ({signal.strsignal(-code)})"
        if -code == signal.SIGKILL:
            return Failure(lifecycle.MEMORY, "TrialKilled", f"{message}, most likely for running out of memory")
        return Failure(lifecycle.LOST if -code in _STOP_SIGNALS else lifecycle.CRASHED, "TrialCrashed", message)

    def _descendants(self) -> list[psutil.Process]:
        """Those seen earlier are included, since a process whose parent has died is no longer in the tree."""
        family = {process for process in self._family if process.is_running()}
        with contextlib.suppress(psutil.Error):
            family.update(self._stats.children(recursive=True))
        self._family, self._listed = list(family), time.monotonic()
        return self._family

    def _tree_memory(self) -> int:
        """Resident memory, since a limit on address space breaks CUDA. Pages that forks share count once."""
        descendants, total = self._descendants(), 0
        for process in [self._stats, *descendants]:
            with contextlib.suppress(psutil.Error):
                usage = process.memory_full_info() if descendants else process.memory_info()
                total += getattr(usage, "pss", usage.rss)
        return total

    def has_grown(self) -> bool:
        """Whether it holds much more memory than after its first trial, which paid for imports and caches."""
        try:
            memory = int(self._stats.memory_info().rss)
        except psutil.Error:
            return True
        self._first_memory = self._first_memory or memory
        return memory - self._first_memory > max(50_000_000, self._first_memory // 4)

    def end(self, *, gently: bool = False) -> None:
        """End the whole process tree. `gently` first lets an idle child run its exit handlers."""
        descendants = self._descendants()
        if gently:
            self._send(None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._lifeline.cut()
        for process in descendants:  # those that left the process group
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._output.take_tail()
        for stream in (self._connection, self._process.stdout, self._process.stderr):
            assert stream is not None
            stream.close()
        shutil.rmtree(self._folder, ignore_errors=True)
