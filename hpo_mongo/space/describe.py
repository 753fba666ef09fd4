"""From a compiled graph to its `Description`."""

from __future__ import annotations

import dataclasses
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

from hpo_mongo.pyll import Apply, Literal
from hpo_mongo.pyll.evaluate import label_of
from hpo_mongo.pyll.functions import ARITHMETIC, BUILT_IN, CASTS
from hpo_mongo.pyll.graph import Choice, postorder
from hpo_mongo.space.compile import Compiled, is_parameter, uncast, value_inputs
from hpo_mongo.space.description import Description, ParameterInfo
from hpo_mongo.space.distributions import WHOLE
from hpo_mongo.space.identity import digest, identity
from hpo_mongo.space.options import OptionKey
from hpo_mongo.space.parameter import Parameter, Variable, arguments_of
from hpo_mongo.space.rendering import Text, call_text, flatten, plain, shorten, without_markers

_MAX_PARTS = 1000
_NAMING_KEYS = ("type", "name", "model", "kind")

_identities: weakref.WeakKeyDictionary[Apply, str] = weakref.WeakKeyDictionary()
"""A constant keeps the identity that it was first seen with, even if the objective then changes the object."""


def describe(compiled: Compiled) -> Description:
    describer = _Describer(compiled)
    return Description([describer.info(p) for p in compiled.parameters], flatten(compiled.expr, compiled.varying))


class _Describer:
    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        choices = (parameter.labelled for parameter in compiled.parameters if parameter.is_choice)
        self._choice_of = {switch: node for node in choices for switch in compiled.switches[node]}
        self._shapes: dict[Apply, str] = {}
        self._formulas = self._find_formulas()

    def info(self, parameter: Parameter) -> ParameterInfo:
        arguments = arguments_of(parameter.node)
        log = arguments.get("log")
        options, keys = self._options(parameter.labelled) if parameter.is_choice else ((), ())
        if parameter.args is None:
            definition = [f"{name}={self._shape(node)}" for name, node in arguments.items()]
        else:
            definition = [repr(parameter.args)]
        return ParameterInfo(
            **{field.name: getattr(parameter, field.name) for field in dataclasses.fields(Variable)},
            integer=not parameter.is_choice and (parameter.distribution in WHOLE or self._is_cast_to_int(parameter)),
            log="log" in parameter.distribution or (isinstance(log, Literal) and bool(log.obj)),
            options=options,
            keys=keys,
            definition=digest(parameter.distribution, *definition),
            usage=digest(*sorted(self._formulas[parameter.labelled])),
        )

    def _is_cast_to_int(self, parameter: Parameter) -> bool:
        users = self._compiled.users
        floats = postorder([parameter.labelled], lambda node: [user for user in users[node] if user.name == "float"])
        return {user.name for node in floats for user in users[node]} - {"float"} == {"int"}

    def _sources(self, node: Apply) -> list[Apply]:
        return [] if node in self._choice_of else value_inputs(node)

    def _shape(self, root: Apply) -> str:
        """A digest of an expression, in which a parameter or a choice counts by its label alone."""
        shapes = self._shapes
        if isinstance(root, Literal):
            if root not in _identities:
                _identities[root] = identity(root.obj)
            return _identities[root]
        for node in postorder([root], lambda node: () if node in shapes else self._sources(node)):
            if node in shapes:
                continue
            if isinstance(node, Literal):
                shapes[node] = self._shape(node)
            elif is_parameter(node) or node in self._choice_of:
                shapes[node] = digest("parameter", repr(label_of(self._choice_of.get(node, node))))
            elif node.name in CASTS and node.pos_args and is_parameter(uncast(node)):
                shapes[node] = shapes[node.pos_args[0]]
            else:
                keywords = repr([key for key, _ in node.named_args])
                shapes[node] = digest(node.name, keywords, *(shapes[source] for source in node.inputs()))
        return shapes[root]

    def _find_formulas(self) -> dict[Apply, set[str]]:
        """For each node, the shapes of the whole formulas that its value goes into."""
        varying = self._compiled.varying
        formulas: dict[Apply, set[str]] = defaultdict(set)
        for node in reversed(postorder([self._compiled.expr], lambda n: value_inputs(n) if n in varying else ())):
            if node not in varying:
                continue
            inherited, sources = formulas[node], value_inputs(node)
            if node.name == "switch":
                sources = sources[:1]
            if node.name in ARITHMETIC or (node.name == "switch" and node not in self._choice_of):
                inherited = inherited or {self._shape(node)}
            for source in sources:
                formulas[source] |= inherited
        return formulas

    def _options(self, labelled: Apply) -> tuple[tuple[Any, ...], tuple[OptionKey, ...]]:
        switches = sorted(self._compiled.switches[labelled], key=lambda switch: not isinstance(switch, Choice))
        branches, *others = (self._compiled.steering[switch].branches for switch in switches)
        by_position = not self._compiled.is_only_an_index(labelled)
        keys = []
        for i, branch in enumerate(branches):
            key = self._key(branch)
            if others or by_position:
                linked = sorted(self._shape(other[i]) for other in others)
                key = key._replace(whole=digest(key.whole, *linked, str(i) if by_position else ""))
            keys.append(key)
        return _display_values(branches), tuple(keys)

    def _key(self, option: Apply) -> OptionKey:
        if isinstance(option, Literal):
            return OptionKey(self._shape(option), self._shape(option), {})
        frame: list[str] = []
        constants, slots = [], {}
        queue = deque([("", option)])
        while queue:
            place, node = queue.popleft()
            is_leaf = not self._sources(node) or node.name in ARITHMETIC or node.name in CASTS or node.name == "switch"
            if node.name in ("dict", "pos_args") and not node.inputs():
                is_leaf = False
            if not is_leaf and len(frame) + len(queue) < _MAX_PARTS:
                frame.append(digest(place, node.name))
                if node.name not in ("dict", "pos_args"):
                    constants.append(frame[-1])
                queue.extend((f"{place}/{key!r}", source) for key, source in _entries(node))
            elif node in self._compiled.varying:
                slots[digest(place)] = self._shape(node)
            else:
                constants.append(digest(place, self._shape(node)))
        summary = digest(*sorted(constants)) if constants else "-" + digest(*frame[:1])
        return OptionKey(self._shape(option), summary, slots)


def _entries(node: Apply) -> list[tuple[Any, Apply]]:
    return [*enumerate(node.pos_args), *((key, source) for key, source in node.named_args)]


def _display_values(options: Sequence[Apply]) -> tuple[Any, ...]:
    """Scalars as they are. Others get a name: the tag in them if that is unique, or else an outline."""
    shown = [_tag(option) or _outline(option, 3) for option in options]
    counts = Counter(shown)
    shown = [_outline(option, 3) if counts[name] > 1 else name for option, name in zip(options, shown, strict=True)]
    counts = Counter(shown)
    return tuple(
        f"{name} #{i}" if isinstance(name, Text) and counts[name] > 1 else without_markers(name)
        for i, name in enumerate(shown)
    )


def _tag(option: Apply) -> Text | None:
    """The string that names a branch, as in {"type": "svm", ...} or ("svm", {...}), or the function that makes it."""
    if option.name not in ("dict", "pos_args"):
        return None if isinstance(option, Literal) or option.name in BUILT_IN else Text(option.name)
    entries = _entries(option)
    strings = {key: node.obj for key, node in entries if isinstance(node, Literal) and isinstance(node.obj, str)}
    for key in _NAMING_KEYS:
        if key in strings:
            return shorten(strings[key])
    is_constant = all(isinstance(node, Literal) for _, node in entries)
    return (
        shorten(next(iter(strings.values()))) if len(strings) == 1 and (option.named_args or not is_constant) else None
    )


def _outline(node: Apply, depth: int) -> Any:
    if isinstance(node, Literal):
        return plain(node.obj)
    inner = uncast(node.pos_args[0] if node.name == "switch" else node)
    if is_parameter(inner):
        return Text(f"<{label_of(inner)}>")
    if not depth:
        return Text("...")
    args = tuple(_outline(source, depth - 1) for source in node.pos_args[:12])
    named = {key: _outline(source, depth - 1) for key, source in node.named_args[:12]}
    if node.name == "pos_args" or (node.name == "dict" and not args):
        return shorten(repr(args if node.name == "pos_args" else named))
    return call_text(node.name, *args, **named)
