"""Giving the functions and classes of the driver's script their names back in a child.

They arrive by value, but `pickle`, and with it `multiprocessing` and `torch.save`, looks them up in `__main__`.
"""

from __future__ import annotations

import functools
import pickle
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

# A process that multiprocessing spawns runs the main module's file. This one loads the objective only if asked.
_STAND_IN = """
def __getattr__(name):
    if name not in {names!r}:
        raise AttributeError(name)
    from {module} import definitions
    return definitions({payload_file!r})[name]
"""


def load(payload_file: Path) -> tuple[Any, dict[str, Any]]:
    """What was pickled, and those of its functions and classes that the script had at its top level."""
    with payload_file.open("rb") as file:
        unpickler = pickle.Unpickler(file)
        payload = unpickler.load()
    loaded: dict[int, Any] = unpickler.memo.copy()
    code = [obj for obj in loaded.values() if issubclass(type(obj), FunctionType | type)]
    names = {obj.__qualname__: obj for obj in code if obj.__module__ == "__main__" and obj.__qualname__.isidentifier()}
    # A decorated function shares its name with its wrapper. The globals tell which of them the script means by it.
    for obj in code:
        if isinstance(obj, FunctionType) and obj.__globals__.get("__name__") == "__main__":
            names |= {name: obj.__globals__[name] for name in names.keys() & obj.__globals__.keys()}
    return payload, names


@functools.cache
def definitions(payload_file: str) -> dict[str, Any]:
    return load(Path(payload_file))[1]


def adopt(names: dict[str, Any], payload_file: Path, folder: Path) -> None:
    """Put the names into `__main__`, here and in the processes that multiprocessing starts from here."""
    stand_in = folder / "script.py"
    stand_in.write_text(_STAND_IN.format(names=sorted(names), module=__name__, payload_file=str(payload_file)), "utf-8")
    vars(sys.modules["__main__"]).update(names, __file__=str(stand_in))
