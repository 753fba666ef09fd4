"""Running the `hpo-worker` command from Python, as scripts that launched hyperopt's worker do."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence

from hpo_mongo.execution.lifeline import Lifeline

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


def run_worker(flags: Sequence[str], url: str | None = None) -> int:
    """Run a worker with this process's import path and signals, and return its exit code."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if url is not None:
        environment["HPO_MONGO_URL"] = url  # a command line would show its password to every user
    command = [sys.executable, "-m", "hpo_mongo_workers", *flags]
    # In a session of its own, or Ctrl-C would reach it twice.
    worker = subprocess.Popen(command, env=environment, start_new_session=True)
    with contextlib.ExitStack() as stack:
        stack.callback(Lifeline.killing(worker.pid).cut)
        for number in _PASSED_ON if threading.current_thread() is threading.main_thread() else ():
            previous = signal.signal(number, lambda received, _: worker.send_signal(received))
            stack.callback(signal.signal, number, previous)
        return worker.wait()
