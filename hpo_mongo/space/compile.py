"""From a graph to its parameters."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from hpo_mongo.exceptions import BadSearchSpace, DuplicateLabel
from hpo_mongo.pyll import Apply, Literal, dfs, rec_eval
from hpo_mongo.pyll.evaluate import Program, branch_of, label_of
from hpo_mongo.pyll.functions import CASTS
from hpo_mongo.pyll.graph import MAX_NODES, Choice, postorder
from hpo_mongo.pyll.stochastic import implicit_stochastic_symbols
from hpo_mongo.space.conditions import Path, Steering, paths_to
from hpo_mongo.space.distributions import ARGUMENTS, plain_args, scale_of
from hpo_mongo.space.parameter import Parameter, arguments_of
from hpo_mongo.space.scale import Scale

MAX_PARAMETERS = 20_000
MAX_LABEL_BYTES = 5_000_000
"""A trial holds each label twice, and MongoDB takes documents of up to 16 MB."""
MAX_OPTIONS = 100_000
MAX_UNORDERED_RANDINT = 1000
MAX_STEERING_LEVELS = 32
"""A stepped number that steers a switch is searched as a choice. Past this, its order is worth more."""


def is_parameter(node: Apply) -> bool:
    return node.name == "hyperopt_param"


def draw_of(labelled: Apply) -> Apply:
    return labelled.pos_args[1] if len(labelled.pos_args) == 2 else labelled.arg["obj"]


def uncast(node: Apply) -> Apply:
    while node.name in CASTS and node.pos_args:
        node = node.pos_args[0]
    return node


def value_inputs(node: Apply) -> list[Apply]:
    """The inputs that a node's value is made from, once every parameter has a value."""
    return [] if is_parameter(node) else node.inputs()


class Compiled:
    """A checked graph: its parameters in dependency order, and the switches that they steer."""

    def __init__(self, expr: Apply) -> None:
        self.expr = expr
        self.nodes = dfs(expr)
        if len(self.nodes) > MAX_NODES:
            raise BadSearchSpace(f"the space has {len(self.nodes):,} nodes; the limit is {MAX_NODES:,}")
        self.varying: set[Apply] = set()  # The nodes that depend on a parameter.
        self.users: dict[Apply, list[Apply]] = defaultdict(list)  # Of varying nodes.
        for node in self.nodes:
            sources = self.varying.intersection(node.inputs())
            if sources or is_parameter(node):
                self.varying.add(node)
            for source in sources:
                self.users[source].append(node)
        labelled = _labelled(self.nodes)
        self._parents = {node: _parents(node) for node in labelled}
        self._args = {node: None if self._parents[node] else _constant_args(node) for node in labelled}
        self.steering = {
            node: steer for node in self.nodes if node.name == "switch" and (steer := self._steering(node))
        }
        self.switches: dict[Apply, list[Apply]] = defaultdict(list)  # Those indexed by the parameter itself.
        for node, steer in self.steering.items():
            if uncast(node.pos_args[0]) is steer.parameter:
                self.switches[steer.parameter].append(node)
        self.parameters = self._parameters(labelled, paths_to(self.nodes, self.varying, self.steering))

    def users_of(self, node: Apply) -> list[Apply]:
        """The nodes that take this one's value, looking through casts. None of them is a cast."""
        reached = postorder([node], lambda item: self.users[item] if item is node or item.name in CASTS else ())
        return [user for user in reached[:-1] if user.name not in CASTS]

    def is_only_an_index(self, labelled: Apply) -> bool:
        switches = self.switches[labelled]
        as_branch = any(uncast(branch) is labelled for switch in switches for branch in switch.pos_args[1:])
        return bool(switches) and not as_branch and set(self.users_of(labelled)) <= set(switches)

    def _steering(self, switch: Apply) -> Steering | None:
        """None if the branch cannot be told from one discrete parameter. All branches then count as active."""
        index = switch.pos_args[0]
        if index not in self.varying:
            return None
        sources = postorder([index], value_inputs)
        found = list(filter(is_parameter, sources))
        if len(found) != 1 or not all(node.pure or node.name == "dict" or node is found[0] for node in sources):
            return None
        labelled, label, kind = found[0], label_of(found[0]), draw_of(found[0]).name
        args = self._args[labelled]
        if args is None:
            return None
        scale = scale_of(label, kind, args)
        limit = MAX_STEERING_LEVELS
        if kind in ("randint", "categorical"):
            listed = [len(user.pos_args) - 1 for user in self.users_of(labelled) if user.name == "switch"]
            limit = max([MAX_UNORDERED_RANDINT, *listed])
        return _follow(switch, labelled, scale) if scale.n_levels <= limit else None

    def _parameters(self, labelled: list[Apply], paths: dict[Apply, set[Path]]) -> tuple[Parameter, ...]:
        reachable = {node: position for position, node in enumerate(labelled) if node in paths}

        def needs(node: Apply) -> list[Apply]:
            sources = {parent for path in paths[node] for parent, _ in path}.union(self._parents[node].values())
            return sorted((source for source in sources if source in reachable), key=reachable.__getitem__)

        column = {node: i for i, node in enumerate(postorder(reachable, needs))}
        steering = {steer.parameter for steer in self.steering.values()}
        parameters = []
        for node in column:
            draw, args = draw_of(node), self._args[node]
            conditions = sorted(tuple((column[parent], option) for parent, option in path) for path in paths[node])
            scale = None if args is None else scale_of(label_of(node), draw.name, args)
            counts = scale is not None and draw.name in ("randint", "categorical")
            declared = any(isinstance(switch, Choice) for switch in self.switches[node])
            few = scale is not None and (scale.n_levels <= MAX_UNORDERED_RANDINT or draw.name == "categorical")
            parameter = Parameter(
                label=label_of(node),
                distribution=draw.name,
                args=args,
                conditions=tuple(filter(None, conditions)),
                is_choice=declared or bool(counts and scale and scale.low == 0 and self.is_only_an_index(node)),
                steers=node in steering,
                node=draw,
                labelled=node,
                parents=self._parents[node],
                unordered=node in steering or (counts and few),
            )
            parameters.append(parameter)
        return tuple(parameters)


def _follow(switch: Apply, labelled: Apply, scale: Scale) -> Steering:
    """The branch that a switch takes for each value of the one parameter in its index."""
    index = switch.pos_args[0]
    program = Program(index, {labelled})
    branches, errors = [], {}
    for option in range(int(scale.n_levels)):
        value = scale.value_of(scale.first + option)
        try:
            branches.append(branch_of(switch, value if index is labelled else program.run({labelled: value})))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            branches.append(Literal())
            errors[option] = str(error)
    return Steering(labelled, branches, errors)


def _labelled(nodes: list[Apply]) -> list[Apply]:
    found: dict[str, Apply] = {}
    for node in filter(is_parameter, nodes):
        label = label_of(node)
        if not isinstance(label, str):
            raise BadSearchSpace(f"a label must be a string, not {label!r}")
        if found.setdefault(label, node) is not node:
            raise DuplicateLabel(
                f"two parameters have the label {label!r}. Give each its own label, or, to share one value, "
                f"make the node once and use it in both places"
            )
        if draw_of(node).name not in ARGUMENTS:
            raise BadSearchSpace(f"{label!r}: {draw_of(node).name} is not a distribution that can be optimized")
    if len(found) > MAX_PARAMETERS:
        raise BadSearchSpace(f"the space has {len(found):,} parameters; the limit is {MAX_PARAMETERS:,}")
    if (size := len("".join(found).encode(errors="replace"))) > MAX_LABEL_BYTES:
        raise BadSearchSpace(f"the labels take {size:,} bytes together; the limit is {MAX_LABEL_BYTES:,}")
    return list(found.values())


def _parents(labelled: Apply) -> dict[str, Apply]:
    draw = draw_of(labelled)
    sources = postorder((node for node in arguments_of(draw).values() if not isinstance(node, Literal)), value_inputs)
    if any(node.name in implicit_stochastic_symbols for node in sources):
        raise BadSearchSpace(f"{label_of(labelled)!r}: a bound depends on a draw with no label; use hp for that draw")
    parents = {label_of(node): node for node in sources if is_parameter(node)}
    if parents and draw.name == "categorical":
        raise BadSearchSpace(f"{label_of(labelled)!r}: probabilities cannot depend on other parameters")
    return parents


def _constant_args(labelled: Apply) -> dict[str, Any]:
    nodes = arguments_of(draw_of(labelled))
    values = {name: node.obj if isinstance(node, Literal) else rec_eval(node) for name, node in nodes.items()}
    return plain_args(label_of(labelled), values)
