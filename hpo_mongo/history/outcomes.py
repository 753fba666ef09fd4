"""How each trial ended, as columns that follow a list of documents at a cost proportional to what changed."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hpo_mongo.documents import (
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    OPEN_STATES,
    STATUS_FAIL,
    STATUS_OK,
    STATUS_PRUNED,
    TrialDoc,
)

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

PENDING, OK, PRUNED, FAILED, IGNORED = range(5)
MOST_OBJECTIVES = 8


class Outcome(NamedTuple):
    """One row. It holds no NaN, so that an audit can compare it with `==`."""

    kind: int
    loss: float | None = None
    losses: tuple[float, ...] = ()
    """Empty unless the result has a list of them."""
    violation: float = 0.0
    step: float | None = None
    duration: float | None = None


_WAITING = Outcome(PENDING)
_IGNORED = Outcome(IGNORED)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return None if math.isnan(number) else number


def read_outcome(doc: TrialDoc) -> Outcome:
    state = doc["state"]
    if state in OPEN_STATES:
        return _WAITING
    if state == JOB_STATE_ERROR and not doc.get("written_off"):
        return Outcome(FAILED, duration=doc.get("duration"))
    if state != JOB_STATE_DONE:
        return _IGNORED
    result, duration = doc["result"], doc.get("duration")
    status = result.get("status")
    if status != STATUS_OK and status != STATUS_PRUNED:
        return Outcome(FAILED, duration=duration) if status == STATUS_FAIL else _IGNORED
    loss, several = result.get("loss"), result.get("losses")
    losses: tuple[Any, ...] = () if several is None else _objectives(several)
    loss = losses[0] if loss is None and losses else _number(loss)
    if loss is None or (None in losses and len(losses) <= MOST_OBJECTIVES):
        return Outcome(FAILED, duration=duration)
    constraints = result.get("constraints")
    violation = 0.0 if constraints is None else _violation(constraints)
    if status == STATUS_PRUNED:
        return Outcome(PRUNED, loss, (), violation, _number(result.get("step")) or 0.0, duration)
    return Outcome(OK, loss, losses, violation, None, duration)


def _objectives(values: Any) -> tuple[float | None, ...]:
    """Scripts written for hyperopt may keep anything under these keys; what is not a list of numbers is ignored."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        return ()
    return tuple(map(_number, numbers))


def _is_a_log(loss: float, losses: tuple[float, ...]) -> bool:
    """Whether `losses` evidently lists folds or epochs, as scripts written for hyperopt often do, and not objectives.

    That is so if it is long, or if `loss` is not its first entry but its mean, its last entry or its smallest.
    """
    if len(losses) > MOST_OBJECTIVES:
        return True
    if len(losses) < 3 or loss == losses[0]:
        return False
    is_mean = math.isclose(loss, sum(losses) / len(losses), rel_tol=1e-6)
    return is_mean or (len(losses) > 3 and loss in (losses[-1], min(losses)))


def _violation(constraints: Any) -> float:
    return sum((math.inf if value is None else max(value, 0.0) for value in _objectives(constraints)), 0.0)


def _config_of(doc: TrialDoc) -> int:
    run = doc["misc"].get("run")
    return int(run.get("config", -1)) if isinstance(run, dict) else -1


def grown(array: NDArray[Any], rows: int, fill: float) -> NDArray[Any]:
    """A copy with room for at least `rows`. Growth is geometric, so that appending costs a constant on average."""
    larger = np.full((max(rows, 2 * len(array), 64), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


class Outcomes:
    """Columns over trial documents. Rows are keyed by document identity, because tids can repeat.

    The arrays are views that the next `sync` may outdate, and the masks cost O(n) each. Code that must stay flat in
    the size of the history follows `settled` and `open_rows` instead.
    """

    def __init__(self) -> None:
        self.cache: dict[Any, Any] = {}
        """State that others derive from the rows. It is emptied whenever the rows are reread."""
        self._clear()

    def _clear(self) -> None:
        self.cache.clear()
        self.docs: list[TrialDoc] = []
        self.records: list[Outcome] = []
        self.settled: list[int] = []
        """The rows that have ended, in the order in which that was noticed. It only grows while `cache` lives."""
        self.open_rows: list[int] = []
        self.has_replicates = False
        self._kind = np.empty(0, np.int8)
        self._config_id = np.empty(0, np.int64)
        self._numbers = np.empty((0, 4))  # loss, violation, step, duration
        self._losses: Floats | None = None  # only with several objectives
        self._keeps_logs = False

    def __len__(self) -> int:
        return len(self.docs)

    def sync(self, docs: Sequence[TrialDoc], audit: bool = False) -> None:
        """Read appended and unfinished documents. With `audit`, also notice any edit, removal or reordering."""
        known = len(self.docs)
        if known and (len(docs) < known or docs[known - 1] is not self.docs[-1] or (audit and self._edited(docs))):
            self._clear()
            known = 0
        if len(docs) > known:
            self._append(docs[known:])
        still_open = []
        for row in self.open_rows:
            doc = self.docs[row]
            if doc["state"] in OPEN_STATES:
                still_open.append(row)
            else:
                self._settle(row, read_outcome(doc))
        self.open_rows = still_open

    def _edited(self, docs: Sequence[TrialDoc]) -> bool:
        if not all(map(operator.is_, docs, self.docs)):
            return True
        if self.config_id.tolist() != list(map(_config_of, self.docs)):
            return True
        pairs = zip(self.records, self.docs, strict=True)
        return any(record is not _WAITING and record != read_outcome(doc) for record, doc in pairs)

    def _append(self, docs: Sequence[TrialDoc]) -> None:
        start = len(self.docs)
        end = start + len(docs)
        if end > len(self._kind):
            self._kind = grown(self._kind, end, PENDING)
            self._config_id = grown(self._config_id, end, -1)
            self._numbers = grown(self._numbers, end, np.nan)
            self._numbers[start:, 1] = 0.0
            if self._losses is not None:
                self._losses = grown(self._losses, end, np.nan)
        for row, doc in enumerate(docs, start):
            config = _config_of(doc)
            if config >= 0:
                self._config_id[row] = config
                self.has_replicates = True
            self.docs.append(doc)
            self.records.append(_WAITING)
            self.open_rows.append(row)

    def _settle(self, row: int, outcome: Outcome) -> None:
        kind, loss, losses, violation, step, duration = self.records[row] = outcome
        self.settled.append(row)
        self._kind[row] = kind
        if duration is not None:
            self._numbers[row, 3] = duration
        if loss is None:
            return
        self._numbers[row, 0] = loss
        if violation or step is not None:
            self._numbers[row, 1:3] = violation, np.nan if step is None else step
        if (len(losses) > 1 or self._losses is not None) and not self._keeps_logs:
            self._store_losses(row, loss, losses or (loss,))

    def _store_losses(self, row: int, loss: float, losses: tuple[float, ...]) -> None:
        if _is_a_log(loss, losses):
            # One result settles it for all, because a log can look like objectives by chance.
            self._losses, self._keeps_logs = None, True
            return
        table = self._numbers[:, :1] if self._losses is None else self._losses
        if len(losses) > table.shape[1]:
            table = self._losses = np.pad(table, ((0, 0), (0, len(losses) - table.shape[1])), constant_values=np.nan)
        table[row, : len(losses)] = losses

    def with_losses(self, losses: Floats) -> Self:
        """A view with other losses [n, k], valid until the next `sync`. `records` keeps the original ones."""
        view = copy.copy(self)
        view._numbers = np.column_stack([losses[:, 0], self._numbers[: len(self.docs), 1:]])
        view._losses = losses if losses.shape[1] > 1 else None
        return view

    @property
    def n_objectives(self) -> int:
        return 1 if self._losses is None else int(self._losses.shape[1])

    @property
    def losses(self) -> Floats:
        """[n, k], NaN unless ok or pruned."""
        return self._numbers[: len(self.docs), :1] if self._losses is None else self._losses[: len(self.docs)]

    @property
    def loss(self) -> Floats:
        """The scalar `loss` of each result: the first objective, unless the result gives both."""
        return self._numbers[: len(self.docs), 0]

    @property
    def violation(self) -> Floats:
        """The sum of the positive constraints: 0 when feasible."""
        return self._numbers[: len(self.docs), 1]

    @property
    def step(self) -> Floats:
        """Where a trial was pruned; NaN for the others."""
        return self._numbers[: len(self.docs), 2]

    @property
    def duration(self) -> Floats:
        return self._numbers[: len(self.docs), 3]

    @property
    def config_id(self) -> NDArray[np.int64]:
        return self._config_id[: len(self.docs)]

    @property
    def ok(self) -> Mask:
        return self._is(OK)

    @property
    def pending(self) -> Mask:
        return self._is(PENDING)

    @property
    def failed(self) -> Mask:
        return self._is(FAILED)

    @property
    def pruned(self) -> Mask:
        return self._is(PRUNED)

    def _is(self, kind: int) -> Mask:
        mask: Mask = self._kind[: len(self.docs)] == kind
        return mask
