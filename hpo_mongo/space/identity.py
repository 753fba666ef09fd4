"""Digests of Python objects that are the same in every process: no addresses, no hash order."""

from __future__ import annotations

import hashlib
import random
import reprlib
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

SCALARS = (type(None), bool, int, float, str)

VAGUE = "?"
"""Ends the digest of something that could not be read in full. Two such things may differ and yet share it."""

_FLAT = {*SCALARS, bytes, complex}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_REPR = reprlib.Repr()  # It survives a __repr__ that raises.
_REPR.maxother = 10_000
_MAX_DEPTH = 40
_MAX_OBJECTS = 100_000


def digest(*parts: str) -> str:
    """The digest of some texts and other digests."""
    text = "\0".join(parts)
    vague = VAGUE if VAGUE in text and any(part.endswith(VAGUE) for part in parts) else ""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20] + vague


def identity(obj: Any) -> str:
    """Named functions and classes go by name, lambdas by code, estimators by parameters, the rest by content."""
    return _Reader().read(obj)


def _name(obj: Any) -> str:
    return f"{getattr(obj, '__module__', '')}.{getattr(obj, '__qualname__', obj.__name__)}"


def _stable_repr(obj: Any) -> str:
    text = _REPR.repr(obj)
    return "" if "0x" in text or "{" in text else text


class _Reader:
    def __init__(self) -> None:
        self._room = _MAX_OBJECTS
        self._open: list[int] = []

    def read(self, obj: Any) -> str:
        if isinstance(obj, np.generic):
            obj = obj.item()
        if type(obj) in _FLAT:
            return digest(repr(obj))
        if id(obj) in self._open:
            return digest("cycle", str(self._open.index(id(obj))))
        self._room -= 1
        if self._room < 0 or len(self._open) > _MAX_DEPTH:
            return digest(_name(type(obj)), VAGUE)
        self._open.append(id(obj))
        try:
            return digest(_name(type(obj)), *self._parts(obj))
        except Exception:  # The object's own methods ran, and it may be one that refuses to be pickled.
            return digest(_name(type(obj)), _stable_repr(obj), VAGUE)
        finally:
            self._open.pop()

    def _parts(self, obj: Any) -> Iterable[str]:
        if type(obj) in (list, tuple):
            return [repr(obj)] if _FLAT.issuperset(map(type, obj)) else map(self.read, obj)
        if isinstance(obj, set | frozenset):
            return sorted(map(self.read, obj))
        if type(obj) is dict:
            return sorted(map(self.read, obj.items()))
        if type(obj) in (np.ndarray, np.memmap):
            return [str(obj.dtype), str(obj.shape), self._array(obj)]
        if isinstance(obj, types.FunctionType):
            return self._function(obj)
        if isinstance(obj, types.CodeType):
            return map(self.read, (obj.co_code, obj.co_consts, obj.co_names, obj.co_argcount))
        if isinstance(obj, type | types.ModuleType):
            return [_name(obj), VAGUE if "<locals>" in _name(obj) else ""]
        if isinstance(obj, _GENERATORS) or type(obj) is object:
            return [VAGUE]
        if hasattr(type(obj), "get_params"):  # What an estimator has learnt is not part of what it is.
            return [self.read(obj.get_params(deep=False))]
        return self._pickled(obj)

    def _array(self, array: np.ndarray[Any, Any]) -> str:
        if array.dtype.hasobject:
            return self.read(array.ravel().tolist())
        return hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()

    def _function(self, function: types.FunctionType) -> Iterable[str]:
        name, defaults = function.__qualname__, (function.__defaults__, function.__kwdefaults__)
        importable = getattr(sys.modules.get(function.__module__), name, None) is function
        if importable or ("<" not in name and not function.__closure__):
            # A script may define one name many times in a loop, each time with other defaults.
            return [_name(function), self.read(defaults) if function.__module__ == "__main__" else ""]
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        return map(self.read, (function.__name__, function.__code__, defaults, captured))

    def _pickled(self, obj: Any) -> Iterable[str]:
        if isinstance(obj, np.ufunc):
            return [obj.__name__]
        recipe = obj.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [str(getattr(obj, "__module__", "")), recipe]
        return [self.read(recipe[:3]), *(self.read(list(items or ())) for items in recipe[3:5])]
