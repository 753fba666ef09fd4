"""`hpo show`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from hpo_mongo.analysis import records, text
from hpo_mongo.analysis.records import Record
from hpo_mongo.cli import options, output

_WIDTH = 500


@click.command()
@click.argument("tid")
@options.mongo
@options.exp_key
@options.file
@options.as_json
def show(tid: str, mongo: str | None, exp_key: str | None, file: Path | None, as_json: bool) -> None:
    """One trial: parameters, result, attempts, traceback and output."""
    first, *others = records.find_trial(options.open_source(mongo, exp_key, file), tid)
    if others:
        output.say(f"{len(others) + 1} trials have this tid. This is the first.", err=True)
    if as_json:
        output.say_json(first)
        return
    output.say(output.table(None, records.facts_of(first), _WIDTH))
    for title, body in _sections(first):
        if body:
            output.say(f"\n{title}\n{textwrap.indent(text.block(body).rstrip(), '  ')}")


def _sections(trial: Record) -> Iterator[tuple[str, str | None]]:
    for title, values in (("Parameters", trial["params"]), ("Result", trial["result"])):
        yield title, output.table(None, ((name, text.exact(value)) for name, value in values.items()), _WIDTH)
    columns = ("owner", "started", "ended", "cause", "detail")
    attempts = ([attempt.get(name) for name in columns] for attempt in trial["attempts"])
    yield "Earlier attempts", output.table(["WORKER", "STARTED", "ENDED", "CAUSE", "DETAIL"], attempts, _WIDTH)
    yield "Traceback", trial["traceback"]
    yield "Output", trial["output"]
