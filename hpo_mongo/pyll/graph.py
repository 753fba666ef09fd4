"""Expression graphs. Nothing here recurses over nodes, so a chain of operations can be of any length."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hpo_mongo.exceptions import BadSearchSpace
from hpo_mongo.pyll.functions import DEFINED, PURE, Function

MAX_NODES = 500_000
MAX_NESTING = 100

_CONTAINERS = (tuple, list, dict)


class MissingArgument:
    """Stands in `Apply.arg` for an argument that was not given."""


def _operator(name: str, reflected: bool = False) -> Callable[[Apply, Any], Apply]:
    def method(self: Apply, other: Any) -> Apply:
        return apply(name, other, self) if reflected else apply(name, self, other)

    return method


class Apply:
    """A call that has not been made yet. `o_len` is the length of its result, where that is known.

    A node holds its function, so it runs in a process that never saw the definition.
    """

    __array_ufunc__ = None  # `np.float64(2) * node` must reach __rmul__.

    def __init__(
        self,
        name: str,
        pos_args: Iterable[Apply],
        named_args: Iterable[Sequence[Any]] = (),
        o_len: int | None = None,
        pure: bool = False,
        function: Function | None = None,
    ) -> None:
        self.name = name
        self.pos_args = list(pos_args)
        self.named_args: list[list[Any]] = [list(pair) for pair in named_args]
        self.o_len = o_len
        self.pure = pure
        self._function = DEFINED.get(name) if function is None else function

    @property
    def function(self) -> Function:
        if self._function is None:  # A recursive definition names itself before it exists.
            if self.name not in DEFINED:
                raise BadSearchSpace(f"{self.name!r} is not defined; pass the function to scope.define")
            self._function = DEFINED[self.name]
        return self._function

    def inputs(self) -> list[Apply]:
        return self.pos_args + [node for _, node in self.named_args] if self.named_args else self.pos_args

    @property
    def arg(self) -> dict[str, Any]:
        """The inputs by the names of the function's parameters."""
        signature = inspect.signature(self.function)
        given = signature.bind_partial(*self.pos_args, **dict(self.named_args)).arguments
        return {name: given.get(name, MissingArgument) for name in signature.parameters}

    def eval(self, memo: dict[Apply, Any] | None = None) -> Any:
        from hpo_mongo.pyll.evaluate import rec_eval

        return rec_eval(self, memo=memo)

    def set_kwarg(self, name: str, value: Any) -> None:
        named = {**dict(self.named_args), name: as_apply(value)}
        self.named_args = [[key, named[key]] for key in sorted(named)]

    def clone_from_inputs(self, inputs: Sequence[Apply], o_len: Any = "same") -> Apply:
        if len(inputs) != len(self.inputs()):
            raise TypeError(f"{self.name} has {len(self.inputs())} inputs, not {len(inputs)}")
        split = len(self.pos_args)
        named = [(key, node) for (key, _), node in zip(self.named_args, inputs[split:], strict=True)]
        length = self.o_len if o_len == "same" else o_len
        return type(self)(self.name, inputs[:split], named, length, self.pure, self._function)

    def replace_input(self, old_node: Apply, new_node: Apply) -> list[int]:
        """Swap an input in place, and return the positions that it had."""
        positions = [i for i, node in enumerate(self.inputs()) if node is old_node]
        self.pos_args = [new_node if node is old_node else node for node in self.pos_args]
        self.named_args = [[key, new_node if node is old_node else node] for key, node in self.named_args]
        return positions

    def __str__(self) -> str:
        return "\n".join(f"{number} {line}" for number, line in enumerate(_outline(self)))

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")

    def __neg__(self) -> Apply:
        return apply("neg", self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Apply:
        return apply("call", self, args, kwargs)

    def __getitem__(self, index: Any) -> Apply:
        if self.o_len is not None and isinstance(index, int) and index >= self.o_len:
            raise IndexError(f"index {index} of an expression with {self.o_len} items")
        return apply("getitem", self, index)

    def __len__(self) -> int:
        if self.o_len is None:
            raise TypeError(
                "this expression has no value until a trial runs, so it has no length or truth value yet; "
                "use it in the objective, or in a function given to scope.define"
            )
        return self.o_len

    def __iter__(self) -> Iterator[Apply]:
        return (self[i] for i in range(len(self)))

    def __getstate__(self) -> tuple[Any, dict[str, Any]]:
        return _inputs_first(self), vars(self)

    def __setstate__(self, state: tuple[Any, dict[str, Any]] | dict[str, Any]) -> None:
        # hyperopt pickles a node as a dict, which only names its function.
        vars(self).update({**state, "_function": None} if isinstance(state, dict) else state[1])


class Literal(Apply):
    """A constant. It reaches the objective as the very same object."""

    def __init__(self, obj: Any = None) -> None:
        length = None
        if hasattr(obj, "__len__"):
            with contextlib.suppress(TypeError, AttributeError, OverflowError):
                length = len(obj)
        super().__init__("literal", (), (), length, pure=True)
        self._obj = obj

    @property
    def obj(self) -> Any:
        return self._obj

    @property
    def arg(self) -> dict[str, Any]:
        return {}

    def clone_from_inputs(self, inputs: Sequence[Apply], o_len: Any = "same") -> Apply:
        return type(self)(self._obj)


class Choice(Apply):
    """The switch that `hp.choice` makes. Other switches may share its index, but this one names the options."""


def apply(name: str, /, *args: Any, **kwargs: Any) -> Apply:
    """A call of the function that is defined as `name`."""
    named = [(key, as_apply(kwargs[key])) for key in sorted(kwargs)]
    return Apply(name, map(as_apply, args), named, pure=name in PURE)


def as_apply(obj: Any) -> Apply:
    """The graph of a node, a constant, or tuples, lists and dicts of those."""
    if isinstance(obj, _CONTAINERS):
        _count_items(obj, 0, {})
    return _convert(obj)


def _count_items(container: Any, depth: int, counts: dict[int, int]) -> int:
    """Counted before any node is made, so that too many are refused at once."""
    if depth >= MAX_NESTING:
        raise BadSearchSpace(f"containers nest more than {MAX_NESTING} deep, or one contains itself")
    if id(container) not in counts:
        count = len(container)
        for item in container.values() if isinstance(container, dict) else container:
            if isinstance(item, _CONTAINERS):
                count += _count_items(item, depth + 1, counts)
            if count > MAX_NODES:
                raise BadSearchSpace(f"a space holds at most {MAX_NODES:,} items; wrap big constants in pyll.Literal")
        counts[id(container)] = count
    return counts[id(container)]


def _convert(obj: Any) -> Apply:
    if not isinstance(obj, _CONTAINERS):
        if type(obj).__module__ == "hyperopt.pyll.base":  # it would pass for a constant
            raise BadSearchSpace(
                "this space was made by hyperopt itself; import hp and scope from hpo_mongo, "
                "or call hpo_mongo.as_hyperopt() before the code that builds it is imported"
            )
        if dataclasses.is_dataclass(obj) and not isinstance(obj, type):
            _refuse_nodes_in(obj)
        return obj if isinstance(obj, Apply) else Literal(obj)
    if not isinstance(obj, dict):
        return Apply("pos_args", map(_convert, obj), (), len(obj) if isinstance(obj, tuple) else None, pure=True)
    items = list(obj.items())
    with contextlib.suppress(TypeError):  # Keys of mixed types keep their order.
        items = sorted(items, key=operator.itemgetter(0))
    if all(isinstance(key, str) for key in obj):
        return Apply("dict", (), [(key, _convert(value)) for key, value in items], len(items))
    return Apply("dict", [_convert(items)])


def _refuse_nodes_in(instance: Any) -> None:
    """A dataclass is a constant, so a parameter inside it would reach the objective undrawn."""
    for field in dataclasses.fields(instance):
        if isinstance(getattr(instance, field.name, None), Apply):
            name = type(instance).__name__
            raise BadSearchSpace(
                f"{name}.{field.name} holds a parameter, but only those in dicts, lists and tuples are searched; "
                f"make the space a dict, and call {name}(**params) in the objective"
            )


def postorder(roots: Iterable[Any], inputs: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Everything that `inputs` leads to from the roots, once each, and each after its own inputs."""
    order, seen = [], set()
    stack: list[tuple[Any, Iterator[Any]]] = [(None, iter(roots))]
    while stack:
        for item in stack[-1][1]:
            if item not in seen:
                seen.add(item)
                stack.append((item, iter(inputs(item))))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def dfs(expr: Apply) -> list[Apply]:
    """The nodes of a graph, each after its inputs."""
    return postorder([expr], Apply.inputs)


toposort = dfs


def clone(expr: Apply, memo: dict[Apply, Apply] | None = None) -> Apply:
    """A copy of a graph. Nodes in `memo` are replaced by their entries, and the copies are added to it."""
    memo = {} if memo is None else memo
    for node in dfs(expr):
        if node not in memo:
            memo[node] = node.clone_from_inputs([memo[source] for source in node.inputs()])
    return memo[expr]


def clone_merge(expr: Apply, memo: dict[Apply, Apply] | None = None, merge_literals: bool = False) -> Apply:
    """A copy in which equal pure calls are one node."""
    memo = {} if memo is None else memo
    merged: dict[Any, Apply] = {}
    for node in dfs(expr):
        if node in memo:
            continue
        copy = node.clone_from_inputs([memo[source] for source in node.inputs()])
        key: Any = copy
        if isinstance(node, Literal):
            if merge_literals:
                key = (type(node.obj), node.obj) if isinstance(node.obj, str | int | float) else id(node.obj)
        elif node.pure:
            key = (node.function, tuple(copy.pos_args), tuple(map(tuple, copy.named_args)))
        memo[node] = merged.setdefault(key, copy)
    return memo[expr]


def _outline(root: Apply) -> Iterator[str]:
    line_of: dict[Apply, int] = {}
    stack: list[tuple[Apply | str, int]] = [(root, 0)]
    line = 0
    while stack:
        node, indent = stack.pop()
        if isinstance(node, str):
            text = f" {node} ="
        else:
            text = f"Literal{{{node.obj}}}" if isinstance(node, Literal) else node.name
            if line_of.setdefault(node, line) != line:
                text += f"  [line:{line_of[node]}]"
            else:
                for key, source in reversed(node.named_args):
                    stack += [(source, indent + 2), (key, indent)]
                stack += [(source, indent + 2) for source in reversed(node.pos_args)]
        yield " " * indent + text
        line += 1


class _Saved(dict[Apply, None]):
    """Nodes in the order in which they are pickled. It lives as long as the pickler's memo does."""


_pickling = threading.local()


def _inputs_first(node: Apply) -> _Saved | None:
    """What to pickle ahead of a node's fields, so that pickle finds each input in its memo and does not recurse."""
    underway = _pickling.saved() if hasattr(_pickling, "saved") else None
    if not node.inputs() or (underway is not None and node in underway):
        return None
    saved = _Saved((source, None) for source in dfs(node)[:-1])
    _pickling.saved = weakref.ref(saved)
    return saved
