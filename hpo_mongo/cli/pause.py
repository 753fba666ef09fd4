"""`hpo pause` and `hpo resume`."""

from __future__ import annotations

import click

from hpo_mongo.cli import options, output


@click.command()
@options.mongo
@options.exp_key
@options.as_json
def pause(mongo: str | None, exp_key: str | None, as_json: bool) -> None:
    """Let running trials finish, and start no more."""
    _set_paused(mongo, exp_key, as_json, True, "is paused. Running trials finish, and `hpo resume` lets it go on.")


@click.command()
@options.mongo
@options.exp_key
@options.as_json
def resume(mongo: str | None, exp_key: str | None, as_json: bool) -> None:
    """Let a paused experiment go on."""
    _set_paused(mongo, exp_key, as_json, False, "goes on.")


def _set_paused(mongo: str | None, exp_key: str | None, as_json: bool, paused: bool, message: str) -> None:
    source = options.open_source(mongo, exp_key)
    source.experiment.update(paused=paused)
    output.report(as_json, f"The experiment {source.exp_key!r} {message}", exp_key=source.exp_key, paused=paused)
