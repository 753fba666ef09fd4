"""`hpo mongod`."""

from __future__ import annotations

import contextlib
import shlex
import signal
from pathlib import Path

import click

from hpo_mongo.analysis.text import as_json as json_line
from hpo_mongo.cli import options, output
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.storage.server import LocalMongod, find_mongod
from hpo_mongo.storage.url import URL_VARIABLE, Address

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", type=_FOLDER, required=False)
@click.option(
    "--dir", "--dbpath", "named", type=_FOLDER, default="hpo-db", show_default=True, help="The same as FOLDER."
)
@click.option("--port", type=click.IntRange(1, 65535), help="[default: the folder's last one, or any free one]")
@click.option("--cache-gb", type=click.FloatRange(0.25), default=1.0, show_default=True, help="The server's cache.")
@options.as_json
def mongod(folder: Path | None, named: Path, port: int | None, cache_gb: float, as_json: bool) -> None:
    """Run an installed mongod on loopback, until Ctrl-C.

    Its data stays in FOLDER. It has a generated password, and the URL is in FOLDER/url, which only you can read.
    """
    find_mongod()
    server = LocalMongod(folder or named, port, auth=True, cache_gb=cache_gb)
    # The server has a session of its own, so it would outlive a plain kill of this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), server:
        _announce(server, as_json)
        if code := server.wait():
            raise DatabaseError(f"mongod ended with the code {code}. Its log is {server.log_file}.")


def _announce(server: LocalMongod, as_json: bool) -> None:
    """Others can read a command line or a shared screen, so the password stays in its file."""
    url, setting = Address.parse(server.url()).public, f'{URL_VARIABLE}="$(cat {shlex.quote(str(server.url_file))})"'
    if as_json:
        facts = {"url": url, "url_file": str(server.url_file), "port": server.port, "pid": server.pid}
        click.echo(json_line({**facts, "worker_command": f"{setting} hpo-worker"}))
        return
    output.say(
        f"MongoDB runs at {url}\nIts data is in {server.folder}, and Ctrl-C stops it. In another terminal:\n\n"
        f"    export {setting}\n    hpo-worker\n\n"
        "With that variable set, MongoTrials(exp_key=...) and the hpo commands use this server too."
    )
