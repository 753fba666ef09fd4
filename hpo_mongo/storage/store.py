"""What a store offers. It knows no rules: those are the transitions that `lifecycle` builds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from hpo_mongo.documents import Result, TrialDoc
from hpo_mongo.exceptions import UnsupportedFormat
from hpo_mongo.storage.results import Packed

FORMAT_VERSION = 1

Doc = dict[str, Any]
Selection = Mapping[str, Any]
"""Field names with the value that each must have, or one of the tests below. None matches a missing field."""


@dataclass(frozen=True, slots=True)
class OneOf:
    values: Collection[Any]


@dataclass(frozen=True, slots=True)
class NoneOf:
    values: Collection[Any]


@dataclass(frozen=True, slots=True)
class Before:
    time: datetime


@dataclass(slots=True)
class Transition:
    """One guarded, atomic change to the first document that matches `expect`."""

    expect: Selection
    set: Mapping[str, Any] | None = None
    unset: Sequence[str] = ()
    inc: Mapping[str, int] | None = None
    push: Mapping[str, Any] | None = None
    stamp: Sequence[str] = ()
    """Fields that get the store's own time."""
    proof: Selection | None = None
    """What matches once this has been applied, so that a retry after a lost reply can tell."""
    durable: bool = False
    upsert: bool = False


class Table(Protocol):
    def insert(self, docs: Sequence[Doc]) -> int:
        """Insert in order until a slot is already taken, and return how many went in."""

    def apply(self, transition: Transition, fields: Sequence[str] | None = None) -> Doc | None:
        """The changed document, with at least `fields` (all if None), or None if none matched."""

    def apply_all(self, transition: Transition) -> int: ...

    def read(self, selection: Selection, fields: Sequence[str] | None = None) -> list[Doc]: ...

    def latest(self, selection: Selection, n: int, fields: Sequence[str]) -> list[Doc]:
        """The last `n` trials of an experiment, with at least these fields."""

    def count(self, selection: Selection) -> int: ...

    def size(self) -> int:
        """Roughly how many documents there are, at no cost."""

    def distinct(self, field: str, selection: Selection) -> list[Any]: ...

    def delete(self, selection: Selection) -> int: ...

    def identify(self, doc: Doc) -> Selection:
        """A selection of this one document. Tids will not do: merged histories repeat them."""


class Blobs(Protocol):
    """What does not belong in a document: code, descriptions, odd or large results, attachments."""

    def save(self, exp_key: str | None, name: str, data: bytes) -> None:
        """Keep `data` under a name that is derived from its content."""

    def load(self, exp_key: str | None, name: str, *, runnable: bool = False) -> bytes | None:
        """`runnable` data is about to be unpickled or run, so its signature is checked."""

    def result_fields(self, doc: TrialDoc, result: Result | Packed) -> Doc:
        """The fields that give a trial this result."""

    def packed_result(self, doc: TrialDoc) -> Packed: ...

    def attachment_fields(self, doc: TrialDoc, name: str, value: Any) -> Doc:
        """The fields that give a trial this attachment."""

    def attachments(self, exp_key: str | None, doc: TrialDoc | None, *, raw: bool = False) -> MutableMapping[str, Any]:
        """A trial's attachments or, with no trial, the experiment's. `raw` may leave values `Pickled`."""

    def discard(self, dropped: Doc, kept: Doc) -> None:
        """Free what the fields in `dropped` refer to and those in `kept` do not."""

    def delete(self, exp_key: str | None) -> None: ...


class Store(Protocol):
    give_up_at: float | None
    """The `time.monotonic()` after which an outage is an error. None waits half a minute for each call."""

    @property
    def shared(self) -> bool:
        """Whether trials outlive this process, and so carry their own objective."""

    @property
    def trials(self) -> Table: ...

    @property
    def experiments(self) -> Table: ...

    @property
    def presence(self) -> Table: ...

    @property
    def clock(self) -> Table: ...

    @property
    def blobs(self) -> Blobs: ...

    def allocate_ids(self, n: int) -> list[int]: ...

    def now(self) -> datetime: ...

    def prepare(self) -> None:
        """Get ready for writing. Reading alone never calls this."""


def utc_now() -> datetime:
    """Naive UTC in milliseconds, as MongoDB keeps time."""
    now = datetime.now(UTC)
    return now.replace(tzinfo=None, microsecond=now.microsecond // 1000 * 1000)


def experiment_selection(exp_key: str | None) -> Selection:
    return {"_id": repr(exp_key)}


def check_format(record: Mapping[str, Any], what: str) -> None:
    version = record.get("format", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise UnsupportedFormat(
            f"{what} is stored in format {version}, and this hpo_mongo reads up to format {FORMAT_VERSION}. "
            "Upgrade hpo-mongo."
        )
