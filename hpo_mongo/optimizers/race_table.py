"""Which configuration has run in which round, and how it stands against the incumbent.

A round is one (instance, seed) pair. All of this is read from the history, so a race has no state to lose.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Hashable, Mapping, Set
from numbers import Integral
from typing import Any, cast

import numpy as np

from hpo_mongo.documents import SONify, vals_of
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats, Rows

Round = dict[str, Any]
Listed = int | Collection[Any] | None


def rounds_of(instances: Listed, seeds: Listed) -> list[Round]:
    """Every instance with the first seed, then with the second, and so on."""
    instances, seeds = _listed("instances", instances), _listed("seeds", seeds)
    if seeds != [None] and not all(type(seed) is int for seed in seeds):
        raise InvalidArgument(f"seeds must be integers, not {seeds!r}")
    return [{"instance": instance, "seed": seed} for seed in seeds for instance in instances]


def _listed(name: str, given: Listed) -> list[Any]:
    if given is None:
        return [None]
    if isinstance(given, Integral) and not isinstance(given, bool):
        given = range(given)
    # A set has no order for drivers to agree on, and an iterator would be empty at the second suggestion.
    if not isinstance(given, Collection) or isinstance(given, str | bytes | Set | Mapping) or not len(given):
        raise InvalidArgument(f"{name} must be a positive count or a list that is not empty, not {given!r}")
    items = [_plain(name, item) for item in given]
    if len(set(map(_key, items))) < len(items):
        raise InvalidArgument(f"{name} must all differ; use seeds= to run an instance more than once")
    return items


def _plain(name: str, item: Any) -> Any:
    """The item as every store hands it back: a tuple becomes a list, and a numpy scalar a Python one."""
    if isinstance(item, list | tuple):
        return [_plain(name, part) for part in item]
    if isinstance(item, dict) and all(isinstance(key, str) for key in item):
        return {key: _plain(name, part) for key, part in item.items()}
    item = SONify(item) if isinstance(item, np.generic) else item
    if item is None or type(item) in (str, float, bool) or (type(item) is int and abs(item) < 2**63):
        return item
    raise InvalidArgument(
        f"{name} are stored with each trial, so they must be numbers, strings, or lists and dicts of those, not "
        f"{type(item).__name__}. Pass {name}=len(items), and look the item up by its index in the objective"
    )


def _key(item: Any) -> Hashable:
    return (json.dumps(item, sort_keys=True, default=repr),) if isinstance(item, (list, dict)) else cast(Hashable, item)


def config_id(history: History, x: Floats) -> int:
    """A hash, since drivers that counted would give one number to different points. JSON keeps 53 bits exact."""
    text = history.space.fingerprint + json.dumps(history.space.decode(x))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 11


class RaceTable:
    """Numbers the configurations from 0 as they appear. Rows outside the race have -1 in `entrant` and `round`."""

    def __init__(self, rounds: list[Round]) -> None:
        self.rounds = rounds
        self._round_of = {(_key(each["instance"]), each["seed"]): index for index, each in enumerate(rounds)}
        self.entrant_of: dict[int, int] = {}  # by config id
        self.first_rows: list[int] = []  # by entrant
        self.start_rows: list[int] = []
        self.entrant: Rows = np.empty(0, np.intp)
        self.round: Rows = np.empty(0, np.intp)

    def read(self, history: History) -> None:
        configs = enumerate(history.config_id[len(self.entrant) :].tolist(), len(self.entrant))
        places = np.array([self._place(history, row, config) for row, config in configs], np.intp).reshape(-1, 2)
        self.entrant, self.round = np.append(self.entrant, places[:, 0]), np.append(self.round, places[:, 1])

    def _place(self, history: History, row: int, config: int) -> tuple[int, int]:
        doc = history.docs[row]
        if doc.get("start_point"):
            self.start_rows.append(row)
        if config < 0 or not fits(history, row):
            return -1, -1
        run = doc["misc"]["run"]
        index = self._round_of.get((_key(run.get("instance")), run.get("seed")))
        if index is None:
            return -1, -1
        if config not in self.entrant_of:
            self.entrant_of[config] = len(self.first_rows)
            self.first_rows.append(row)
        return self.entrant_of[config], index


def fits(history: History, row: int) -> bool:
    """Whether a trial is a whole point of the present space, and so can be run again."""
    doc, space = history.docs[row], history.space
    if doc["misc"].get("space") == space.fingerprint:
        return True
    known = np.isfinite(history.x[row : row + 1])
    return len(vals_of(doc)) == known.sum() and np.array_equal(known, space.active(history.x[row : row + 1]))


class Standings:
    """The race at one moment. The arrays have an entry for each entrant.

    A run succeeds when it is ok and feasible. The incumbent has the best mean among those with the most
    successes, as in `ranking.best`. Others are compared with it only on the rounds that both have finished.
    """

    def __init__(self, table: RaceTable, history: History) -> None:
        self._size, n_rounds = len(table.first_rows), len(table.rounds)
        live = history.ok | history.pending | history.failed | history.pruned
        self._rows = rows = np.flatnonzero(live & (table.entrant >= 0))
        self._entrant, self._round = table.entrant[rows], table.round[rows]
        loss, pending, infeasible = history.loss[rows], history.pending[rows], history.violation[rows] > 0
        succeeded = history.ok[rows] & ~infeasible
        loss = np.where(succeeded, loss, 0.0).clip(-1e150, 1e150)  # inf stays free to mean a failure

        self.taken, self.running, self.successes = map(self._count, (slice(None), pending, succeeded))
        self.mean = self._count(succeeded, loss) / np.maximum(self.successes, 1)
        self.barred = self._count(infeasible) > 0
        merit = np.where(self.barred, 0, self.successes)
        self.incumbent: int | None = None
        if merit.any():
            self.incumbent = int(np.where(merit == merit.max(), self.mean, np.inf).argmin())

        own = self._entrant == self.incumbent
        self.par = np.full(n_rounds, np.nan)
        """The incumbent's loss in each round: inf where it failed, NaN where it has no result."""
        self.par[self._round[own & ~pending]] = np.inf
        self.par[self._round[own & succeeded]] = loss[own & succeeded]
        self._own_rows = rows[own & succeeded]
        par = self.par[self._round]
        paired = succeeded & np.isfinite(par)
        self.compared = self._count(paired)
        self.unmet = np.count_nonzero(~np.isnan(self.par)) - self._count(~np.isnan(par))
        """How many of the incumbent's finished rounds an entrant has yet to start."""
        self.lead = self._count(paired, par - loss) / np.maximum(self.compared, 1)
        self.barred |= self._count(~succeeded & ~pending & (par != np.inf)) > 0
        self.sturdier = self._count(succeeded & (par == np.inf)) > 0
        """Whether an entrant has succeeded in a round in which the incumbent failed."""
        misses = np.bincount(self._round[~succeeded], minlength=n_rounds)
        self.doubtful = np.flatnonzero((self.par == np.inf) & (misses < 3 + self._size // 16))
        """The rounds in which the incumbent failed, while too few others have for the round to take the blame."""

    def _count(self, where: Any, weights: Floats | None = None) -> Any:
        return np.bincount(self._entrant[where], None if weights is None else weights[where], self._size)

    def rounds_left(self, entrant: int) -> Rows:
        left = np.ones(len(self.par), bool)
        left[self._round[self._entrant == entrant]] = False
        return np.flatnonzero(left)

    def evened(self, table: RaceTable, history: History) -> Floats:
        """The history's losses, each less its round's difficulty, so that means over different rounds compare."""
        own = history.losses[self._own_rows]
        difficulty = np.zeros((len(self.par) + 1, own.shape[1]))  # the last is for rows outside the race
        if len(own) and np.isfinite(own).all():
            difficulty[table.round[self._own_rows]] = own - own.mean(axis=0)
        return history.losses - difficulty[table.round]
