"""Where the trials are, and which experiment is meant."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from hpo_mongo.documents import TrialDoc
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_reader import MongoReader
from hpo_mongo.storage.reader import MemoryReader, Page, Reader, Tally
from hpo_mongo.storage.store import Selection

_KEYS_LISTED = 30


class Source:
    """One experiment, with its counts as they were when it was opened."""

    def __init__(self, reader: Reader, tally: Tally) -> None:
        self.reader, self.tally, self.exp_key = reader, tally, tally.exp_key
        self.experiment = reader.experiment(tally)

    def read(self, where: Selection, fields: Sequence[str] | None) -> list[TrialDoc]:
        return self.reader.read(self.exp_key, where, fields)

    def stream(self, page: Page, fields: Sequence[str] | None) -> Iterator[TrialDoc]:
        return self.reader.stream(self.exp_key, page, fields)

    def count(self, where: Selection) -> int:
        return self.reader.count(self.exp_key, where) if where else self.tally.total


def reader_of(trials: Any, name: str = "these trials") -> Reader:
    """A reader of a `Trials`, ours or hyperopt's, or of a `MongoTrials`."""
    if not hasattr(trials, "_ledger"):
        if not hasattr(trials, "_dynamic_trials"):
            raise InvalidArgument(f"Expected a Trials or a MongoTrials, but got a {type(trials).__name__}.")
        from hpo_mongo.base import trials_from_docs

        trials = trials_from_docs(trials._dynamic_trials, validate=False)
    if isinstance(trials._ledger.store, MongoStore):
        return MongoReader(trials._ledger.store)
    return MemoryReader(trials._ledger, name)


def source_of(trials: Any) -> Source:
    reader = reader_of(trials)
    return Source(reader, reader.tallies([getattr(trials, "exp_key", None)])[0])


def open_file(path: str | os.PathLike[str]) -> Reader:
    """A saved `Trials`. It is a pickle, so opening it trusts whoever wrote it."""
    from hpo_mongo.driver.saving import load_trials

    trials = load_trials(path)
    if trials is None:
        raise NotFound(f"{os.fspath(path)} is empty or does not exist.")
    return reader_of(trials, os.path.basename(path))


def keys_named(exp_keys: Sequence[Any], name: str) -> list[Any]:
    """The keys that a user's text may name, the likeliest first. No key at all is "None", or the empty text."""
    return [key for key in exp_keys if key == name] + [key for key in exp_keys if str(key) == (name or "None")]


def choose(reader: Reader, name: str | None) -> Tally:
    """The named experiment or, with no name, the only one."""
    exp_keys = reader.exp_keys()
    if not exp_keys:
        raise NotFound(f"There are no experiments in {reader.name}.")
    if name is None and len(exp_keys) == 1:
        return reader.tallies(exp_keys)[0]
    if name is not None and (found := keys_named(exp_keys, name)):
        return reader.tallies(found[:1])[0]
    listed = ", ".join(map(repr, exp_keys[:_KEYS_LISTED]))
    if len(exp_keys) > _KEYS_LISTED:
        listed += f" and {len(exp_keys) - _KEYS_LISTED} more, which `hpo status` lists"
    if name is None:
        raise InvalidArgument(f"There are {len(exp_keys)} experiments, so name one with --exp-key: {listed}.")
    raise NotFound(f"There is no experiment {name!r} in {reader.name}. It has {listed}.")
