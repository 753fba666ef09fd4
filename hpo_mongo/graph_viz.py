"""A space's conditions as a Graphviz graph."""

from __future__ import annotations

import json
from typing import Any

from hpo_mongo.space import Space


def dot_hyperparameters(expr: Any) -> str:
    """DOT text with a box for each label, and an arrow to it from each option under which it is active."""
    space = Space(expr)
    lines = [f"{_quoted(label)} [shape=box];" for label in space.labels]
    for parameter in space.parameters:
        for path in filter(None, parameter.conditions):
            text = " & ".join(f"{space.labels[column]}={index}" for column, index in path)
            lines += [f"{_quoted(space.labels[column])} -> {_quoted(text)};" for column, _ in path]
            lines.append(f"{_quoted(text)} -> {_quoted(parameter.label)};")
    return "\n".join(["digraph {", *dict.fromkeys(lines), "}", ""])


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
