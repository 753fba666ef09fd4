"""Intensification: a configuration earns more runs only while it keeps up with the incumbent."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from hpo_mongo.documents import vals_of
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats, Rows
from hpo_mongo.optimizers.adapter import Optimizer, Proposal
from hpo_mongo.optimizers.design import only_unseen, unseen_points
from hpo_mongo.optimizers.race_table import Listed, RaceTable, Round, Standings, config_id, fits, rounds_of

_CHALLENGERS_PER_ROUND = 3
_MOST_TIES = 3  # error rates often tie on a fold or two, but a plateau would tie on all of them
_ADOPTED = 3


def raced(inner: Optimizer, instances: Listed, seeds: Listed) -> Optimizer:
    """`inner` itself, unless there is something to race over."""
    return inner if instances is None and seeds is None else Racing(inner, rounds_of(instances, seeds))


class Racing:
    """Each proposal is one run: a configuration in one round. `inner` supplies the new configurations.

    In order of urgency: the incumbent takes another round for every few challengers that it has met; challengers
    that are not behind take rounds that it has finished; trials from outside the race join; new challengers start.
    """

    def __init__(self, inner: Optimizer, rounds: list[Round]) -> None:
        self._inner, self._table = inner, RaceTable(rounds)

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        self._table.read(history)
        turn = _Turn(self._table, history, rng)
        batch = list(islice(chain(turn.incumbent_runs(), turn.challenger_runs(), turn.adoptions(_ADOPTED)), n))
        if len(batch) < n:
            evened = history.with_losses(turn.standings.evened(self._table, history))
            points = [proposal.x for proposal in self._inner.propose(evened, n - len(batch), rng)]
            x = only_unseen(history, np.reshape(points, (len(points), history.space.dim)))
            if len(batch) + len(x) < n:
                x = np.concatenate([x, unseen_points(history, n - len(batch) - len(x), rng, x)])
            batch += chain.from_iterable(map(turn.debut, x))
        return batch + list(islice(chain(turn.adoptions(len(history)), turn.leftovers()), n - len(batch)))


class _Turn:
    """The runs that could be proposed now. None is offered twice."""

    def __init__(self, table: RaceTable, history: History, rng: np.random.Generator) -> None:
        self._table, self._history, self._rng = table, history, rng
        self.standings = Standings(table, history)
        self._offered: dict[int, set[int]] = {}  # config id -> rounds
        self._debuts: list[tuple[Floats, int]] = []

    def incumbent_runs(self) -> Iterator[Proposal]:
        now = self.standings
        if now.incumbent is not None:
            due = 1 + np.count_nonzero(now.taken) // _CHALLENGERS_PER_ROUND - now.taken[now.incumbent]
            yield from self._again(now.incumbent, now.rounds_left(now.incumbent)[: max(due, 0)])

    def challenger_runs(self) -> Iterator[Proposal]:
        now = self.standings
        keeping_up = (now.lead > 0) | ((now.lead == 0) & (now.compared < _MOST_TIES)) | now.sturdier
        # A challenger may have as many runs in flight as it has finished, so one that falls behind wastes at most half.
        room = np.minimum(now.successes - now.running, now.unmet)
        entrants = np.flatnonzero(keeping_up & ~now.barred & (room > 0))
        for entrant in entrants[np.lexsort((-now.lead[entrants], -now.compared[entrants]))].tolist():
            yield from self._again(entrant, self._finished_by_incumbent(now.rounds_left(entrant))[: room[entrant]])

    def adoptions(self, most: int) -> Iterator[Proposal]:
        """The user's start points, and the best trials that ran outside the race."""
        history = self._history
        rows = np.flatnonzero(history.ok & (history.config_id < 0))
        if len(rows) > most:
            rows = rows[np.argpartition(history.loss[rows], most)[:most]]
        for row in self._table.start_rows + rows[np.argsort(history.loss[rows])].tolist():
            if fits(history, row):
                yield from self.debut(history.x[row])

    def debut(self, x: Floats) -> Iterator[Proposal]:
        config, now = config_id(self._history, x), self.standings
        if config in self._table.entrant_of or config in self._offered:
            return
        rounds = self._finished_by_incumbent(np.arange(len(now.par)))
        if len(now.doubtful) and not self._debuts:
            rounds = now.doubtful
        # With no success yet, the fault may lie with the round and not with the configurations.
        first = rounds[0] if len(rounds) else np.count_nonzero(now.barred) // 4 % len(now.par)
        self._debuts.append((x, config))
        yield from (Proposal(x, run) for run in self._runs(config, np.array([first])))

    def leftovers(self) -> Iterator[Proposal]:
        """With no new configuration to be had, all the runs not yet made, the most promising first."""
        now = self.standings
        entrants = np.flatnonzero(now.taken < len(now.par))
        for entrant in entrants[np.lexsort((-now.lead[entrants], now.barred[entrants]))].tolist():
            yield from self._again(entrant, now.rounds_left(entrant))
        for x, config in self._debuts:
            yield from (Proposal(x, run) for run in self._runs(config, np.arange(len(now.par))))

    def _finished_by_incumbent(self, rounds: Rows) -> Rows:
        """In random order, or the search would fit the first round; but those in which it failed come last."""
        par, rounds = self.standings.par, self._rng.permutation(rounds)
        return np.concatenate([rounds[np.isfinite(par[rounds])], rounds[np.isinf(par[rounds])]])

    def _again(self, entrant: int, rounds: Rows) -> Iterator[Proposal]:
        history, row = self._history, self._table.first_rows[entrant]
        doc = history.docs[row]
        vals = vals_of(doc) if doc["misc"].get("space") == history.space.fingerprint else None
        return (Proposal(history.x[row], run, vals) for run in self._runs(int(history.config_id[row]), rounds))

    def _runs(self, config: int, rounds: Rows) -> Iterator[Round]:
        offered = self._offered.setdefault(config, set())
        for index in rounds.tolist():
            if index not in offered:
                offered.add(index)
                yield {"config": config, **self._table.rounds[index]}
