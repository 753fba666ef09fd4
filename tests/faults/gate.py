"""Holding an objective in mid-trial. This module is shipped to workers, so it imports nothing heavy."""

import os
import time


class Gate:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()

    def arrive(self, pid=None):
        with (self._folder / "arrivals").open("a") as file:
            file.write(f"{pid or os.getpid()}\n")

    def hold(self):
        """In the objective: say that it is here, and wait until the test opens the gate."""
        self.arrive()
        while not (self._folder / "open").exists():
            time.sleep(0.02)

    def open(self):
        (self._folder / "open").touch()

    @property
    def arrivals(self):
        """The pids that have come, in order."""
        path = self._folder / "arrivals"
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def wait_for(self, count=1):
        deadline = time.monotonic() + 90
        while len(self.arrivals) < count:
            assert time.monotonic() < deadline, f"{len(self.arrivals)} of {count} trials have reached the gate."
            time.sleep(0.02)
        return self.arrivals
