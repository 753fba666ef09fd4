"""The process in which objectives run. It never opens the store: what it needs, it asks of its supervisor."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from hpo_mongo import alias
from hpo_mongo.documents import Result, TrialDoc, plain_numbers
from hpo_mongo.domain import Domain
from hpo_mongo.execution import script, shipping
from hpo_mongo.execution.curves import Points
from hpo_mongo.execution.outcome import Declined, Outcome
from hpo_mongo.execution.running import RunningTrial, evaluate
from hpo_mongo.pruners import Peer
from hpo_mongo.storage.results import Packed, pack, pickled


class _Pipe:
    """A `Link` whose calls are carried out by the supervisor's `Attempt`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._open = True

    def _call(self, method: str, *args: Any, answered: bool = True) -> Any:
        if os.getpid() != self._pid:
            raise RuntimeError("Only the objective's own process can write to its trial, not one forked from it.")
        with self._lock:
            if not self._open:
                raise RuntimeError("This trial has ended.")
            self._connection.send((method, args, answered))
            answer, error = self._connection.recv() if answered else (None, None)
        if error is not None:
            raise error
        return answer

    def checkpoint(self, result: Result) -> None:
        self._call("checkpoint", pack(result))

    def last_checkpoint(self) -> Packed:
        packed: Packed = self._call("last_checkpoint")
        return packed

    def attach(self, name: str, value: Any) -> None:
        self._call("attach", name, value if type(value) is bytes else pickled(value))

    def attachment(self, own: bool, name: str) -> Any:
        return self._call("attachment", own, name)

    def attachment_names(self, own: bool) -> list[str]:
        return list(self._call("attachment_names", own))

    def extend_curve(self, points: Points) -> None:
        self._call("extend_curve", points, answered=False)

    def reach(self, points: Points, milestone: list[float]) -> tuple[Points, list[Peer]]:
        milestones, peers = self._call("reach", points, milestone)
        return milestones, peers

    def new_tids(self, n: int) -> list[int]:
        return list(self._call("new_tids", int(n)))

    def inject(self, doc: TrialDoc) -> None:
        # Through JSON, because the supervisor must be sent none of the user's objects.
        self._call("inject", {**doc, **json.loads(json.dumps(plain_numbers(doc))), "result": pack(doc["result"])})

    def close(self, outcome: Outcome) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # a fork of the objective has returned here
        with self._lock:
            self._open = False
            self._connection.send(outcome)


def load_domain(payload_file: Path, install: Callable[[], None], own_folder: Path | None = None) -> Domain:
    """With `own_folder`, this process serves nothing else, and its `__main__` stands for the driver's script."""
    try:
        install()
        domain, names = script.load(payload_file)
        if names and own_folder is not None:
            script.adopt(names, payload_file, own_folder)
    except ModuleNotFoundError as error:
        raise Declined(f"it lacks the package {error.name or error}") from error
    except (Exception, SystemExit) as error:
        raise Declined(f"it cannot load the objective: {error!r:.500}") from error
    return cast(Domain, domain)


def main() -> None:
    connection = Connection(int(sys.argv.pop()))
    os.set_inheritable(connection.fileno(), False)
    # A scheduler signals the whole tree. These two are for the supervisor to act on.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    payload_file, code_file, folder, import_path, arguments, as_hyperopt, log_level = connection.recv()
    sys.argv[:] = arguments or sys.argv
    if as_hyperopt:
        alias.as_hyperopt()
    home = os.getcwd()
    sys.path[:] = [*sys.path, home] if import_path is None else [*import_path, *sys.path]

    try:
        domain = load_domain(payload_file, lambda: shipping.install(code_file.read_bytes(), str(folder)), folder)
    except Declined as refusal:
        connection.send(str(refusal))
        return
    if log_level < logging.WARNING:  # after loading, so that a module's own set-up comes first
        logging.basicConfig(level=log_level)
    connection.send(None)
    while (doc := connection.recv()) is not None:
        os.chdir(home)
        pipe = _Pipe(connection)
        outcome, _ = evaluate(domain, RunningTrial(doc, pipe), BaseException)
        if isinstance(outcome.result, dict):
            outcome.result = pack(outcome.result)
        pipe.close(outcome)
        del outcome, _
