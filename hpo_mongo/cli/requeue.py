"""`hpo requeue`."""

from __future__ import annotations

import click

from hpo_mongo.analysis.text import counted
from hpo_mongo.cli import options, output
from hpo_mongo.cli.picking import pick
from hpo_mongo.documents import JOB_STATE_CANCEL, JOB_STATE_DONE, JOB_STATE_ERROR, STATUS_FAIL
from hpo_mongo.storage import operations

_STATES = {"error": JOB_STATE_ERROR, "cancelled": JOB_STATE_CANCEL, STATUS_FAIL: JOB_STATE_DONE, "done": JOB_STATE_DONE}


@click.command()
@click.argument("tids", metavar="[TID]...", nargs=-1)
@options.mongo
@options.exp_key
@click.option(
    "--state",
    type=click.Choice(list(_STATES)),
    help="fail: finished with that status. done: only for named trials, whose results are lost.  "
    "[default: error, and for named trials also cancelled]",
)
@options.as_json
def requeue(tids: tuple[str, ...], mongo: str | None, exp_key: str | None, state: str | None, as_json: bool) -> None:
    """Run trials again: those named, or else all errors."""
    if state == "done" and not tids:
        raise click.UsageError("Finished trials lose their results when they run again, so name each of them.")
    source = options.open_source(mongo, exp_key)
    states = [_STATES[state]] if state else [JOB_STATE_ERROR, JOB_STATE_CANCEL] if tids else [JOB_STATE_ERROR]
    refusal = "Cancel a running trial first. To discard a finished trial's result and run it again, give --state=done."
    which = pick(source, tids, states, refusal)
    if state == STATUS_FAIL:
        which["result.status"] = STATUS_FAIL
    # Other trials have taken the place in the budget of errors that were written off.
    spared = (
        0 if tids or state not in (None, "error") else source.count({"state": JOB_STATE_ERROR, "written_off": True})
    )
    requeued = operations.requeue(source.reader.store, which if tids else {**which, "written_off": None}, states)
    message = f"Queued {counted(len(requeued), 'trial')} again."
    if spared:
        message += f" Left {counted(spared, 'error')} that a later fmin has written off; name a trial to run it anyway."
    output.report(as_json, message, exp_key=source.exp_key, requeued=len(requeued), tids=requeued)
