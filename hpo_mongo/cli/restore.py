"""`hpo restore`."""

from __future__ import annotations

import shutil
import tempfile
from typing import IO

import click

from hpo_mongo.analysis.text import counted
from hpo_mongo.cli import options, output
from hpo_mongo.storage import archive


@click.command()
@click.argument("file", type=click.File("rb"))
@options.mongo
@click.option("--exp-key", metavar="KEY", help="A key that is not in use.  [default: the dump's own]")
@options.as_json
def restore(file: IO[bytes], mongo: str | None, exp_key: str | None, as_json: bool) -> None:
    """Put a dumped experiment into a database.

    A dump holds the objective, which workers will run: restore only files that you trust.
    """
    reader = options.open_database(mongo)
    name = getattr(file, "name", "The input")
    if not file.seekable():
        spool = click.get_current_context().with_resource(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, spool)
        file = spool
    source = archive.Dump(file, name)
    copied = archive.restore(reader.store, source, source.exp_key if exp_key is None else exp_key or None)
    message = (
        f"Restored {copied.exp_key!r}, with {counted(copied.trials, 'trial')} and {counted(copied.files, 'file')}."
    )
    output.report(as_json, message, **vars(copied))
