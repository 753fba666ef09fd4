"""The options that the commands share, and what they open."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import click

from hpo_mongo.analysis.records import KINDS
from hpo_mongo.analysis.source import Source, choose, keys_named, open_file
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_reader import MongoReader
from hpo_mongo.storage.reader import Reader

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)

mongo = click.option(
    "--mongo", metavar="URL", help="HOST[:PORT]/DB[/COLLECTION], or a MongoDB URI.  [default: $HPO_MONGO_URL]"
)
exp_key = click.option("--exp-key", metavar="KEY", help="The experiment.  [default: the only one]")
file = click.option(
    "--file", type=EXISTING_FILE, help="Read a saved Trials instead. It is a pickle: open only files that you trust."
)
saved = click.argument("saved", metavar="[FILE]", type=EXISTING_FILE, required=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
table_format = click.option(
    "--format", "form", type=click.Choice(["csv", "jsonl"], case_sensitive=False), help="[default: by the file, or csv]"
)
kinds = click.option(
    "--state",
    "--status",
    "kinds",
    type=click.Choice(KINDS, case_sensitive=False),
    multiple=True,
    help="Only trials in this state, or finished with this status. May be repeated.",
)


def open_database(url: str | None) -> MongoReader:
    store = MongoStore(url)
    click.get_current_context().call_on_close(store.connection.close)
    return MongoReader(store)


def open_reader(url: str | None, path: Path | None) -> Reader:
    if url is not None and path is not None:
        raise click.UsageError("Give either --mongo or a saved file.")
    return open_database(url) if path is None else open_file(path)


def open_source(url: str | None, key: str | None, path: Path | None = None) -> Source:
    reader = open_reader(url, path)
    return Source(reader, choose(reader, key))


def key_to_write(reader: Reader, name: str | None) -> Any:
    """The key of an experiment that need not exist yet."""
    exp_keys = reader.exp_keys()
    if name is None:
        return choose(reader, None).exp_key if exp_keys else None
    return next(iter(keys_named(exp_keys, name)), name or None)


@contextlib.contextmanager
def writing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """A file that replaces `path` only once it is whole, or standard output for "-"."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if str(path) == "-":
        with click.open_file("-", mode, text.get("encoding")) as stream:
            yield stream
        return
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open(mode, **text) as stream:
            yield stream
        return
    path = path.resolve()
    if not os.access(path.parent, os.W_OK):
        raise click.ClickException(f"{path} cannot be written: {path.parent} is no writable folder.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open(mode, **text) as stream:
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
