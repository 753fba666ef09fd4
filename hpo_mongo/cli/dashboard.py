"""`hpo dashboard`."""

from __future__ import annotations

import contextlib
import secrets
from pathlib import Path

import click

from hpo_mongo.cli import options, output
from hpo_mongo.exceptions import needing_extra


@click.command()
@options.saved
@options.mongo
@click.option("--exp-key", metavar="KEY", help="Show only this experiment.  [default: all]")
@options.file
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 for any free port.")
@click.option(
    "--token",
    envvar="HPO_DASHBOARD_TOKEN",
    help="Asked of every visitor.  [default: $HPO_DASHBOARD_TOKEN; none on loopback, and a random one elsewhere]",
)
def dashboard(
    saved: Path | None,
    mongo: str | None,
    exp_key: str | None,
    file: Path | None,
    host: str,
    port: int,
    token: str | None,
) -> None:
    """Serve a live view in the browser. It only reads: a database, or a saved Trials FILE."""
    with needing_extra("dashboard"):
        from hpo_mongo.dashboard import access, app, serving

    path = saved or file
    reader = options.open_reader(mongo, path)
    generated = "" if token or access.is_loopback(host) else secrets.token_urlsafe(24)
    application = app.create_app(reader if path is None else path, exp_key=exp_key, host=host, token=token or generated)
    with contextlib.suppress(KeyboardInterrupt), serving.listening(application, host, port) as (url, serve):
        query = f"?token={generated or 'YOUR_TOKEN'}" if token or generated else ""
        output.say(f"Showing {reader.name} at {url}{query}\nCtrl-C stops it.")
        serve()
