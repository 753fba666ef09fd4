"""When each node of a graph is evaluated, in terms of the options that parameters take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from hpo_mongo.exceptions import BadSearchSpace
from hpo_mongo.pyll import Apply
from hpo_mongo.pyll.evaluate import label_of
from hpo_mongo.pyll.graph import MAX_NESTING

MAX_STEPS = 1_000_000

Path = tuple[tuple[Apply, int], ...]
"""The (parameter, option index) pairs that lead to a node."""


@dataclass(frozen=True)
class Steering:
    """A switch whose index follows from one parameter."""

    parameter: Apply
    branches: Sequence[Apply]  # The branch for each of the parameter's options.
    errors: Mapping[int, str]  # Why an option has no branch. That matters only if it can reach the switch.


def paths_to(
    nodes: Sequence[Apply], varying: Container[Apply], steering: Mapping[Apply, Steering]
) -> dict[Apply, set[Path]]:
    """The paths to each varying node that can be reached. `nodes` has inputs first and the root last."""
    n_options = {steer.parameter: len(steer.branches) for steer in steering.values()}
    arriving: dict[Apply, list[set[Path]]] = defaultdict(list, {nodes[-1]: [{()}]})
    paths: dict[Apply, set[Path]] = {}
    room = MAX_STEPS
    for node in reversed(nodes):
        if node not in arriving:
            continue
        sets = arriving.pop(node)
        here = paths[node] = sets[0] if len(sets) == 1 else _simplify(set().union(*sets), n_options)
        steer = steering.get(node)
        for source in node.pos_args[:1] if steer else node.inputs():
            if source in varying:
                arriving[source].append(here)
        if steer is None:
            continue
        label = label_of(steer.parameter)
        for option, branch in enumerate(steer.branches):
            if branch in varying or option in steer.errors:
                room -= len(here) + sum(map(len, here))
                if room < 0:
                    raise BadSearchSpace(f"{label!r}: the paths through nested choices exceed {MAX_STEPS:,} steps")
                if longer := _extend(here, steer.parameter, option):
                    if option in steer.errors:
                        raise BadSearchSpace(f"{label!r}: {steer.errors[option]}")
                    arriving[branch].append(longer)
    return paths


def _extend(paths: set[Path], parameter: Apply, option: int) -> set[Path]:
    longer = set()
    for path in paths:
        taken = dict(path).get(parameter)
        if taken is None:
            if len(path) >= MAX_NESTING:
                raise BadSearchSpace(f"{label_of(parameter)!r}: choices nest more than {MAX_NESTING} deep")
            longer.add((*path, (parameter, option)))
        elif taken == option:
            longer.add(path)
    return longer


def _simplify(paths: set[Path], n_options: Mapping[Apply, int]) -> set[Path]:
    """Join paths that end in every option of one parameter, and drop those that continue a shorter one."""
    while True:
        endings: dict[tuple[Path, Apply], int] = defaultdict(int)
        for path in filter(None, paths):
            endings[path[:-1], path[-1][0]] += 1
        joined = {start for (start, parameter), count in endings.items() if count == n_options[parameter]} - paths
        if not joined:
            lengths = set(map(len, paths))
            return {path for path in paths if not any(n < len(path) and path[:n] in paths for n in lengths)}
        paths |= joined
