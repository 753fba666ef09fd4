"""Looking at experiments from outside: counts, pages and streams of trials. A reader never writes or unpickles."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from hpo_mongo.documents import JOB_STATE_CANCEL, JOB_STATE_DONE, OPEN_STATES, TrialDoc, counts_toward_budget
from hpo_mongo.storage.experiment import Experiment
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.memory import matches
from hpo_mongo.storage.store import Doc, Selection, Store

LOSS = ("result", "loss")


@dataclass
class Tally:
    """What is known of an experiment without reading its trials."""

    exp_key: Any
    record: Doc = field(default_factory=dict)
    states: Counter[int] = field(default_factory=Counter)
    unbudgeted: int = 0
    """Ended trials that do not count toward `max_evals`, cancelled ones aside."""
    replicated: bool = False

    @property
    def total(self) -> int:
        return self.states.total()


@dataclass(frozen=True)
class Page:
    """Which trials to list. Those that lack the field at `path` come last; with no path the order is the queue's."""

    where: Selection = field(default_factory=dict)
    path: tuple[str, ...] = ()
    descending: bool = False
    skip: int = 0
    limit: int | None = None
    options: Mapping[str | None, Sequence[Any]] = field(default_factory=dict)
    """If the field is a choice's index: what each index sorts as, by the fingerprint of the trial's space."""


class Reader(Protocol):
    """Selections may name inner fields, as `result.status`, or be an `$or` of plain ones.

    Documents may hold more fields than were asked for.
    """

    @property
    def store(self) -> Store: ...

    @property
    def name(self) -> str:
        """Where the trials are, without any password."""

    def check(self) -> None:
        """Raise soon if the trials cannot be reached. The other calls wait for an outage to end."""

    def exp_keys(self) -> list[Any]: ...

    def tallies(self, exp_keys: Sequence[Any]) -> list[Tally]: ...

    def spaces(self, exp_key: Any) -> set[str | None]:
        """The fingerprints that its trials may have."""

    def experiment(self, tally: Tally) -> Experiment: ...

    def count(self, exp_key: Any, where: Selection) -> int: ...

    def read(self, exp_key: Any, where: Selection, fields: Sequence[str] | None) -> list[TrialDoc]:
        """The matching trials, in the queue's order."""

    def stream(self, exp_key: Any, page: Page, fields: Sequence[str] | None) -> Iterator[TrialDoc]:
        """In the queue's order this takes flat memory."""

    def widen(self, docs: Sequence[TrialDoc], fields: Sequence[str] | None) -> list[TrialDoc]:
        """The same trials with other fields."""

    def leaders(self, exp_key: Any, n: int, replicated: bool) -> tuple[list[TrialDoc], bool]:
        """Successful trials that may be the best feasible one, and whether that is all of them.

        Any that is left out ranks behind every feasible one given. They are the first `n` single trials or, if
        `replicated`, all runs of the first `n` configurations.
        """


def _dig(doc: Any, path: Sequence[str]) -> Any:
    for name in path:
        doc = dict.get(doc, name) if isinstance(doc, dict) else None
    return doc


def _is_selected(doc: TrialDoc, where: Selection) -> bool:
    if "$or" in where:
        return any(_is_selected(doc, branch) for branch in where["$or"])
    return matches({name: _dig(doc, name.split(".")) for name in where}, where)


def _sort_value(doc: TrialDoc, page: Page) -> tuple[bool, Any] | None:
    value: Any = None if page.path == LOSS and doc["state"] != JOB_STATE_DONE else _dig(doc, page.path)
    if isinstance(value, list | tuple):
        value = value[0] if value else None
    if options := page.options.get(doc["misc"].get("space")):
        value = options[int(value)] if value in range(len(options)) else None
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None if value is None else (True, str(value))
    return (False, number) if number == number else None


class MemoryReader:
    """The one experiment of a `Trials`."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self.store, self.name = ledger, ledger.store, name

    def check(self) -> None:
        """They are always there."""

    def spaces(self, exp_key: Any) -> set[str | None]:
        return {doc["misc"].get("space") for doc in self._ledger.docs}

    def exp_keys(self) -> list[Any]:
        return [self._ledger.exp_key]

    def tallies(self, exp_keys: Sequence[Any]) -> list[Tally]:
        docs = self._ledger.docs
        ended = (doc for doc in docs if doc["state"] not in (*OPEN_STATES, JOB_STATE_CANCEL))
        unbudgeted = sum(not counts_toward_budget(doc) for doc in ended)
        states = Counter(doc["state"] for doc in docs)
        return [Tally(self._ledger.exp_key, self._ledger.experiment.record, states, unbudgeted)]

    def experiment(self, tally: Tally) -> Experiment:
        return self._ledger.experiment

    def count(self, exp_key: Any, where: Selection) -> int:
        return len(self.read(exp_key, where, ()))

    def read(self, exp_key: Any, where: Selection, fields: Sequence[str] | None) -> list[TrialDoc]:
        return [doc for doc in self._ledger.docs if not where or _is_selected(doc, where)]

    def stream(self, exp_key: Any, page: Page, fields: Sequence[str] | None) -> Iterator[TrialDoc]:
        docs = self.read(exp_key, page.where, fields)
        if page.path:
            keyed = [(_sort_value(doc, page), doc) for doc in docs]
            known = sorted(((key, doc) for key, doc in keyed if key), key=lambda p: p[0], reverse=page.descending)
            docs = [doc for _, doc in known] + [doc for key, doc in keyed if key is None]
        elif page.descending:
            docs.reverse()
        return itertools.islice(docs[page.skip :], page.limit)

    def widen(self, docs: Sequence[TrialDoc], fields: Sequence[str] | None) -> list[TrialDoc]:
        return list(docs)

    def leaders(self, exp_key: Any, n: int, replicated: bool) -> tuple[list[TrialDoc], bool]:
        return self._ledger.docs, True
