"""The models of one search, and the single score that they give a point together."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.history import History
from hpo_mongo.history.outcomes import Floats, Rows
from hpo_mongo.models import acquisition, hypervolume
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.observations import Observations, tightest_constraint

if TYPE_CHECKING:
    from hpo_mongo.space import Space

ACQUISITIONS = ("ei", "pi", "ucb", "ei_per_second")
_MOST_FAILURES = 64


class Surrogate(Protocol):
    """A model of one objective. Rows may hold NaN, for parameters that are inactive or unknown."""

    capacity: int
    """The most rows that `fit` is given."""

    def fit(self, x: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
        """Learn from finite losses, and return them on the increasing, standardised scale that `predict` uses."""

    def assume(self, x: Floats, y: Floats) -> None:
        """Add made-up results on that scale, until the next `fit`."""

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and deviation: [m], or [s, m] from s equally likely models."""


class Outlook:
    """A surrogate per objective, and a Gaussian process each for constraints, failures and durations when needed.

    The score is the logarithm of the acquisition, times the odds of a feasible success, over the expected duration.
    """

    def __init__(self, space: Space, surrogate: Callable[[Space], Surrogate], name: str, kappa: float) -> None:
        if name not in ACQUISITIONS:
            raise InvalidArgument(f"acquisition must be one of {', '.join(ACQUISITIONS)}, not {name!r}")
        if not 0 <= kappa < np.inf:
            raise InvalidArgument(f"kappa must be finite and not negative, not {kappa!r}")
        self._space, self._new_surrogate, self._name, self._kappa = space, surrogate, name, kappa
        self._objectives = [surrogate(space)]
        self.capacity = self._objectives[0].capacity
        self._side_models: dict[str, GpSurrogate] = {}

    def fit(self, history: History, seen: Observations, rng: np.random.Generator) -> None:
        self._objectives += [self._new_surrogate(self._space) for _ in seen.losses.T[len(self._objectives) :]]
        pairs = zip(self._objectives, seen.losses.T, strict=True)
        y = np.column_stack([model.fit(seen.x, losses, rng) for model, losses in pairs])
        self._attained = y[seen.attained if history.violation[seen.rows].any() or seen.attained.any() else slice(None)]
        self._reference = y.max(axis=0) + 0.1 * np.ptp(y, axis=0) + 1e-3
        self._boxes: tuple[Floats, Floats] | None = None
        failed = np.flatnonzero(history.failed)[-_MOST_FAILURES:]
        self._fit_side_models(history, seen.rows, failed, rng)
        if len(failed):
            self._assume(history.x[failed], self._attained.min(axis=0, initial=0.0))

    def expect(self, x: Floats) -> None:
        """Take these unfinished points to end as predicted, which leaves little to gain beside them."""
        y = self._assume(x, -np.inf)
        likely = self._log_odds(x) >= np.log(0.5)
        self._attained, self._boxes = np.concatenate([self._attained, y[likely]]), None
        for limit in self._limits:
            limit.assume(x, limit.predict(x)[0])

    def score(self, x: Floats) -> Floats:
        score = self._log_odds(x)
        if len(self._attained):
            gain = self._log_gain(x)
            score += gain if gain.ndim == 1 else acquisition.log_mean_exp(gain)
        if self._log_duration is not None:
            score -= self._log_duration.predict(x)[0]
        return score

    def _assume(self, x: Floats, at_least: Floats | float) -> Floats:
        y: Floats = np.maximum(
            np.column_stack([np.atleast_2d(m.predict(x)[0]).mean(axis=0) for m in self._objectives]), at_least
        )
        for model, column in zip(self._objectives, y.T, strict=True):
            model.assume(x, column)
        return y

    def _log_gain(self, x: Floats) -> Floats:
        if len(self._objectives) > 1:
            self._boxes = self._boxes or hypervolume.open_boxes(self._attained, self._reference)
            means, deviations = np.stack([model.predict(x) for model in self._objectives], axis=1)
            return hypervolume.log_hypervolume_improvement(means, deviations, *self._boxes)
        mean, deviation = self._objectives[0].predict(x)
        best = float(self._attained.min())
        if self._name == "pi":
            # Without a margin, the surest improvement is always a vanishing step from the best point.
            return acquisition.log_probability_below(mean, deviation, best - 0.02)
        if self._name == "ucb":
            # Softplus keeps the order, and makes the bound a positive gain that odds can multiply.
            bound = best + acquisition.confidence_bound(mean, deviation, self._kappa)
            return np.log(np.logaddexp(0, np.maximum(20 * bound, -700)))
        return acquisition.log_expected_improvement(mean, deviation, best)

    def _log_odds(self, x: Floats) -> Floats:
        return sum(
            (acquisition.log_probability_below(*limit.predict(x), 0) for limit in self._limits), np.zeros(len(x))
        )

    def _fit_side_models(self, history: History, rows: Rows, failed: Rows, rng: np.random.Generator) -> None:
        def fitted(name: str, rows: Rows, y: Floats) -> GpSurrogate:
            if name not in self._side_models:
                self._side_models[name] = GpSurrogate(self._space)
            self._side_models[name].regress(history.x[rows], y, rng)
            return self._side_models[name]

        self._limits = []  # models of values that must not be positive
        if history.violation[rows].any():
            self._limits.append(fitted("constraints", *tightest_constraint(history, rows)))
        if len(failed):
            outcome = np.repeat([-1.0, 1.0], [len(rows), len(failed)])
            self._limits.append(fitted("failures", np.concatenate([rows, failed]), outcome))
        self._log_duration = None
        if self._name == "ei_per_second" and len(timed := rows[history.duration[rows] > 0]) > 1:
            self._log_duration = fitted("durations", timed, np.log(history.duration[timed]))
