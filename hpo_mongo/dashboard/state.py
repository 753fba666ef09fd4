"""What the live dashboard keeps between requests."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpo_mongo.analysis.sample import Sample
from hpo_mongo.analysis.source import Source, choose, open_file
from hpo_mongo.dashboard import panels
from hpo_mongo.storage.reader import Reader, Tally

_SHARE_OF_TIME = 0.1
_MAX_AGE_SECONDS = 60.0
_SAMPLES_KEPT = 3


def revision(tally: Tally) -> str:
    """What changes when the figures would."""
    return repr([sorted((+tally.states).items()), tally.record.get("space"), tally.record.get("epoch")])


class _Kept:
    def __init__(self, source: Source) -> None:
        self.sample, self.made = Sample(source), time.monotonic()
        self.size = len(self.sample.outcomes)
        self.seconds = time.monotonic() - self.made

    def serves(self, source: Source) -> bool:
        """While a long search runs, figures may lag so that reading it stays a small load on the server."""
        age, earlier = time.monotonic() - self.made, self.sample.source
        if earlier.reader is not source.reader or self.size > source.tally.total:
            return False
        unchanged = revision(earlier.tally) == revision(source.tally) and age < _MAX_AGE_SECONDS
        return unchanged or age < self.seconds / _SHARE_OF_TIME


class State:
    def __init__(self, origin: Reader | Path, only: str | None) -> None:
        """`origin` is a reader, or a saved file that is read again when it changes. `only` names one experiment."""
        self._origin, self._only = origin, only
        self._loaded: tuple[int, Reader] | None = None
        self._kept: dict[Any, _Kept] = {}
        self._loading, self._drawing = threading.Lock(), threading.Lock()

    def reader(self) -> Reader:
        if not isinstance(self._origin, Path):
            self._origin.check()  # a page should say that the database is down, and not wait for it
            return self._origin
        with self._loading:
            changed = self._origin.stat().st_mtime_ns
            if self._loaded is None or self._loaded[0] != changed:
                self._loaded = changed, open_file(self._origin)
            return self._loaded[1]

    def only(self, reader: Reader) -> Tally | None:
        return None if self._only is None else choose(reader, self._only)

    def source(self, name: str | None) -> Source:
        reader = self.reader()
        return Source(reader, self.only(reader) or choose(reader, name))

    def figures(self, source: Source, names: Sequence[str], pair: Sequence[str] | None) -> dict[str, Any]:
        with self._drawing:
            kept = self._kept.pop(source.exp_key, None)
            if kept is None or not kept.serves(source):
                kept = _Kept(source)
            self._kept = dict([*self._kept.items(), (source.exp_key, kept)][-_SAMPLES_KEPT:])
            drawn = {name: panels.drawn(kept.sample, name, pair) for name in names}
        return {"revision": revision(kept.sample.source.tally), "panels": drawn}
