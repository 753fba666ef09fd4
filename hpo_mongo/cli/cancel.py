"""`hpo cancel`."""

from __future__ import annotations

import click

from hpo_mongo.analysis.text import counted
from hpo_mongo.cli import options, output
from hpo_mongo.cli.picking import pick
from hpo_mongo.documents import OPEN_STATES
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.tables import STATE_NAMES


@click.command()
@click.argument("tids", metavar="[TID]...", nargs=-1)
@options.mongo
@options.exp_key
@click.option("--state", type=click.Choice(["queued", "running"]), help="All trials in this state.")
@click.option("--all", "everything", is_flag=True, help="All queued and running trials.")
@options.as_json
def cancel(
    tids: tuple[str, ...], mongo: str | None, exp_key: str | None, state: str | None, everything: bool, as_json: bool
) -> None:
    """Cancel trials. A running one is stopped within 5 seconds."""
    if not (tids or state or everything) or (tids and everything):
        raise click.UsageError("Name the trials, or give --state or --all.")
    source = options.open_source(mongo, exp_key)
    states = OPEN_STATES if state is None else [STATE_NAMES.index(state)]
    which = pick(source, tids, states, f"Only a {state or 'queued or running'} trial can be cancelled.")
    store = source.reader.store
    count = store.trials.apply_all(lifecycle.cancel(which, states))
    message = f"Cancelled {counted(count, 'trial')}."
    if count and presence.live_drivers(store, source.exp_key):
        message += " The driver will queue others instead; `hpo pause` holds the search."
    output.report(as_json, message, exp_key=source.exp_key, cancelled=count)
