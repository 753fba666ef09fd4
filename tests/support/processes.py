"""Real workers and driver scripts, started as a user would start them and always ended."""

import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import threading
from pathlib import Path

import psutil

from support.waiting import wait_until


def write_files(folder, files):
    """Write `{relative path: text}` under `folder`, dedented, and return the folder."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return Path(folder)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """A command in its own session, with stdout and stderr in one file."""

    def __init__(self, command, cwd, env, log):
        self.command, self.cwd, self._log = [str(part) for part in command], Path(cwd), log
        with log.open("wb") as file:
            self._popen = subprocess.Popen(
                self.command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.pid = self._popen.pid
        self._family = {psutil.Process(self.pid)}

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def returncode(self):
        """None while it runs."""
        return self._popen.poll()

    def descendants(self):
        """Its live descendants now. They are remembered, so that they are ended even if it dies first."""
        found = []
        if self.returncode is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                found = psutil.Process(self.pid).children(recursive=True)
        self._family.update(found)
        return found

    def send(self, number, tree=False):
        """Signal the process, or with `tree` its descendants too, as a batch scheduler does."""
        descendants = self.descendants()
        self._popen.send_signal(number)
        _signal_all(descendants if tree else [], number)

    def wait(self, timeout=90.0):
        """The exit code."""
        wait_until(lambda: self.returncode is not None, f"{self.command} to end", timeout, 0.02)
        return self.returncode

    def finish(self, timeout=90.0):
        """The output of a command that must succeed."""
        assert self.wait(timeout) == 0, f"{self.command} ended with {self.returncode}:\n{self.output}"
        return self.output

    def wait_for_output(self, text, timeout=60.0):
        wait_until(lambda: self.returncode is not None or text in self.output, f"{text!r} in the output", timeout)
        assert text in self.output, f"{self.command} ended with {self.returncode} before {text!r}:\n{self.output}"

    def end(self):
        self.descendants()
        _signal_all(self._family, signal.SIGKILL)
        self._popen.wait()


def _signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Processes:
    """Starts commands. Drivers run in `project` and workers in `node`, so that only shipping connects them."""

    def __init__(self, folder):
        self.project, self.node, self._logs, self.temp = (folder / part for part in ("project", "node", "logs", "tmp"))
        for path in (self.project, self.node, self._logs, self.temp):
            path.mkdir()
        self.started = []
        self._lock = threading.Lock()

    def start(self, command, cwd=None, env=None):
        """Start a command. `env` is added to an environment that has no PYTHONPATH and no HPO_ variable."""
        inherited = {
            name: value for name, value in os.environ.items() if name != "PYTHONPATH" and not name.startswith("HPO_")
        }
        defaults = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": str(self.temp),
        }
        with self._lock:
            log = self._logs / f"{len(self.started)}.log"
            process = Process(command, cwd or self.project, inherited | defaults | (env or {}), log)
            self.started.append(process)
        return process

    def worker(self, url, *flags, cwd=None, env=None):
        """Start `hpo-worker --mongo=URL FLAGS`. With `url=None` there is no --mongo."""
        return self.start(["hpo-worker", *([f"--mongo={url}"] if url else []), *flags], cwd or self.node, env)

    def script(self, source, *arguments, name=None, cwd=None, env=None):
        """Write `source` to a file and start Python on it."""
        name = name or f"script_{len(self.started)}.py"
        folder = write_files(cwd or self.project, {name: source})
        return self.start([sys.executable, name, *arguments], folder, env)

    def close(self):
        for process in self.started:
            process.end()
            # pytest shows this only for a test that failed.
            print(f"--- {' '.join(process.command)} (exit code {process.returncode})\n{process.output[-6000:]}")
