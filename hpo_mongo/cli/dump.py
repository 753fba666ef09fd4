"""`hpo dump`."""

from __future__ import annotations

from pathlib import Path

import click

from hpo_mongo.analysis.source import Source, choose
from hpo_mongo.analysis.text import counted
from hpo_mongo.cli import options, output
from hpo_mongo.storage import archive


@click.command()
@click.argument("file", type=options.NEW_FILE, required=False)
@options.mongo
@options.exp_key
@click.option("--output", "-o", "path", type=options.NEW_FILE, help="The same as FILE.  [default: standard output]")
@options.as_json
def dump(file: Path | None, mongo: str | None, exp_key: str | None, path: Path | None, as_json: bool) -> None:
    """Write a whole experiment to a file. Its code and attachments go with it."""
    path = file or path or Path("-")
    reader = options.open_database(mongo)
    source = Source(reader, choose(reader, exp_key))
    with options.writing(path, "wb") as stream:
        if stream.isatty():
            raise click.UsageError("A dump is a zip file, so name a file to write it to.")
        copied = archive.dump(reader, source.tally, stream)
    if str(path) != "-":
        message = f"Wrote {counted(copied.trials, 'trial')} and {counted(copied.files, 'file')} to {path}."
        output.report(as_json, message, **vars(copied))
