"""A description for results that come as a table, before the space that they belong to is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hpo_mongo.space.description import FROM_TABLE, Description, ParameterInfo
from hpo_mongo.space.identity import digest
from hpo_mongo.space.options import OptionKey


def describe_table(points: Sequence[Mapping[str, Any]]) -> Description:
    """A column of finite numbers is a number, and any other a choice. A real space matches these by value."""
    labels = dict.fromkeys(label for point in points for label in point)
    infos = [_info(label, [point[label] for point in points if label in point]) for label in labels]
    return Description(infos, [["literal", None]])


def _info(label: str, values: list[Any]) -> ParameterInfo:
    is_choice = not all(type(value) in (int, float) and abs(value) < 2**53 for value in values)
    options = tuple({repr(value): value for value in values}.values()) if is_choice else ()
    return ParameterInfo(
        label=label,
        distribution="randint" if is_choice else "uniform",
        args={"low": len(options)} if is_choice else None,
        conditions=(),
        is_choice=is_choice,
        steers=False,
        integer=all(type(value) is int for value in values) and not is_choice,
        log=False,
        options=options,
        keys=tuple(OptionKey(digest(repr(option)), "", {}) for option in options),
        definition=FROM_TABLE,
        usage=FROM_TABLE,
    )
