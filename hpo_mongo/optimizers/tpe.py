"""The tree-structured Parzen estimator: propose where good trials are dense and the others are not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo_mongo.history import History
from hpo_mongo.history.outcomes import FAILED, IGNORED, Floats
from hpo_mongo.models.mixture import Mixture
from hpo_mongo.models.parzen import Axes, Parzen, rank_weights
from hpo_mongo.optimizers.adapter import Proposal
from hpo_mongo.optimizers.design import Batch
from hpo_mongo.optimizers.tpe_branches import Branches, Challenger
from hpo_mongo.optimizers.tpe_evidence import Evidence, Front, Shortlist, replicated, windowed
from hpo_mongo.optimizers.tpe_options import Options

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_STARTUP, _BRANCH_STARTUP = 5, 3
_CANDIDATES = 32
_RUNNERS_UP = 24  # the trials just behind the good ones say most about where to stop
_MOST_PENDING = 64
_INHERIT_ODDS = 0.6  # how often a challenging branch takes the rest of its point from the best trial
_CONVERGED, _JUMP_ODDS = 0.04, 0.2  # once the good points are this close, so many trials look elsewhere
_JUMPS = 8


class TPE:
    """What it keeps between calls follows from the history, so a resumed search goes on as if never stopped."""

    def __init__(self, space: Space, **options: Any) -> None:
        self.space, self.options = space, Options(**options)
        self._axes = Axes(space.n_options, space.steps)
        self._size = self.options.most_good + _RUNNERS_UP
        self._may_repeat = space.is_conditional or bool((space.steps + space.n_options).all())
        self._even_odds = all(np.ptp(space.option_odds(column)) < 1e-12 for column in self._axes.choices.tolist())
        self._half_option = 0.5 * self._axes.unordered
        self._overall, self._front = Shortlist(self._size), Front()
        self._branches = Branches(space, self._size) if space.is_conditional else None
        self._n_read = self._n_objectives = 0
        self._fitted: tuple[Any, Parzen] | None = None

    def propose(self, history: History, n: int, rng: np.random.Generator) -> list[Proposal]:
        self._read(history)
        batch, startup = Batch(history), self.options.n_startup_jobs
        starting = not self._overall.n_results or self._overall.n_ended < (_STARTUP if startup is None else startup)
        # Points of one round share a model and do not push each other away, which is safe where there is room.
        per_round = max(min(n // 4, self.space.dim // 2, 8), 1)
        while (missing := n - len(batch.points)) > 0:
            used_up = self._may_repeat and batch.n_left <= 0
            if used_up or not (
                batch.add_spread(rng) if starting else self._search(batch, min(per_round, missing), rng)
            ):
                self._repeat(batch, rng)
        return [Proposal(x) for x in batch.points]

    def _read(self, history: History) -> None:
        if history.n_objectives != self._n_objectives:
            self._n_objectives, self._front = history.n_objectives, Front()
            for row in history.settled[: self._n_read] if self._n_objectives > 1 else ():
                self._front.add(row, history)
        for row in history.settled[self._n_read :]:
            outcome = history.records[row]
            if outcome.kind != IGNORED:
                self._overall.add(row, outcome)
                if self._n_objectives > 1:
                    self._front.add(row, history)
                if self._branches:
                    self._branches.add(row, outcome, history.x[row])
        self._n_read = len(history.settled)

    def _evidence(self, history: History, rng: np.random.Generator) -> Evidence:
        if history.has_replicates:
            return replicated(history, self._size)
        if self._n_objectives > 1:
            return self._front.evidence(history, self._overall.evidence(), rng)
        if kept := self.options.linear_forgetting:
            return windowed(history, self._size, kept)
        return self._overall.evidence()

    def _search(self, batch: Batch, count: int, rng: np.random.Generator) -> int:
        """Add between 1 and `count` unseen points, or return 0 if none can be found."""
        history = batch.history
        pending = _pending(batch)
        if self._branches and not (history.has_replicates or self._n_objectives > 1 or self.options.linear_forgetting):
            count = 1  # each point chooses its own branch
            challenger = self._branches.challenger(pending, rng)
            if challenger and self._challenge(batch, challenger, pending, rng):
                return 1
        evidence = self._evidence(history, rng)
        if not evidence.ranked or not (evidence.n_better or evidence.others or len(evidence.ranked) == 1):
            return batch.add_spread(rng)  # all results are equal
        return self._from_model(batch, evidence, pending, count, rng) or batch.add_random(1, rng)

    def _challenge(self, batch: Batch, challenger: Challenger, pending: Floats, rng: np.random.Generator) -> int:
        pinned = np.full(self.space.dim, np.nan)
        if rng.random() < _INHERIT_ODDS:
            pinned = np.where(challenger.inside, pinned, batch.history.x[self._overall.leader[1]])
        for column, option in challenger.path:
            pinned[column] = option
        if challenger.shortlist.n_results < _BRANCH_STARTUP:
            return batch.add_unseen(self._snap(batch.gap_filler(rng)[None], pinned))
        column, option = challenger.path[-1]
        pending = pending[pending[:, column] == option]
        return self._from_model(batch, challenger.shortlist.evidence(), pending, 1, rng, pinned)

    def _from_prior(self, n: int, rng: np.random.Generator) -> Floats:
        """Full rows that follow the priors once they are snapped."""
        u = rng.random((n, self.space.dim))
        return u * self._axes.upper - self._half_option if self._even_odds else self.space.from_unit(u)

    def _snap(self, x: Floats, pinned: Floats | None) -> Floats:
        return self.space.snap(x if pinned is None else np.where(pinned == pinned, pinned, x))

    def _from_model(
        self,
        batch: Batch,
        evidence: Evidence,
        pending: Floats,
        count: int,
        rng: np.random.Generator,
        pinned: Floats | None = None,
    ) -> int:
        rows = [*evidence.ranked, *evidence.others]
        points = batch.history.x.take(rows, axis=0)
        m = min(self.options.n_good(evidence.n_results), evidence.n_better or len(evidence.ranked))
        model = self._model(evidence, points[:m])
        if len(pending):
            points = np.concatenate([points, pending])
        stalled = evidence.n_results >= 16 and (model.spread < _CONVERGED or not evidence.n_better)
        if stalled and rng.random() < _JUMP_ODDS and self._jump(batch, rows, points, pinned, rng):
            return 1
        each = int(self.options.n_EI_candidates or _CANDIDATES)
        x = self._snap(model.sample(self._from_prior(count * each, rng), rng), pinned)
        scores = model.score(x, points, _bad_weights(evidence.recency, rows[m:], len(pending)))
        added = 0
        for start in range(0, count * each, each):
            group, its_scores = x[start : start + each], scores[start : start + each]
            if self._may_repeat:
                added += batch.add_unseen(group.take((-its_scores).argsort(), axis=0))
            else:
                batch.points.append(group[its_scores.argmax()])
                added += 1
        return added or self._jump(batch, rows, points, pinned, rng)

    def _model(self, evidence: Evidence, good: Floats) -> Parzen:
        # Counting results to four binary digits lets a fit serve for as long as the good trials stay the same.
        dropped = max(evidence.n_results.bit_length() - 4, 0)
        n_results, rows = evidence.n_results >> dropped << dropped, evidence.ranked[: len(good)]
        if self._fitted is None or self._fitted[0] != (n_results, rows) or evidence.recency:
            weights = rank_weights(len(rows))
            if evidence.recency:
                weights = weights * [evidence.recency[row] for row in rows]
                weights /= weights.sum()
            density = Parzen if self.options.density == "parzen" else Mixture
            self._fitted = (n_results, rows), density(self._axes, good, weights, n_results, self.options.prior_weight)
        return self._fitted[1]

    def _jump(
        self, batch: Batch, rows: list[int], points: Floats, pinned: Floats | None, rng: np.random.Generator
    ) -> int:
        """Restart some coordinates of the best point, as far as can be from other trials and not beside a failure."""
        dim = self.space.dim
        u = rng.random((_JUMPS, dim))
        restarts = (u <= np.maximum(u.min(axis=1, keepdims=True), rng.random() ** 2)) | np.isnan(points[0])
        x = self._snap(np.where(restarts, self._from_prior(_JUMPS, rng), points[0]), pinned)
        # Another option is about as far away as a third of a range.
        apart = np.fmax(np.square(x[:, :, None] - points.T), 0.0)
        distances = np.where(self._axes.unordered, 0.1, 1.0) @ np.minimum(apart, 1.0)
        records, nearest = batch.history.records, distances.argmin(axis=1).tolist()
        fails = [i < len(rows) and records[rows[i]].kind == FAILED for i in nearest]
        return batch.add_unseen(x[np.lexsort((-distances.min(axis=1), fails))])

    def _repeat(self, batch: Batch, rng: np.random.Generator) -> None:
        """With nothing unseen left, try a good point again. They are judged by mean rank, as losses may be noisy."""
        history = batch.history
        evidence = self._evidence(history, rng)
        ranked = list(filter(history.is_point, evidence.ranked))
        if not ranked:
            batch.points.append(self.space.sample(rng, 1)[0])
            return
        ranks: dict[bytes, list[int]] = defaultdict(list)
        rows: dict[bytes, int] = {}
        for rank, row in enumerate([*ranked, *evidence.others]):
            point = history.x[row].tobytes()
            ranks[point].append(min(rank, len(ranked)))
            if rank < len(ranked):
                rows[point] = row
        by_mean = sorted(rows, key=lambda point: sum(ranks[point]) / len(ranks[point]))
        chosen = by_mean[(int(rng.geometric(0.75)) - 1) % len(by_mean)]
        batch.points.append(history.x[rows[chosen]].copy())


def _pending(batch: Batch) -> Floats:
    """The latest points that have no result yet. They count as bad, which pushes new points away."""
    history = batch.history
    x = history.x.take(history.open_rows[-_MOST_PENDING:], axis=0) if history.open_rows else history.x[:0]
    return np.concatenate([x, batch.points[-_MOST_PENDING:]]) if batch.points else x


def _bad_weights(recency: Mapping[int, float] | None, rows: list[int], n_pending: int) -> Floats | float:
    return np.array([recency[row] for row in rows] + [1.0] * n_pending) if recency else 1.0
