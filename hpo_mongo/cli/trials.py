"""`hpo trials`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import click

from hpo_mongo.analysis import records, text
from hpo_mongo.analysis.records import Record
from hpo_mongo.cli import options, output
from hpo_mongo.storage.reader import Page

_TABLE_ROWS = 50
_MAX_LABELS = 30


@click.command()
@options.mongo
@options.exp_key
@options.file
@options.kinds
@click.option("--where", metavar="TEST", multiple=True, help="Such as 'loss<0.1' or model=svm. May be repeated.")
@click.option("--sort", metavar="COLUMN", help="loss, duration, a parameter or a result's field; -COLUMN to descend.")
@click.option("--reverse", "--desc", is_flag=True, help="Descend.")
@click.option("--limit", "-n", type=click.IntRange(0), help=f"0 for all.  [default: {_TABLE_ROWS}; all with --json]")
@options.as_json
def trials(
    mongo: str | None,
    exp_key: str | None,
    file: Path | None,
    kinds: tuple[str, ...],
    where: tuple[str, ...],
    sort: str | None,
    reverse: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """List trials, filtered and sorted."""
    source = options.open_source(mongo, exp_key, file)
    path = () if sort is None else records.path_of(source, sort.removeprefix("-"))
    descending = reverse != (sort or "").startswith("-")
    is_cut = limit is None and not as_json
    page = Page(records.selection_of(kinds), path, descending, limit=_TABLE_ROWS + 1 if is_cut else limit or None)
    found = records.list_trials(source, page, where)
    if as_json:
        _print_json(found)
        return
    rows = list(found)
    output.say(
        _table(rows[:_TABLE_ROWS] if is_cut else rows, records.labels_of(source, rows), path) or "No trial matches."
    )
    if is_cut and len(rows) > _TABLE_ROWS:
        output.say(f"These are the first {_TABLE_ROWS}. --limit=0 lists all, and --reverse the last.", err=True)


def _print_json(found: Iterable[Record]) -> None:
    opening = "[\n"
    for record in found:
        click.echo(opening + text.as_json(record), nl=False)
        opening = ",\n"
    click.echo("\n]" if opening == ",\n" else "[]")


def _table(rows: list[Record], labels: list[str], sorted_by: tuple[str, ...]) -> str:
    labels = labels[:_MAX_LABELS]
    if sorted_by[:1] == ("misc",) and sorted_by[-1] not in labels:
        labels.append(sorted_by[-1])
    by_field = sorted_by[1:] if sorted_by[:1] == ("result",) else ()
    fields = list(dict.fromkeys(["losses", "constraints", *by_field]))
    cells = (
        [
            *(row["tid"], records.kind_of(row), row["loss"], text.span(row["duration"])),
            *(row["result"].get(field) for field in fields),
            *(text.cell(row["params"], label) for label in labels),
            *(row["owner"], row["error"]),
        ]
        for row in rows
    )
    return output.table(["TID", "STATE", "LOSS", "TIME", *fields, *labels, "WORKER", "ERROR"], cells)
