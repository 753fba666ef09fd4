"""`hpo report`."""

from __future__ import annotations

from pathlib import Path

import click

from hpo_mongo.cli import options, output
from hpo_mongo.exceptions import needing_extra


@click.command()
@options.saved
@options.mongo
@options.exp_key
@options.file
@click.option("--output", "-o", "path", type=options.NEW_FILE, default="report.html", show_default=True)
def report(saved: Path | None, mongo: str | None, exp_key: str | None, file: Path | None, path: Path) -> None:
    """Write the dashboard's view as one HTML file. It shows an experiment, or a saved Trials FILE."""
    with needing_extra("dashboard"):
        from hpo_mongo.dashboard.report import render_report

    page = render_report(options.open_source(mongo, exp_key, saved or file))
    with options.writing(path) as stream:
        stream.write(page)
    if str(path) != "-":
        output.say(f"Wrote {path}.")
