"""A graph as plain data, and points rendered from that data without running any code of the user's."""

from __future__ import annotations

import functools
import reprlib
import types
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from hpo_mongo.pyll import Apply, Literal
from hpo_mongo.pyll.evaluate import label_of
from hpo_mongo.pyll.functions import CONTAINERS, PLAIN, Function
from hpo_mongo.pyll.graph import postorder
from hpo_mongo.space.compile import draw_of, is_parameter
from hpo_mongo.space.identity import SCALARS

PlainNode = list[Any]
"""["literal", scalar], ["text", text], ["parameter", label, draw] or ["call", name, inputs, named inputs].

Inputs are positions in the list of nodes, and always earlier ones.
"""

MAX_TEXT = 80
_MAX_STRING = 4096
_MAX_CONSTANT_ITEMS = 1000

_BRIEF = reprlib.Repr()
_BRIEF.maxother = _BRIEF.maxstring = MAX_TEXT


class Text(str):
    """Stands for a value that plain data cannot hold."""

    def __repr__(self) -> str:
        return str.__str__(self)


def shorten(text: str) -> Text:
    return Text(text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "...")


def plain(obj: Any) -> Any:
    """A scalar as it is, and anything else as short text."""
    if isinstance(obj, np.generic):
        obj = obj.item()
    if type(obj) in SCALARS and not (isinstance(obj, str) and len(obj) > _MAX_STRING):
        return obj
    if isinstance(obj, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
        return Text(obj.__name__)
    if isinstance(obj, bytes | bytearray):
        obj = obj[:MAX_TEXT]
    shape = getattr(obj, "shape", None)
    if isinstance(shape, tuple) and not (isinstance(obj, np.ndarray) and obj.size <= 8):
        return Text(f"{type(obj).__name__}{shape}")
    text = " ".join(_BRIEF.repr(obj).split())
    return Text(type(obj).__name__) if " 0x" in text else shorten(text)


def call_text(name: str, /, *args: Any, **kwargs: Any) -> Text:
    return shorten(f"{name}({', '.join([*map(repr, args), *(f'{key}={value!r}' for key, value in kwargs.items())])})")


def flatten(expr: Apply, varying: Container[Apply]) -> list[PlainNode]:
    def is_bulky(node: Apply) -> bool:
        return node.name in CONTAINERS and node not in varying and sizes[node] > _MAX_CONSTANT_ITEMS

    def inputs(node: Apply) -> list[Apply]:
        return [draw_of(node)] if is_parameter(node) else [] if is_bulky(node) else node.inputs()

    sizes: dict[Apply, int] = {}
    for node in postorder([expr], Apply.inputs):
        sizes[node] = min(1 + sum(map(sizes.__getitem__, node.inputs())), _MAX_CONSTANT_ITEMS + 1)
    # The odds of a long pchoice are among its parameter's arguments, so losing them here does no harm.
    position = {node: i for i, node in enumerate(postorder([expr], inputs))}
    nodes: list[PlainNode] = []
    for node in position:
        if isinstance(node, Literal):
            value = plain(node.obj)
            nodes.append(["text", str(value)] if isinstance(value, Text) else ["literal", value])
        elif is_parameter(node):
            nodes.append(["parameter", label_of(node), position[draw_of(node)]])
        elif is_bulky(node):
            nodes.append(["text", f"{'dict' if node.name == 'dict' else 'tuple'}({len(node.inputs())} items)"])
        else:
            named = {key: position[source] for key, source in node.named_args}
            nodes.append(["call", node.name, [position[source] for source in node.pos_args], named])
    return nodes


def rebuild(plain_nodes: Sequence[PlainNode]) -> tuple[Apply, Mapping[str, Apply]]:
    """A graph whose every function is a plain one or makes text, and its labelled nodes."""
    nodes: list[Apply] = []
    labelled = {}
    for kind, head, *rest in plain_nodes:
        node: Apply
        if kind == "parameter":
            node = labelled[head] = Apply("hyperopt_param", [Literal(head), nodes[rest[0]]])
        elif kind == "call":
            args, named = [nodes[i] for i in rest[0]], [(key, nodes[i]) for key, i in rest[1].items()]
            node = Apply(head, args, named, function=_harmless(head))
            if head == "switch":
                node = _guarded_switch(args)
        else:
            node = Literal(Text(head) if kind == "text" else head)
        nodes.append(node)
    return nodes[-1], labelled


def _guarded_switch(args: list[Apply]) -> Apply:
    """A switch with one more branch, for an index that is only text."""
    unknown = len(args) - 1
    index = Apply("index", args[:1], function=lambda value: unknown if isinstance(value, Text) else value)
    text = Apply("text", args[:1], function=lambda value: call_text("switch", value, Text("...")))
    return Apply("switch", [index, *args[1:], text])


@functools.cache
def _harmless(name: str) -> Function:
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        if name in PLAIN and (name in ("pos_args", "dict") or not any(isinstance(arg, Text) for arg in args)):
            try:
                with np.errstate(all="ignore"):
                    value = PLAIN[name](*args, **kwargs)
                return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            except (ArithmeticError, LookupError, TypeError, ValueError):
                pass
        return call_text(name, *args, **kwargs)

    return evaluate


def without_markers(value: Any) -> Any:
    """A rendered point in built-in types only."""
    if isinstance(value, dict):
        return {without_markers(key): without_markers(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(without_markers, value))
    return str.__str__(value) if isinstance(value, Text) else value
