"""Loading what cloudpickle wrote, without altering the classes of this process.

A class from a script or a notebook travels by value with each of its instances. Back in the process that defined it,
cloudpickle finds the original and sets every attribute anew, so its methods would see frozen copies of their globals
from then on, and a later search would run on stale data.
"""

from __future__ import annotations

import io
import pickle
from typing import IO, Any

from cloudpickle import cloudpickle


class Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        with cloudpickle._DYNAMIC_CLASS_TRACKER_LOCK:
            self._existing = list(cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS)

    def find_class(self, module: str, name: str) -> Any:
        found, existing = super().find_class(module, name), self._existing
        if found is cloudpickle._class_setstate:
            return lambda cls, state: cls if cls in existing else found(cls, state)
        return found


def loads(data: bytes) -> Any:
    return Unpickler(io.BytesIO(data)).load()
