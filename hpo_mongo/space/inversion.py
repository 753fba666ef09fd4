"""Raw values from what a user sees: the objective's argument, or options and numbers by label."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hpo_mongo.documents import Vals
from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.pyll import Apply, Literal, rec_eval
from hpo_mongo.pyll.functions import CASTS
from hpo_mongo.space.compile import Compiled, is_parameter, uncast
from hpo_mongo.space.description import Description
from hpo_mongo.space.identity import SCALARS, VAGUE, identity
from hpo_mongo.space.parameter import check_labels, check_vals
from hpo_mongo.space.rendering import plain

# From a result y and the constant operand c to the other operand, by the position of that operand.
_INVERSES: dict[tuple[str, int], Callable[..., float]] = {
    ("add", 0): lambda y, c: y - c,
    ("add", 1): lambda y, c: y - c,
    ("sub", 0): lambda y, c: y + c,
    ("sub", 1): lambda y, c: c - y,
    ("mul", 0): lambda y, c: y / c,
    ("mul", 1): lambda y, c: y / c,
    ("truediv", 0): lambda y, c: y * c,
    ("truediv", 1): lambda y, c: c / y,
    ("pow", 0): lambda y, c: math.copysign(abs(y) ** (1 / c), y),
    ("pow", 1): lambda y, c: math.log(y, c),
    ("neg", 0): lambda y: -y,
    ("exp", 0): math.log,
    ("log", 0): math.exp,
    ("sqrt", 0): lambda y: y * y,
}


class _Reading(NamedTuple):
    """Raw values under which a node could have a value. `doubts` counts the parts that do not confirm it."""

    vals: Vals
    doubts: float = 0


def vals_from(compiled: Compiled, description: Description, params: Any) -> Vals:
    """`params` is read as the objective's argument if it has that shape and determines every active label."""
    inverter = _Inverter(compiled)
    by_label = isinstance(params, Mapping) and not params.keys().isdisjoint(description.by_label)
    try:
        reading = inverter.read(compiled.expr, params)
    except RecursionError:
        reading = None
    if reading is not None:
        try:
            return check_vals(compiled.parameters, reading.vals)
        except InvalidTrial as error:
            if not by_label:
                raise InvalidTrial(f"{error}, and it cannot be worked out; give {{label: value}} instead") from None
    elif not isinstance(params, Mapping):
        raise InvalidTrial(f"{plain(params)!r} is not a point of this space")
    check_labels(compiled.parameters, params)
    named = dict(params)
    for parameter in compiled.parameters:
        if parameter.is_choice and parameter.label in params:
            info, value = description.by_label[parameter.label], params[parameter.label]
            if type(value) not in SCALARS or info.index_of(value) is None:
                readings = (inverter.read(switch, value) for switch in compiled.switches[parameter.labelled])
                if found := next(filter(None, readings), None):
                    shown = description.named(found.vals)
                    named = shown | named | {info.label: shown[info.label]}
    return description.vals_from(named)


class _Inverter:
    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._parameters = {parameter.labelled: parameter for parameter in compiled.parameters}

    def read(self, node: Apply, value: Any) -> _Reading | None:
        """None if the node cannot have this value."""
        if isinstance(node, Literal):
            return _compare(node.obj, value)
        if is_parameter(node):
            return self._number(node, value)
        if node.name == "pos_args" or (node.name == "dict" and not node.pos_args):
            return self._container(node, value)
        if node in self._compiled.steering:
            return self._switch(node, value)
        if node.name == "list" and node.pos_args:
            return self.read(node.pos_args[0], value)
        return self._formula(node, value)

    def _number(self, node: Apply, value: Any) -> _Reading | None:
        parameter = self._parameters[node]
        if not _is_number(value):
            return None
        found = value if parameter.parents else parameter.scale.find(value)
        return _Reading({parameter.label: value}, 1) if found is None else _Reading({parameter.label: found})

    def _container(self, node: Apply, value: Any) -> _Reading | None:
        if node.name == "dict":
            sources = dict(node.named_args)
            if not isinstance(value, Mapping) or not value.keys() <= sources.keys():
                return None
            pairs = [(sources[key], item) for key, item in value.items()]
        elif isinstance(value, tuple | list) and len(value) == len(node.pos_args):
            pairs = list(zip(node.pos_args, value, strict=True))
        else:
            return None
        vals: Vals = {}
        doubts: float = len(node.inputs()) - len(pairs)  # People leave out the constant entries.
        for source, item in pairs:
            reading = self.read(source, item)
            if reading is None or not _merge(vals, reading.vals):
                return None
            doubts += reading.doubts
        return _Reading(vals, doubts)

    def _switch(self, node: Apply, value: Any) -> _Reading | None:
        steer = self._compiled.steering[node]
        parameter = self._parameters[steer.parameter]
        readings = []
        for level, branch in enumerate(steer.branches, parameter.scale.first):
            if (reading := self.read(branch, value)) is not None:
                readings.append(
                    _Reading({**reading.vals, parameter.label: parameter.scale.value_of(level)}, reading.doubts)
                )
        readings.sort(key=lambda reading: (reading.doubts, len(reading.vals)))
        if len(readings) > 1:
            tied = readings[0].doubts == readings[1].doubts
            # Another switch on the same parameter may tell apart what this one cannot.
            if tied and (readings[0].doubts >= 1 or len(self._compiled.users_of(steer.parameter)) > 1):
                return _Reading({}, 1)
        return readings[0] if readings else None

    def _formula(self, node: Apply, value: Any) -> _Reading | None:
        """Undo casts and arithmetic with constants, then confirm the result by evaluating it."""
        unknown = [i for i, source in enumerate(node.pos_args) if source in self._compiled.varying]
        if len(unknown) != 1 or not (node.name in CASTS or (node.name, unknown[0]) in _INVERSES):
            return _Reading({}, 1)
        source = node.pos_args[unknown[0]]
        constants = [other for other in node.pos_args if other is not source]
        if not all(isinstance(other, Literal) and _is_number(other.obj) for other in constants):
            return _Reading({}, 1)
        if not _is_number(value):
            return None
        if node.name == "int":
            return self._truncated(node, value)
        try:
            undone = value if node.name in CASTS else _INVERSES[node.name, unknown[0]](value, *map(rec_eval, constants))
        except (ArithmeticError, ValueError):
            return None
        return self.read(source, undone)

    def _truncated(self, node: Apply, value: float) -> _Reading | None:
        whole = round(value)
        if not math.isclose(whole, value, rel_tol=1e-9, abs_tol=1e-9):
            return None
        reading = None
        # Rounding errors can leave the exact preimage just short of the whole number.
        for guess in (whole, whole + math.copysign(0.5, whole)):
            reading = self.read(node.pos_args[0], guess)
            if reading is None or not reading.vals or is_parameter(uncast(node)):
                break
            memo = {n: reading.vals[p.label] for n, p in self._parameters.items() if p.label in reading.vals}
            if rec_eval(node, memo=memo) == whole:
                break
        return reading


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _merge(vals: dict[str, float], more: Vals) -> bool:
    return all(math.isclose(vals.setdefault(label, value), value, abs_tol=1e-12) for label, value in more.items())


def _compare(constant: Any, value: Any) -> _Reading | None:
    if constant is value:
        return _Reading({})
    if _is_number(constant) and _is_number(value):
        same_type = isinstance(constant, numbers.Integral) == isinstance(value, numbers.Integral)
        doubts = 0 if same_type and constant == value else 0.01
        return _Reading({}, doubts) if math.isclose(constant, value, rel_tol=1e-12) else None
    key = identity(constant)
    return _Reading({}, key.endswith(VAGUE)) if key == identity(value) else None
