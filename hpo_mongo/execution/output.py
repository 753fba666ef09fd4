"""A child's output: passed on as it comes, with the end kept for the trial."""

from __future__ import annotations

import codecs
import contextlib
import os
import sys
from typing import IO

TAIL_BYTES = 8192


class Output:
    def __init__(self, stdout: IO[bytes], stderr: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")
        self._pipes = {stdout.fileno(): ("stdout", decoder("replace")), stderr.fileno(): ("stderr", decoder("replace"))}
        self._tail = b""
        for descriptor in self._pipes:
            os.set_blocking(descriptor, False)

    @property
    def descriptors(self) -> list[int]:
        return list(self._pipes)

    def read(self, descriptor: int) -> bool:
        """Take what is waiting on one pipe. False once it has closed."""
        try:
            data = os.read(descriptor, 1 << 20)
        except BlockingIOError:
            return True
        self._tail = (self._tail + data)[-TAIL_BYTES:]
        name, decoder = self._pipes[descriptor]
        # A closed terminal or a full log disk must not cost the trial.
        with contextlib.suppress(OSError, ValueError):
            stream = getattr(sys, name)
            stream.write(decoder.decode(data))
            stream.flush()
        return bool(data)

    def take_tail(self) -> str:
        for descriptor in self._pipes:
            self.read(descriptor)
        tail, self._tail = self._tail, b""
        return tail.decode(errors="replace")
