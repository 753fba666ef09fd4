"""Waking a thread from anywhere."""

from __future__ import annotations

import contextlib
import queue


class Bell:
    """An event for one waiter that a signal handler may set. `threading.Event` can deadlock there, on its own lock."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    def clear(self) -> None:
        while not self._rings.empty():
            self._rings.get()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._rings.get(timeout=seconds)
