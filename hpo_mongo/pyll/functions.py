"""The functions that a graph can name without defining them."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

Function = Callable[..., Any]


def pos_args(*args: Any) -> tuple[Any, ...]:
    return args


def identity(obj: Any) -> Any:
    return obj


def hyperopt_param(label: str, obj: Any) -> Any:
    """Marks the draw `obj` as a parameter to optimize."""
    return obj


def switch(pos: int, *args: Any) -> Any:
    return args[pos]


def call(fn: Function, args: Iterable[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
    return fn(*args, **(kwargs or {}))


def callpipe1(fn_list: Iterable[Function], arg: Any) -> Any:
    return functools.reduce(lambda value, fn: fn(value), fn_list, arg)


def call_method(obj: Any, methodname: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(obj, methodname)(*args, **kwargs)


def copy_call_method(obj: Any, methodname: str, *args: Any, **kwargs: Any) -> Any:
    return call_method(copy.copy(obj), methodname, *args, **kwargs)


def repeat(n_times: int, obj: Any) -> list[Any]:
    return [obj] * n_times


def throw(etype: type[BaseException], *args: Any, **kwargs: Any) -> NoReturn:
    raise etype(*args, **kwargs)


ARITHMETIC: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "neg")},
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge", "getitem")},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sum", "minimum", "maximum")},
    "min": min,
    "max": max,
    "len": len,
}
CASTS: dict[str, Function] = {"int": int, "float": float, "identity": identity}
CONTAINERS: dict[str, Function] = {"pos_args": pos_args, "dict": dict, "list": list}

PLAIN = {**ARITHMETIC, **CASTS, **CONTAINERS, "switch": switch}
"""Given plain data, these run no code of the user's."""

PURE: dict[str, Function] = {
    **PLAIN,
    "range": range,
    "getattr": getattr,
    "asarray": np.asarray,
    "str_join": str.join,
    "repeat": repeat,
    "call_method_pure": call_method,
    "copy_call_method_pure": copy_call_method,
    "Raise": throw,
}

BUILT_IN: dict[str, Function] = {
    **PURE,
    "hyperopt_param": hyperopt_param,
    "map": map,
    "call": call,
    "callpipe1": callpipe1,
    "call_method": call_method,
    "partial": functools.partial,
}

DEFINED = dict(BUILT_IN)
"""Every function by name, with those of `scope.define`. A node takes its own from here as it is built."""
