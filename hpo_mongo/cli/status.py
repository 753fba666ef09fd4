"""`hpo status`."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any

import click

from hpo_mongo.analysis import text
from hpo_mongo.analysis.source import choose
from hpo_mongo.analysis.status import status_of
from hpo_mongo.cli import options, output
from hpo_mongo.exceptions import DatabaseError, NotFound
from hpo_mongo.storage.reader import Reader

_EXPERIMENTS = ("EXPERIMENT", "STATE", "PROGRESS", "RUNNING", "QUEUED", "ERRORS", "BEST LOSS", "RATE", "TIME LEFT")
_WORKERS = ("WORKER", "STATE", "SLOTS", "SERVES", "TRIALS", "HEARTBEAT", "DECLINED")


@click.command()
@options.mongo
@click.option("--exp-key", metavar="KEY", help="Only this experiment.  [default: all]")
@options.file
@options.as_json
@click.option("--watch", is_flag=True, help="Show it again and again, until Ctrl-C. With --json, one line each time.")
@click.option("--interval", metavar="SECONDS", type=click.FloatRange(0.05, 86400), default=2.0, show_default=True)
def status(
    mongo: str | None, exp_key: str | None, file: Path | None, as_json: bool, watch: bool, interval: float
) -> None:
    """Progress, workers, and why nothing is moving."""
    reader = options.open_reader(mongo, file)
    if not watch:
        found = _look(reader, exp_key)
        output.report(as_json, _render(found), **found)
        return
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            _show_frame(reader, exp_key, as_json)
            time.sleep(interval)
            reader = reader if file is None else options.open_reader(None, file)


def _look(reader: Reader, exp_key: str | None) -> dict[str, Any]:
    return status_of(reader, None if exp_key is None else choose(reader, exp_key))


def _show_frame(reader: Reader, exp_key: str | None, as_json: bool) -> None:
    """A watch outlasts an outage, and may start before its experiment does."""
    try:
        reader.check()
        found = _look(reader, exp_key)
    except (DatabaseError, NotFound) as error:
        found = {"error": str(error)}
    if as_json:
        click.echo(text.as_json(found))
        return
    frame = found.get("error") or f"{found['source']} at {text.brief(found['time'])} UTC\n\n{_render(found)}\n"
    click.clear()
    output.say(frame)


def _render(found: dict[str, Any]) -> str:
    experiments, workers = found["experiments"], found["workers"]
    parts = [output.table(_EXPERIMENTS, map(_experiment_row, experiments), 100)]
    parts[0] = parts[0] or f"There are no experiments in {found['source']}."
    problems = [
        f"{'!' if problem['blocking'] else '-'} {row['exp_key']}: {problem['message']}"
        for row in experiments
        for problem in row["problems"]
    ]
    parts.append("\n".join(map(text.printable, problems)))
    parts.append(output.table(_WORKERS, map(_worker_row, workers), 100))
    return "\n\n".join(filter(None, parts))


def _experiment_row(row: dict[str, Any]) -> list[Any]:
    counts = [row["counts"][name] for name in ("running", "queued", "error")]
    progress = f"{row['finished']}/{row['max_evals']}" if row["max_evals"] else row["finished"]
    timing = text.pace(row["trials_per_second"]), text.span(row["seconds_left"])
    return [str(row["exp_key"]), row["state"], progress, *counts, row["best_loss"], *timing]


def _worker_row(worker: dict[str, Any]) -> list[Any]:
    trials = ", ".join(f"{it['tid']} of {it['exp_key']} ({text.span(it['seconds'])})" for it in worker["trials"])
    declined = "; ".join(f"{no['exp_key']}: {no['reason']}" for no in worker["declined"])
    heartbeat = f"{text.span(worker['heartbeat_age'])} ago"
    return [worker["owner"], worker["state"], worker["slots"], worker["serves"] or "all", trials, heartbeat, declined]
