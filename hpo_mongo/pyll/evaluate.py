"""The one evaluator of graphs."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from hpo_mongo.exceptions import BadSearchSpace, InvalidTrial
from hpo_mongo.pyll.functions import Function
from hpo_mongo.pyll.graph import Apply, Literal, as_apply, postorder

Values = dict[Apply, Any]
_Step = tuple[Apply, Callable[[Values], Any] | None]  # No call for a switch.


class GarbageCollected:
    """In a memo, marks a parameter that has no value in this trial."""


def label_of(node: Apply) -> Any:
    """The label of a `hyperopt_param` node."""
    label = node.pos_args[0] if node.pos_args else node.arg["label"]
    return label.obj if isinstance(label, Literal) else label


class Program:
    """A graph as flat lists of steps, one for each branch of a switch, each prepared when it is first taken.

    `given` are the nodes whose values the caller supplies. `function_of` can replace what a node calls.
    """

    def __init__(
        self,
        expr: Apply,
        given: Container[Apply] = (),
        function_of: Callable[[Apply], Function] = operator.attrgetter("function"),
    ) -> None:
        self._expr, self._given, self._function_of = expr, given, function_of
        self._blocks: dict[Apply, tuple[Values, list[_Step]]] = {}

    def run(self, values: Values) -> Any:
        """The graph's value. `values` holds the given nodes' values, and gains those of the others."""
        stack = [self._enter(self._expr, values)]
        while stack:
            for node, call in stack[-1]:
                if node in values:
                    continue
                if call is not None:
                    value = call(values)
                    values[node] = self._expand(value, values) if isinstance(value, Apply) else value
                    continue
                branch = branch_of(node, values[node.pos_args[0]])
                if branch not in values:
                    stack.append(itertools.chain(self._enter(branch, values), [(node, None)]))
                    break
                values[node] = values[branch]
            else:
                stack.pop()
        return values[self._expr]

    def _expand(self, graph: Apply, values: Values) -> Any:
        """A function may return a graph, which stands for its value."""
        return Program(graph, values, self._function_of).run(dict(values))

    def _enter(self, root: Apply, values: Values) -> Iterator[_Step]:
        if root not in self._blocks:
            constants: Values = {}
            steps = []
            for node in postorder([root], self._needs):
                if isinstance(node, Literal) and node not in self._given:
                    constants[node] = node.obj
                else:
                    steps.append((node, self._call(node)))
            self._blocks[root] = constants, steps
        constants, steps = self._blocks[root]
        values.update(constants)
        return iter(steps)

    def _needs(self, node: Apply) -> list[Apply]:
        if node in self._given:
            return []
        # Last input first, as in hyperopt, so that a seeded `sample` draws the same point.
        return node.pos_args[:1] if node.name == "switch" else node.inputs()[::-1]

    def _call(self, node: Apply) -> Callable[[Values], Any] | None:
        if node in self._given:
            return lambda values: _refuse_missing(node)
        if node.name == "switch":
            return None
        function, args, named = self._function_of(node), node.pos_args, node.named_args
        if named:
            if function is dict and not args:
                return lambda values: {key: values[source] for key, source in named}
            return lambda values: function(*[values[a] for a in args], **{key: values[a] for key, a in named})
        if len(args) > 1:
            fetch = operator.itemgetter(*args)
            return lambda values: function(*fetch(values))
        if args:
            (only,) = args
            return lambda values: function(values[only])
        return lambda values: function()


def _refuse_missing(node: Apply) -> None:
    name = label_of(node) if node.name == "hyperopt_param" else node.name
    raise InvalidTrial(f"there is no value for {name!r}, which this point needs")


def branch_of(switch: Apply, index: Any) -> Apply:
    """The input that a switch takes for an index."""
    if isinstance(index, np.ndarray | np.generic):
        index = index.item()
    if not isinstance(index, int):
        raise TypeError(f"the index of a switch must be an int, not {index!r}; wrap it in scope.int")
    if not 0 <= index < len(switch.pos_args) - 1:
        raise BadSearchSpace(f"a switch with {len(switch.pos_args) - 1} branches got the index {index}")
    return switch.pos_args[index + 1]


def _on_copies(node: Apply) -> Function:
    return lambda *args, **kwargs: node.function(*copy.deepcopy(args), **copy.deepcopy(kwargs))


def rec_eval(
    expr: Any,
    deepcopy_inputs: bool = False,
    memo: Mapping[Apply, Any] | None = None,
    max_program_len: int | None = None,
    memo_gc: bool = True,
    print_trace: bool = False,
    print_node_on_error: bool = True,
) -> Any:
    """The value of a graph. Nodes in `memo` take the values given there; a switch evaluates one branch only.

    The last four arguments are hyperopt's, and have no effect.
    """
    memo = memo or {}
    program = Program(as_apply(expr), memo, _on_copies) if deepcopy_inputs else Program(as_apply(expr), memo)
    return program.run({node: value for node, value in memo.items() if value is not GarbageCollected})
