"""`hpo best`."""

from __future__ import annotations

import pprint
from pathlib import Path

import click

from hpo_mongo.analysis.best import describe_best
from hpo_mongo.cli import options, output


@click.command()
@options.mongo
@options.exp_key
@options.file
@options.as_json
def best(mongo: str | None, exp_key: str | None, file: Path | None, as_json: bool) -> None:
    """The best trial's loss and decoded parameters."""
    found = describe_best(options.open_source(mongo, exp_key, file))
    lines = [f"tid: {found['tid']}", f"loss: {found['loss']!r}"]
    if found["runs"] > 1:
        lines[-1] += f" (the mean of {found['runs']} runs)"
    lines += [f"{key}: {found[key]!r}" for key in ("losses", "constraints") if key in found]
    lines.append("params: " + pprint.pformat(found["params"], width=100, sort_dicts=False).replace("\n", "\n        "))
    if not found["feasible"]:
        lines.append("No trial is feasible. This one violates its constraints least.")
    output.report(as_json, "\n".join(lines), **found)
