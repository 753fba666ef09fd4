"""The `scope.define` functions that an objective's code calls by name.

A node carries its own function, but `scope.other(...)` inside a function is looked up when it runs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from hpo_mongo.execution.shipping import locate
from hpo_mongo.execution.shipping.imports import nested_code
from hpo_mongo.pyll.symbols import SymbolTableEntry, scope


@dataclass(frozen=True)
class WithDefinitions:
    """Unpickles as `obj`, with the entries defined in that process's scope."""

    obj: object
    entries: list[SymbolTableEntry]

    def __reduce__(self) -> tuple[Any, ...]:
        return _define, (self.entries, self.obj)


def _define(entries: list[SymbolTableEntry], obj: object) -> object:
    for entry in entries:
        scope.define(entry.function, entry.o_len, entry.pure)
    return obj


def called_by(roots: Iterable[object]) -> list[SymbolTableEntry]:
    """The definitions that these functions and classes name, or that the user's code which they reach does."""
    defined = scope.user_entries()
    needed: dict[str, SymbolTableEntry] = {}
    waiting, seen = list(roots) if defined else [], set()
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, type):
            members = (member for base in item.__mro__ for member in vars(base).values())
            waiting += [getattr(m, "__func__", m) for m in members if type(m) in _METHODS]
        elif isinstance(item, FunctionType) and locate.is_own_file(item.__code__.co_filename):
            names = set(_names(item))
            reached = list(_lookups(item.__globals__, names))
            if "scope" in names or any(value is scope for value in reached):
                needed |= {name: defined[name] for name in names & defined.keys()}
            waiting += [*reached, *(entry.function for entry in needed.values())]
    return [needed[name] for name in sorted(needed)]


_METHODS = (FunctionType, staticmethod, classmethod)


def _names(function: FunctionType) -> Iterator[str]:
    for code in nested_code(function.__code__):
        yield from (*code.co_names, *code.co_freevars)
        yield from (constant for constant in code.co_consts if isinstance(constant, str))


def _lookups(namespace: Mapping[str, Any], names: set[str]) -> Iterator[Any]:
    """What the names stand for, also as attributes of the modules among them."""
    for value in (namespace[name] for name in names & namespace.keys()):
        yield value
        if isinstance(value, ModuleType):
            yield from (vars(value)[name] for name in names & vars(value).keys())
