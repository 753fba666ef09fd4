"""Name the variable that holds an object which cannot be pickled."""

from __future__ import annotations

import functools
import gc
import itertools
from collections import deque
from collections.abc import Container, Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType

from hpo_mongo.execution.shipping.imports import nested_code

_MOST_OBJECTS = 500_000
_MOST_STEPS = 8
_ATOMS = (str, bytes, int, float, type(None))

Member = tuple[str, object]


def explain(error: Exception, root: object, culprit: object, by_value: Container[int]) -> str:
    """A message for `error`, raised at `culprit` while pickling `root`. It shows names only: a value may be secret."""
    steps = _path(root, culprit, by_value)
    if any(step.startswith("global variable 'get_ipython'") for step in steps):
        return (
            "The objective cannot be sent to a worker, because it uses a !command, a %magic or get_ipython(), "
            "which only the notebook can run. Use plain Python instead, such as subprocess.run."
        )
    if len(steps) > _MOST_STEPS:
        steps[_MOST_STEPS - 2 : -1] = ["..."]
    where = f" It is held by: {' -> '.join(steps)}." if steps else ""
    return (
        f"The objective cannot be sent to a worker, because pickling failed at a {type(culprit).__qualname__} "
        f"({type(error).__name__}: {error}).{where} "
        "Create that object inside the objective, or at the top of a module that the objective imports."
    )


def _path(root: object, target: object, by_value: Container[int]) -> list[str]:
    """The shortest chain of references, or nothing if none is found."""
    queue: deque[tuple[object, tuple[str, ...]]] = deque([(root, ())])
    seen = {id(root): root}
    while queue and len(seen) < _MOST_OBJECTS:
        holder, steps = queue.popleft()
        for step, member in itertools.islice(_members(holder, by_value), _MOST_OBJECTS):
            if member is target:
                return list(filter(None, (*steps, step)))
            if type(member) not in _ATOMS and id(member) not in seen:
                seen[id(member)] = member
                queue.append((member, (*steps, step)))
    return []


def _members(holder: object, by_value: Container[int]) -> Iterator[Member]:
    if isinstance(holder, FunctionType | type | ModuleType) and id(holder) not in by_value:
        return
    if isinstance(holder, FunctionType):
        yield from _variables(holder)
    elif isinstance(holder, functools.partial):
        yield "", holder.func
        yield from ((f"argument {index} of a partial", value) for index, value in enumerate(holder.args))
        yield from ((f"argument {name!r} of a partial", value) for name, value in holder.keywords.items())
    elif isinstance(holder, MethodType):
        yield f"'self' of {getattr(holder, '__qualname__', 'a method')}", holder.__self__
        yield "", holder.__func__
    elif isinstance(holder, dict):
        yield from ((f"item {key!r}" if isinstance(key, str) else "an item", value) for key, value in holder.items())
    elif isinstance(holder, list | tuple):
        yield from ((f"item {index}", value) for index, value in enumerate(holder))
    yield from _attributes(holder)
    if not isinstance(holder, FunctionType | type):
        yield from (("", value) for value in gc.get_referents(holder))


def _variables(function: FunctionType) -> Iterator[Member]:
    code, owner = function.__code__, function.__qualname__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield from ((f"closure variable {name!r} of {owner}", value) for value in gc.get_referents(cell))
    positional = zip(
        reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
    )
    for name, value in (*positional, *(function.__kwdefaults__ or {}).items()):
        yield f"default of argument {name!r} of {owner}", value
    for name in (name for block in nested_code(code) for name in block.co_names):
        if name in function.__globals__:
            yield f"global variable {name!r} used by {owner}", function.__globals__[name]


def _attributes(holder: object) -> Iterator[Member]:
    owner = holder.__name__ if isinstance(holder, type | FunctionType) else type(holder).__name__
    values = dict(vars(holder)) if type(holder).__dictoffset__ else {}
    for cls in type(holder).__mro__:
        if "__slots__" in vars(cls):
            slots = [name for name, slot in vars(cls).items() if isinstance(slot, MemberDescriptorType)]
            values.update((name, getattr(holder, name, None)) for name in slots)
    yield from ((f"attribute {name!r} of {owner}", value) for name, value in values.items())
