"""`hpo export`."""

from __future__ import annotations

from pathlib import Path
from typing import IO

import click

from hpo_mongo.analysis import records, text
from hpo_mongo.analysis.exchange import exporting
from hpo_mongo.cli import options, output


class _Terminal:
    """A file holds text as it is, but on a screen it must not act."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(text.block(row))


@click.command()
@options.mongo
@options.exp_key
@options.file
@options.kinds
@options.table_format
@click.option("--output", "-o", "path", type=options.NEW_FILE, default="-", help="[default: standard output]")
def export(
    mongo: str | None, exp_key: str | None, file: Path | None, kinds: tuple[str, ...], form: str | None, path: Path
) -> None:
    """Write trials as CSV or JSON Lines."""
    source = options.open_source(mongo, exp_key, file)
    rows = exporting.exported(source, records.selection_of(kinds))
    with options.writing(path) as stream:
        sink: exporting.Sink = _Terminal(stream) if stream.isatty() else stream
        if (form or ("jsonl" if path.suffix.lower() in (".jsonl", ".ndjson") else "csv")) == "jsonl":
            count = exporting.write_jsonl(rows, sink)
        else:
            count = exporting.write_csv(rows, sink, records.labels_of(source))
    if str(path) != "-":
        output.say(f"Wrote {text.counted(count, 'trial')} to {path}.", err=True)
