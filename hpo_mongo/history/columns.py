"""Outcomes together with the point of each trial, in the coordinates of one space."""

from __future__ import annotations

import pickle
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from hpo_mongo.documents import TrialDoc, Vals, vals_of
from hpo_mongo.history.outcomes import IGNORED, Floats, Mask, Outcome, Outcomes, grown

if TYPE_CHECKING:
    from hpo_mongo.space import Description, Space


def point_keys(x: Floats) -> Iterator[int]:
    """A hash per row. It ignores the last bits, which a trip through a document can change."""
    cells = np.rint(np.fmax(x, -1.0) * 2.0**32).astype(np.int64)
    return (hash(row.tobytes()) for row in cells)


def _signature(doc: TrialDoc) -> int:
    """Changes when the point is edited. The values are hashed as bytes, because -1 and -2 have the same hash."""
    return hash((doc["misc"].get("space"), pickle.dumps([*vals_of(doc).values()])))


class History(Outcomes):
    """Points are encoded and hashed on first use, so an optimizer pays only for what it reads.

    `describe` looks up the space that a trial names in `misc["space"]`. A trial of another space is carried over by
    value, and may be a partial row, with NaN in active columns.
    """

    def __init__(self, space: Space, describe: Callable[[str], Description | None] = lambda _: None) -> None:
        self.space = space
        self._describe = describe
        super().__init__()

    def _clear(self) -> None:
        super()._clear()
        self._x = np.empty((0, self.space.dim))
        self._signatures = array("q")  # one for each encoded row
        self._misfits: set[int] = set()
        self._seen: dict[int, int] = {}  # key -> number of rows
        self._hashed = 0

    @property
    def x(self) -> Floats:
        """[n, d], NaN where inactive or unknown."""
        start, end = len(self._signatures), len(self.docs)
        if start < end:
            if end > len(self._x):
                self._x = grown(self._x, end, np.nan)
            self._x[start:end] = self.space.encode([self._vals(row) for row in range(start, end)])
            self._signatures.extend(map(_signature, self.docs[start:]))
        return self._x[:end]

    def is_seen(self, x: Floats) -> Mask:
        """Which of these valid points have been tried or are pending."""
        seen = self.seen_keys()
        return np.array([key in seen for key in point_keys(x)], dtype=bool)

    def is_point(self, row: int) -> bool:
        """Whether a row of `x` is a whole point of this space, and not what is left of an earlier space's."""
        return row < len(self.x) and row not in self._misfits

    @property
    def n_seen(self) -> int:
        """The number of distinct points that `is_seen` knows."""
        return len(self.seen_keys())

    def with_losses(self, losses: Floats) -> Self:
        self.seen_keys()  # so that the view has nothing left to add to the lists that it shares
        return super().with_losses(losses)

    def _vals(self, row: int) -> Vals:
        doc = self.docs[row]
        origin = doc["misc"].get("space")
        if origin == self.space.fingerprint:
            return vals_of(doc)
        vals, fits = self.space.description.translate(vals_of(doc), origin and self._describe(origin))
        if not fits:
            self._misfits.add(row)
        return vals

    def seen_keys(self) -> Collection[int]:
        """The `point_keys` of the points that have been tried or are pending."""
        if self._hashed < len(self.docs):
            for row, key in enumerate(point_keys(self.x[self._hashed :]), self._hashed):
                if self.records[row].kind != IGNORED and row not in self._misfits:
                    self._seen[key] = self._seen.get(key, 0) + 1
            self._hashed = len(self.docs)
        return self._seen

    def _settle(self, row: int, outcome: Outcome) -> None:
        super()._settle(row, outcome)
        if outcome.kind == IGNORED and row < self._hashed and row not in self._misfits:
            (key,) = point_keys(self._x[row : row + 1])
            self._seen[key] -= 1
            if not self._seen[key]:
                del self._seen[key]

    def _edited(self, docs: Sequence[TrialDoc]) -> bool:
        encoded = self.docs[: len(self._signatures)]
        return super()._edited(docs) or self._signatures != array("q", map(_signature, encoded))
