"""Printing. Whatever comes from a database goes through here, so that it stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import click

from hpo_mongo.analysis import text


def say(message: str = "", *, err: bool = False) -> None:
    click.echo(text.block(message), err=err)


def say_json(value: Any) -> None:
    click.echo(text.as_json(value, indent=2))


def report(as_json: bool, message: str, **data: Any) -> None:
    """What a command did."""
    if as_json:
        say_json(data)
    else:
        say(message)


def table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]], limit: int = 60) -> str:
    """Aligned columns. With a header, a column in which no row has a value is left out."""
    lines = [[text.brief(value, limit) for value in row] for row in rows]
    columns = list(zip(*lines, strict=True))
    if header is not None:
        named = zip(header, columns, strict=False)
        columns = [(text.brief(name, limit), *column) for name, column in named if any(column)]
    widths = [max(map(len, column)) for column in columns]
    padded = (
        [cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in zip(*columns, strict=True)
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)
