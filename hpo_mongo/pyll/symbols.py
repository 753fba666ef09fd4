"""`scope`: the functions that can be called lazily inside a space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.pyll.functions import BUILT_IN, DEFINED, PURE, Function
from hpo_mongo.pyll.graph import Apply, Literal, apply, as_apply, clone

F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class SymbolTableEntry:
    """`scope.NAME`. Calling it builds a node."""

    apply_name: str
    function: Function
    o_len: int | None = None
    pure: bool = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Apply:
        call = apply(self.apply_name, *args, **kwargs)
        return Apply(call.name, call.pos_args, call.named_args, self.o_len, self.pure, self.function)


class SymbolTable:
    """After `scope.define(f)`, `scope.f(...)` is a node that calls `f` once its arguments have values."""

    _impls = DEFINED

    def __init__(self) -> None:
        self._entries = {name: SymbolTableEntry(name, f, pure=name in PURE) for name, f in BUILT_IN.items()}
        self._reserved = {*BUILT_IN, "literal", *dir(self)}

    def __getattr__(self, name: str) -> SymbolTableEntry:
        if name not in self._entries:
            raise AttributeError(f"scope has no function {name!r}; add it with scope.define")
        return self._entries[name]

    def __reduce__(self) -> str:
        return "scope"

    def define(self, f: F, o_len: int | None = None, pure: bool = False) -> F:
        """Add a function, or replace one that was added. Nodes that exist keep the function that they had."""
        name = self._own_name(f)
        self._entries[name] = SymbolTableEntry(name, f, o_len, pure)
        DEFINED[name] = f
        return f

    define_if_new = define

    def define_pure(self, f: F) -> F:
        return self.define(f, pure=True)

    def define_info(self, o_len: int | None = None, pure: bool = False) -> Callable[[F], F]:
        return lambda f: self.define(f, o_len, pure)

    def define_built_in(self, f: F) -> F:
        """Add a function that spaces are compiled by, and that therefore cannot be replaced."""
        self._reserved.add(self.define(f).__name__)
        return f

    def undefine(self, f: Function | str) -> None:
        name = self._own_name(f)
        del self._entries[name], DEFINED[name]

    def user_entries(self) -> dict[str, SymbolTableEntry]:
        return {name: entry for name, entry in self._entries.items() if name not in self._reserved}

    def _own_name(self, f: Function | str) -> str:
        name = f if isinstance(f, str) else f.__name__
        if name in self._reserved:
            raise InvalidArgument(f"scope.{name} is built in; give your function another name")
        return name

    def partial(self, name: str | SymbolTableEntry, /, *args: Any, **kwargs: Any) -> Apply:
        """A node whose value is a function of the scope with its first arguments filled in."""
        entry = getattr(self, name) if isinstance(name, str) else name
        return apply("partial", entry.function if isinstance(entry, SymbolTableEntry) else entry, *args, **kwargs)

    def map(self, fn: Any, seq: Any, pure: bool = False) -> Apply:
        items = as_apply(seq)
        return Apply("map", [as_apply(fn), items], (), items.o_len, pure)

    def kwswitch(self, kw: Any, /, **kwargs: Any) -> Apply:
        """The keyword argument that `kw` names. The others are not evaluated."""
        return apply("switch", apply("call_method_pure", tuple(kwargs), "index", kw), *kwargs.values())

    def one_of(self, *args: Any) -> Apply:
        """One of the arguments at random. It has no label, so it is not optimized."""
        return apply("switch", apply("randint", len(args)), *args)

    def choice(self, args: Sequence[Any]) -> Apply:
        return self.one_of(*args)


scope = SymbolTable()


class Lambda:
    """A function whose body is a graph over placeholders, such as `p0`. `params` holds (name, placeholder) pairs."""

    def __init__(self, name: str, params: Sequence[tuple[str, Apply]], expr: Apply) -> None:
        self.__name__, self.params, self.expr = name, params, expr

    def __call__(self, *args: Any) -> Apply:
        if len(args) != len(self.params):
            raise TypeError(f"{self.__name__} takes {len(self.params)} arguments, not {len(args)}")
        return clone(self.expr, {param[1]: as_apply(arg) for param, arg in zip(self.params, args, strict=True)})


p0, p1, p2, p3, p4 = (Literal() for _ in range(5))
