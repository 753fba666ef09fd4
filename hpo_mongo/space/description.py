"""A space as plain data, for readers that must not unpickle and for carrying trials over to an edited space."""

from __future__ import annotations

import dataclasses
import json
import reprlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from hpo_mongo.documents import Vals
from hpo_mongo.exceptions import BadSearchSpace, InvalidTrial, SpaceChanged, UnsupportedFormat
from hpo_mongo.pyll import Apply, as_apply
from hpo_mongo.pyll.evaluate import Program
from hpo_mongo.space.compile import draw_of
from hpo_mongo.space.distributions import plain_args, scale_of
from hpo_mongo.space.identity import digest
from hpo_mongo.space.options import Match, OptionKey, match_options
from hpo_mongo.space.parameter import Binder, Variable, active_variables, arguments_of, check_labels, check_vals
from hpo_mongo.space.rendering import PlainNode, plain, rebuild, without_markers

FROM_TABLE = "table"
"""The `definition` of a parameter of which only the values shown in a table are known."""

_FORMAT = 1
_KINDS = {"float_range": "float", "int_range": "int"}


@dataclasses.dataclass(frozen=True, eq=False)
class ParameterInfo(Variable):
    """A parameter for display. Bounds are in natural units, and None where there is no fixed one."""

    integer: bool  # The objective gets an int.
    log: bool
    options: tuple[Any, ...]  # Scalars as they are, and a short name for anything else. Empty for a number.
    keys: tuple[OptionKey, ...]
    definition: str  # A digest of the distribution and its arguments.
    usage: str  # A digest of the arithmetic that its value goes through.

    @property
    def kind(self) -> str:
        """The `hp` function: "choice" (for pchoice too), "quniform" (for uniformint too), "float", and so on."""
        return "choice" if self.is_choice else _KINDS.get(self.distribution, self.distribution)

    @property
    def low(self) -> Any:
        return self.scale.low if self._is_bounded else None

    @property
    def high(self) -> Any:
        return self.scale.high if self._is_bounded else None

    @property
    def step(self) -> Any:
        return None if self.args is None or self.is_choice else self.scale.step or None

    @property
    def _is_bounded(self) -> bool:
        return self.args is not None and not self.is_choice and not self.scale.normal

    def display(self, value: Any) -> Any:
        return None if (raw := self.raw(value)) is None else self.shown(raw)

    def shown(self, raw: Any) -> Any:
        return self.options[raw] if self.is_choice else int(raw) if self.integer else raw

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {_typed(option): i for i, option in reversed(list(enumerate(self.options)))}

    def index_of(self, shown: Any) -> int | None:
        """The option with this display value. Tables lose types, so 3.0 finds 3, and "True" finds True."""
        shown = without_markers(plain(shown))
        if _typed(shown) in self._indices:
            return self._indices[_typed(shown)]
        blank = shown != shown or shown == ""
        near = (i for i, o in enumerate(self.options) if o == shown or str(o) == str(shown) or (blank and o is None))
        return next(near, None)


def _typed(value: Any) -> tuple[type, Any]:
    return type(value), value


class Description:
    """What a space's labels mean. It holds no pickles, and none of its methods runs code of the user's."""

    def __init__(self, parameters: Sequence[ParameterInfo], graph: list[PlainNode]) -> None:
        self.parameters = tuple(parameters)
        self.by_label = {parameter.label: parameter for parameter in self.parameters}
        self._graph = graph
        self._matches: dict[tuple[str, str], list[Match]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Description.from_json, (self.to_json(),)

    def to_json(self) -> str:
        data = {"format": _FORMAT, "parameters": self._fields(), "graph": self._graph}
        return json.dumps(data, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Description:
        data = json.loads(text)
        if data["format"] > _FORMAT:
            raise UnsupportedFormat(f"this space is in format {data['format']}; upgrade hpo-mongo to read it")
        for fields in data["parameters"]:
            fields["conditions"] = tuple(tuple(map(tuple, terms)) for terms in fields["conditions"])
            fields["options"] = tuple(fields["options"])
            fields["keys"] = tuple(OptionKey(*key) for key in fields["keys"])
        return cls([ParameterInfo(**fields) for fields in data["parameters"]], data["graph"])

    def _fields(self) -> list[dict[str, Any]]:
        names = [field.name for field in dataclasses.fields(ParameterInfo)]
        return [{name: getattr(parameter, name) for name in names} for parameter in self.parameters]

    @cached_property
    def fingerprint(self) -> str:
        # Text is left out: it comes from `repr`, which need not be the same in another process.
        parameters = [{**fields, "options": None} for fields in self._fields()]
        return digest(json.dumps([parameters, [node[:1] if node[0] == "text" else node for node in self._graph]]))

    def named(self, vals: Mapping[str, Any]) -> dict[str, Any]:
        """Raw values with each choice's index replaced by its option's display value."""
        return {
            label: info.shown(raw)
            for label, value in vals.items()
            if (info := self.by_label.get(label)) and (raw := info.raw(value)) is not None
        }

    def vals_from(self, named: Mapping[str, Any]) -> Vals:
        """The checked inverse of `named`. Inactive labels may be absent, None or NaN."""
        check_labels(self.parameters, named)
        vals = dict(named)
        for label, shown in named.items():
            info = self.by_label[label]
            if info.is_choice:
                vals[label] = info.index_of(shown)
                if vals[label] is None and shown is not None and shown == shown and shown != "":
                    raise InvalidTrial(f"{label!r} has no option {shown!r}; it has {reprlib.repr(info.options)}")
        return check_vals(self.parameters, vals)

    def point(self, vals: Mapping[str, Any]) -> Any:
        """The objective's argument, with short text in place of whatever is not plain data."""
        program, binder, _ = self._evaluator
        return without_markers(program.run(binder.bind(vals)))

    @cached_property
    def _evaluator(self) -> tuple[Program, Binder, Mapping[str, Apply]]:
        root, labelled = rebuild(self._graph)
        binder = Binder((info, labelled[info.label]) for info in self.parameters)
        return Program(root, set(labelled.values())), binder, labelled

    def translate(self, vals: Mapping[str, Any], old: Description | None) -> tuple[Vals, bool]:
        """A trial's raw values in this space, and whether they are a whole point with the same meaning.

        Options are matched by value, and values that no longer exist are left out. With no `old`, indices are
        taken as they are. Raises SpaceChanged if an option cannot be told from another.
        """
        carried: Vals = {}
        fits = vals.keys() <= self.by_label.keys()
        for info in self.parameters:
            if info.label in vals:
                try:
                    value, same = self._carry(info, vals[info.label], old, carried)
                except InvalidTrial:
                    value, same = None, old is None
                fits = fits and same
                if value is not None:
                    carried[info.label] = value
        labels = [info.label for info in active_variables(self.parameters, carried)]
        result = {label: carried[label] for label in labels if label in carried}
        return result, fits and len(result) == len(labels) and (old is None or len(result) == len(carried))

    def _carry(self, info: ParameterInfo, value: Any, old: Description | None, carried: Vals) -> tuple[Any, bool]:
        if old is None or old.fingerprint == self.fingerprint:
            return info.raw(value), True
        was = old.by_label.get(info.label)
        if was is None or (value := was.raw(value)) is None:
            return None, True
        if was.definition == FROM_TABLE:
            value = self._match_shown(info, was.display(value), carried)
            return value, value is not None
        exact = True
        if was.is_choice and info.is_choice:
            value, exact = self._option(info, old, value)
        elif info.is_choice:
            equal = [i for i, option in enumerate(info.options) if _is_number(option) and option == was.display(value)]
            value = equal[0] if len(equal) == 1 else None
        elif was.is_choice or was.definition != info.definition:
            number = was.options[value] if was.is_choice else value
            value = self._find(info, number, carried) if _is_number(number) else None
        if value is not None and not (was.is_choice or info.is_choice):
            exact = was.display(value) == info.display(value)  # A cast to int may have come or gone.
        return value, value is not None and exact and was.usage == info.usage

    def _match_shown(self, info: ParameterInfo, shown: Any, carried: Vals) -> Any:
        if info.is_choice:
            return info.index_of(shown)
        return self._find(info, shown, carried) if _is_number(shown) else None

    def _option(self, info: ParameterInfo, old: Description, index: int) -> tuple[int | None, bool]:
        was, key = old.by_label[info.label], (old.fingerprint, info.label)
        if key not in self._matches:
            self._matches[key] = match_options(was.keys, info.keys)
        match = self._matches[key][index]
        if not match.certain:
            raise SpaceChanged(
                f"the options of {info.label!r} have changed, and it is not clear which of them is the former "
                f"option {index} ({was.options[index]}). Restore them, give the choice a new label, or start afresh"
            )
        return match.position, match.exact

    def _find(self, info: ParameterInfo, number: float, carried: Vals) -> Any:
        """The parameter's own form of a number, or None if it is out of bounds or the bounds cannot be told."""
        if info.args is not None:
            return info.scale.find(number)
        _, binder, labelled = self._evaluator
        bounds = Program(as_apply(arguments_of(draw_of(labelled[info.label]))), set(labelled.values()))
        try:
            args = plain_args(info.label, bounds.run(binder.bind(carried)))
            return scale_of(info.label, info.distribution, args, computed=True).find(number)
        except BadSearchSpace:
            return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value
