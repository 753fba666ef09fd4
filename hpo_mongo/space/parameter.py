"""A parameter, and the rules for raw values that a `Space` and its `Description` share."""

from __future__ import annotations

import difflib
import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpo_mongo.documents import Vals
from hpo_mongo.exceptions import BadSearchSpace, InvalidTrial
from hpo_mongo.pyll import Apply, Literal, as_apply
from hpo_mongo.pyll.evaluate import Program
from hpo_mongo.space.distributions import ARGUMENTS, WHOLE, plain_args, scale_of
from hpo_mongo.space.scale import Scale

Alternative = tuple[tuple[int, int], ...]
"""(parent column, option index) pairs that must all hold, from the outermost choice inwards."""


@dataclass(frozen=True, eq=False)
class Variable:
    """The plain data of a parameter."""

    label: str
    distribution: str
    args: dict[str, Any] | None  # None if they depend on other parameters.
    conditions: tuple[Alternative, ...]  # Active if any holds; always active if there are none.
    is_choice: bool  # Its raw value is the index of an option.
    steers: bool  # It picks the branch of a switch.

    @cached_property
    def scale(self) -> Scale:
        """Only for a parameter that has `args`."""
        assert self.args is not None
        return scale_of(self.label, self.distribution, self.args)

    def raw(self, value: Any) -> Any:
        """A value from outside as a Python number, or None if it stands for no value."""
        if type(value) not in (float, int):  # a long history's values are, and these tests are slow
            if isinstance(value, np.ndarray | np.generic):
                value = value.tolist()
            if isinstance(value, list | tuple) and len(value) <= 1:
                return self.raw(value[0]) if value else None
            if value is None:
                return None
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise self._refusal(value)
        if math.isnan(value):
            return None
        if math.isinf(value):
            raise self._refusal(value)
        if self.steers or self.is_choice:
            found = self.scale.find(float(value))
            if found is None:
                raise self._refusal(value)
            return found
        if self.distribution not in WHOLE:
            return float(value)
        if value % 1:
            raise self._refusal(value)
        return math.floor(value)

    def _refusal(self, value: Any) -> InvalidTrial:
        if self.is_choice:
            wanted = f"the index of an option, from 0 to {self.scale.last}"
        elif self.steers:
            wanted = f"one of its values, from {self.scale.low} to {self.scale.high}"
        else:
            wanted = "a whole number" if self.distribution in WHOLE else "a finite number"
        return InvalidTrial(f"{self.label!r} needs {wanted}, not {reprlib.repr(value)}")

    def option_index(self, value: float) -> int:
        index: int = self.scale.level_of(value) - self.scale.first
        return index


def arguments_of(draw: Apply) -> dict[str, Apply]:
    """The inputs of a distribution's node, by name."""
    names = ARGUMENTS[draw.name]
    return dict(zip(names, draw.pos_args, strict=False)) | {key: node for key, node in draw.named_args if key in names}


@dataclass(frozen=True, eq=False)
class Parameter(Variable):
    """A parameter in its graph."""

    node: Apply  # The distribution.
    labelled: Apply  # The `hyperopt_param` node around it.
    parents: dict[str, Apply]  # The labelled nodes that its arguments are computed from.
    unordered: bool

    @property
    def is_stepped(self) -> bool:
        step = arguments_of(self.node).get("step", Literal(None))
        has_step = not isinstance(step, Literal) or step.obj is not None
        return has_step or self.distribution in WHOLE or self.distribution.startswith("q")

    @cached_property
    def impossible(self) -> frozenset[int]:
        """The options of a pchoice that have no odds."""
        return frozenset(i for i, odds in enumerate((self.args or {}).get("p", ())) if not odds)

    @cached_property
    def _arguments(self) -> Program:
        return Program(as_apply(arguments_of(self.node)), set(self.parents.values()))

    def scale_at(self, vals: Mapping[str, Any], strict: bool = False) -> Scale:
        """The scale for these values of its parents. Bounds that cross leave only the lower one, unless `strict`."""
        if self.args is not None:
            return self.scale
        values = {node: vals[label] for label, node in self.parents.items() if label in vals}
        args = plain_args(self.label, self._arguments.run(values))
        try:
            return scale_of(self.label, self.distribution, args, computed=True)
        except BadSearchSpace:
            if strict or "low" not in args:
                raise
        low = args["low"] if "high" in args else 0
        closed = {**args, "low": low, "high": low + (self.distribution == "randint")}
        return scale_of(self.label, self.distribution, closed, computed=True)


class Binder:
    """Checks raw values and keys them by node, as the evaluator takes them."""

    def __init__(self, pairs: Iterable[tuple[Variable, Apply]]) -> None:
        self._entries: dict[str, tuple[Variable, Apply, Any, float, float]] = {}
        for variable, node in pairs:
            # Values of this type and between these limits need no further check.
            kind = int if variable.distribution in WHOLE else float
            below, above = (-1, variable.scale.last + 1) if variable.is_choice else (-math.inf, math.inf)
            usual = None if variable.steers and not variable.is_choice else kind
            self._entries[variable.label] = variable, node, usual, below, above

    def bind(self, vals: Mapping[str, Any]) -> dict[Apply, Any]:
        values, entries = {}, self._entries
        for label, value in vals.items():
            if label in entries:
                variable, node, usual, below, above = entries[label]
                if (type(value) is usual and below < value < above) or (value := variable.raw(value)) is not None:
                    values[node] = value
        return values


def active_variables(variables: Sequence[Variable], vals: Mapping[str, Any]) -> list[Variable]:
    """Those whose conditions hold under checked raw values."""
    taken = {
        (column, variable.option_index(vals[variable.label]))
        for column, variable in enumerate(variables)
        if variable.steers and variable.label in vals
    }
    return [v for v in variables if not v.conditions or any(map(taken.issuperset, v.conditions))]


def check_labels(variables: Sequence[Variable], point: Any) -> None:
    if not isinstance(point, Mapping):
        raise InvalidTrial(f"a point is a dict from labels to values, not {reprlib.repr(point)}")
    labels = {variable.label for variable in variables}
    for label in point:
        if label not in labels:
            hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(str(label), labels, 1))
            raise InvalidTrial(f"the space has no label {label!r}{hint}")


def check_vals(variables: Sequence[Variable], vals: Mapping[str, Any]) -> Vals:
    """The active raw values of a point from outside. Numbers may lie out of range."""
    check_labels(variables, vals)
    given, errors = {}, {}
    for variable in variables:
        try:
            if (value := variable.raw(vals.get(variable.label))) is not None:
                given[variable.label] = value
        except InvalidTrial as error:
            errors[variable.label] = error  # It matters only if the label is active.
    labels = [variable.label for variable in active_variables(variables, given)]
    for label in labels:
        if label not in given:
            raise errors.get(label) or InvalidTrial(f"there is no value for {label!r}, which this point needs")
    return {label: given[label] for label in labels}
