"""The number of distinct points of a discrete space."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hpo_mongo.documents import Vals
from hpo_mongo.pyll.graph import postorder
from hpo_mongo.space.parameter import Alternative, Parameter

_Pending = dict[int, list[Alternative]]
"""The columns that may yet be active, each with what remains of its alternatives. () among them means active."""

_EFFORT = 30_000


class _TooEntangled(Exception):
    pass


def count_points(parameters: Sequence[Parameter]) -> float:
    """Infinite if a parameter is continuous, or if shared and dependent ones leave too many cases to go through."""
    if not all(p.is_stepped and "normal" not in p.distribution for p in parameters):
        return math.inf
    try:
        return _Counter(parameters).count({i: list(p.conditions or [()]) for i, p in enumerate(parameters)}, {})
    except (_TooEntangled, RecursionError):
        return math.inf


class _Counter:
    """Independent groups multiply. Within a group, the cases of one active column add up."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        columns = {parameter.label: column for column, parameter in enumerate(parameters)}
        self._parents = [[columns[label] for label in p.parents if label in columns] for p in parameters]
        self._effort = _EFFORT + sum(2 + 2 * len(terms) for p in parameters for terms in p.conditions or [()])

    def count(self, pending: _Pending, vals: Vals) -> float:
        self._effort -= len(pending)
        if self._effort < 0:
            raise _TooEntangled
        return math.prod((self._count_group(group, vals) for group in self._groups(pending)), start=1.0)

    def _groups(self, pending: _Pending) -> Iterator[_Pending]:
        links = defaultdict(list)
        for column, alternatives in pending.items():
            for other in {parent for terms in alternatives for parent, _ in terms}.union(self._parents[column]):
                if other in pending:
                    links[column].append(other)
                    links[other].append(column)
        seen: set[int] = set()
        for column in pending:
            if column not in seen:
                group = sorted(postorder([column], links.__getitem__))
                seen.update(group)
                yield {member: pending[member] for member in group}

    def _count_group(self, group: _Pending, vals: Vals) -> float:
        ready = (c for c in group if () in group[c] and not any(parent in group for parent in self._parents[c]))
        column = next(ready, None)
        if column is None:
            return 1.0
        parameter = self._parameters[column]
        scale = parameter.scale_at(vals)
        del group[column]
        n_values = scale.n_levels - len(parameter.impossible)
        if not group:
            return n_values
        by_option: dict[int, _Pending] = defaultdict(lambda: defaultdict(list))
        for other, alternatives in group.items():
            for terms in alternatives:
                by_option[dict(terms).get(column, -1)][other].append(tuple(term for term in terms if term[0] != column))
        always = by_option.pop(-1, {})
        sets_a_bound = any(column in self._parents[other] for other in group)
        cases = range(int(scale.n_levels)) if sets_a_bound else by_option
        total = 0.0
        for option in itertools.filterfalse(parameter.impossible.__contains__, cases):
            n_values -= 1
            opened = {other: rest + always.get(other, []) for other, rest in by_option.get(option, {}).items()}
            total += self.count(always | opened, vals | {parameter.label: scale.value_of(scale.first + option)})
        return total + n_values * self.count(always, vals) if n_values else total
