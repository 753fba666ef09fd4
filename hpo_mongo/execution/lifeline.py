"""Cleaning up after this process, even if it is killed.

A small shell waits for its standard input to close, which the kernel does however this process ends.
A thread in the child could not do that while the objective holds the GIL.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import psutil

# Without a line, the owner has died. The group is frozen while those that have left it are looked for.
_KILL_TREE = '[ $? = 0 ] || { kill -s STOP -- "-$1" && "$2" -P -c "$3" "$1" "$4"; }; kill -s KILL -- "-$1"'
_KILL_DESCENDANTS = """
import contextlib, sys
sys.path.append(sys.argv[2])
import psutil
for process in psutil.Process(int(sys.argv[1])).children(recursive=True):
    with contextlib.suppress(psutil.Error):
        process.kill()
"""


class Lifeline:
    def __init__(self, action: str, *arguments: str) -> None:
        script = f'trap "" TERM INT HUP USR1; read -r line; {action}'
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", script, "hpo-lifeline", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )

    @classmethod
    def killing(cls, process_group: int) -> Lifeline:
        return cls(
            _KILL_TREE, str(process_group), sys.executable, _KILL_DESCENDANTS, str(Path(psutil.__file__).parents[1])
        )

    @classmethod
    def removing(cls, folder: str) -> Lifeline:
        return cls('rm -rf -- "$1"', folder)

    def cut(self) -> None:
        """Clean up now."""
        # A line, because a process forked from this one may hold the pipe open.
        self._shell.communicate(b"\n")
