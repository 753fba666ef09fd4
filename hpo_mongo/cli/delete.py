"""`hpo delete`."""

from __future__ import annotations

import click

from hpo_mongo.analysis.source import Source, choose
from hpo_mongo.analysis.text import counted, printable
from hpo_mongo.cli import options, output
from hpo_mongo.storage import presence
from hpo_mongo.storage.mongo_ledger import MongoLedger


@click.command()
@options.mongo
@options.exp_key
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.as_json
def delete(mongo: str | None, exp_key: str | None, yes: bool, as_json: bool) -> None:
    """Delete one experiment with its files. Asks first."""
    reader = options.open_database(mongo)
    source = Source(reader, choose(reader, exp_key))
    key, trials = source.exp_key, counted(source.tally.total, "trial")
    if not yes:
        if presence.live_drivers(reader.store, key):
            output.say("A driver is running this experiment, and will queue new trials unless it is stopped.", err=True)
        question = f"Delete the experiment {key!r} in {reader.name}, with its {trials} and its files?"
        click.confirm(printable(question), abort=True, err=True)
    MongoLedger(reader.store, key).delete()
    output.report(as_json, f"Deleted {key!r} and its {trials}.", exp_key=key, deleted=source.tally.total)
