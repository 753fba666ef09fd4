"""Cleaning up after this process, even if it is killed.

A small shell waits for its standard input to close, which the kernel does however this process ends.
A thread in the child could not do that while the objective holds the GIL.
"""

from __future__ import annotations

import subprocess


class Lifeline:
    def __init__(self, action: str, argument: str) -> None:
        script = f'trap "" TERM INT HUP USR1; read -r line; {action}'
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", script, "hpo-lifeline", argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )

    @classmethod
    def killing(cls, process_group: int) -> Lifeline:
        return cls('kill -s KILL -- "-$1"', str(process_group))

    @classmethod
    def removing(cls, folder: str) -> Lifeline:
        return cls('rm -rf -- "$1"', folder)

    def cut(self) -> None:
        """Clean up now."""
        # A line, because a process forked from this one may hold the pipe open.
        self._shell.communicate(b"\n")
