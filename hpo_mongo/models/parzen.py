"""The two densities of TPE, over rows whose numeric columns lie in [0, 1] and whose others hold an option's index.

NaN marks a column that is inactive or unknown. Densities are relative to the prior, so such a column counts as 1.
The constants were fitted on randomly generated test functions, and checked on the benchmarks' development sets.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

_SPREAD = 1.1  # bandwidth, in deviations of the good points
_FLOOR, _FLOOR_DECAY = 0.18, 1.25  # least bandwidth at 10 results in 8 dimensions, and the power at which it falls
_STEP_FLOOR = 0.54  # least bandwidth of a stepped column, in steps
_POOLING = 0.29  # how far each variance is drawn to the mean of all, while there are few results
_KEPT_OFFSET = 0.25  # kernels are sampled nearer the mean, which keeps the good points' variance from growing
_SMALL_MOVE = 0.35  # most coordinates of a candidate move by this share of the bandwidth, and a few by all of it
_SHARPNESS = 0.66  # the bandwidth that scores, relative to the one that samples
_MISMATCH = 3.4  # log odds of a kernel's own option against any other
_PRIOR = 4.5  # the prior's weight in both densities, in points, when `prior_weight` is 1
_GOOD_AS_BAD = 0.32  # good points count a little in the bad density too: there is no gain in repeating them
_REPULSION = 1.5  # the power of the bad density; above 1, crowded places score less
_PULL = 0.25  # the weight of a Gaussian over the good points, which keeps repulsion from driving candidates away
_OPTION_WEIGHT = 0.8  # the weight of each choice's own density ratio

# Scoring uses each kernel and its square root, which is wider. Rows: narrow good and bad, wide good and bad.
_POWERS = np.array([[2.0], [2.0], [1.0], [1.0]])
_TERMS = np.array([1.0, -_REPULSION, 1.0, -1.0])


class Axes:
    """What a model needs to know of the columns."""

    def __init__(self, n_options: NDArray[np.int64], steps: Floats) -> None:
        self.unordered = n_options > 0
        self.choices = np.flatnonzero(n_options)
        self.numeric = 1.0 - self.unordered
        self.halves = np.full(len(steps), 0.5)
        self.upper = np.maximum(n_options, 1.0)
        self.least_variance = (_STEP_FLOOR * steps) ** 2
        self.kept_offset = np.where(self.unordered, 1.0, _KEPT_OFFSET)
        # A kernel's density at the options other than its own.
        elsewhere = self.upper / (math.exp(_MISMATCH) + self.upper - 1)
        self.log_elsewhere = np.log(elsewhere) * self.unordered
        self.elsewhere = elsewhere[self.choices, None, None].astype(np.float32)


@functools.lru_cache(maxsize=256)
def rank_weights(m: int) -> Floats:
    """Weights that sum to 1 and fall with the logarithm of the rank."""
    weights: Floats = np.log((m + 0.5) / np.arange(1, m + 1)) ** 1.3
    weights /= weights.sum()
    return weights


class Parzen:
    """Kernels on the good points, with one bandwidth for each column that serves both densities."""

    def __init__(self, axes: Axes, good: Floats, weights: Floats, n_results: int, prior_weight: float) -> None:
        """`good` is best first, and `weights` sum to 1. Bandwidths shrink as `n_results` grows."""
        self._axes, self._weights = axes, weights
        self._has_gaps = math.isnan(good.sum())
        dim = max(np.count_nonzero(good[0] == good[0]) if self._has_gaps else good.shape[1], 1)
        offsets, variance = self._describe(good)
        self._centres = self._mean + offsets * axes.kept_offset
        self._parent_edges = np.add.accumulate(weights**2.7)
        pooling = _POOLING * min(8 * dim / n_results, 1.0) ** 2
        self._floor = max(_FLOOR * ((n_results + 2) / 12) ** -_FLOOR_DECAY * (dim / 8) ** 0.3, 1e-9)
        pooled = pooling * min(self.spread, 1.0) ** 2
        squares = variance * (_SPREAD**2 * (1 - pooling)) + (_SPREAD**2 * pooled + self._floor**2)
        squares = np.maximum(squares, axes.least_variance)
        widths = np.sqrt(squares)
        self._widths = widths * axes.numeric
        self._scale = axes.numeric / (widths * (_SHARPNESS * math.sqrt(2)))
        # Both are sums over squared offsets: a point's own part of a distance, and the pull towards the mean.
        self._of_squares = np.array([axes.halves, squares / (variance + squares) * (2 * _SHARPNESS**2 * _PULL)])
        self._log_peaks = np.log1p(self._scale * (0.4 * math.sqrt(2))) + axes.log_elsewhere
        self._log_root_peak = self._log_peaks @ axes.halves
        self._small_widths = self._widths * _SMALL_MOVE
        self._full_move_odds = 0.19 * (dim / 8) ** -0.6
        change_odds = min(0.3 + 0.4 / dim, 4 / max(len(axes.choices), 1))
        self._redraw_odds = np.where(axes.unordered, change_odds, min(0.3 * prior_weight / dim, 0.9))
        log_prior = math.log(max(prior_weight, 1e-12))
        self._log_priors = np.array([[log_prior + math.log(_PRIOR)]] * 2 + [[log_prior]] * 2)

    def _describe(self, good: Floats) -> tuple[Floats, Floats]:
        """Set the mean and the spread; return the offsets from the mean, and the variance of each column."""
        weights, numeric = self._weights, self._axes.numeric
        if not self._has_gaps:
            self._mean = weights @ good * numeric
            offsets = good - self._mean
            variance = weights @ (offsets * offsets)
        else:
            known = good == good
            mass = weights @ known
            is_known = mass > 0
            mass[~is_known] = 1.0
            self._mean = weights @ np.fmax(good, 0.0) / mass * numeric
            offsets = np.where(known, good - self._mean, 0.0)
            variance = weights @ (offsets * offsets) / mass
            numeric = numeric * is_known
            # A gap is sampled around the mean where there is one, and else from the prior.
            offsets[~known & (numeric == 0)] = np.nan
            self._mean[~is_known], variance[~is_known] = 0.5, 1 / 12
        count = np.count_nonzero(numeric)
        self.spread = math.sqrt(variance @ numeric / count) if count else math.inf
        """The typical deviation of the good points, over the numeric columns; infinite if there are none."""
        return offsets, variance

    def sample(self, from_prior: Floats, rng: np.random.Generator) -> Floats:
        """Full rows around the good points. `from_prior` has a full row for each, for the coordinates that restart."""
        u = rng.random(from_prior.shape)
        x = self._draw(u, rng)
        upper = self._axes.upper
        x[:] = upper - np.abs(upper - np.abs(x))  # reflection, so that no mass piles up on the bounds
        restarts = u < self._redraw_odds
        if self._has_gaps:
            restarts |= np.isnan(x)
        np.copyto(x, from_prior, where=restarts)
        return x

    def _parents(self, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        parents: NDArray[np.intp] = self._parent_edges.searchsorted(rng.random(count) * self._parent_edges[-1])
        return parents

    def _draw(self, u: Floats, rng: np.random.Generator) -> Floats:
        """Low values of `u` are taken for restarts, so high ones pick the coordinates that move far."""
        x = rng.standard_normal(u.shape)
        x *= np.where(u > 1 - self._full_move_odds, self._widths, self._small_widths)
        x += self._centres.take(self._parents(len(u), rng), axis=0)
        return x

    def score(self, x: Floats, points: Floats, bad_weights: Floats | float) -> Floats:
        """The log ratio of the good density to the bad at each row of `x`.

        `points` holds the good points and then the bad ones, which `bad_weights` weighs.
        """
        m, count = len(self._weights), len(x)
        masses = np.zeros((2, len(points)), np.float32)
        masses[0, :m] = self._weights * m
        masses[1, :m] = _GOOD_AS_BAD
        masses[1, m:] = bad_weights
        both = np.concatenate([x, points])
        if not len(self._axes.choices):
            return self._joint_ratio(both, count, masses, None)
        options = both.T[self._axes.choices].astype(np.float32)
        same = (options[:, count:, None] == options[:, None, :count]).astype(np.float32)
        scores = self._joint_ratio(both, count, masses, np.add.reduce(same))
        # Most options act alike whatever the rest of the point is, and all points are evidence of that.
        same *= math.expm1(_MISMATCH)
        same += 1
        good, bad = np.add.reduce(np.log1p(masses @ same * self._axes.elsewhere))
        scores += _OPTION_WEIGHT * (good - bad)
        return scores

    def _joint_ratio(self, both: Floats, count: int, masses: Singles, matches: Singles | None) -> Floats:
        """`both` holds `count` candidates and then the points. `matches` counts their equal options."""
        logs, offsets, pull = self._log_root_kernels(both, count)
        if matches is not None:
            logs += matches * (_MISMATCH / 2)
        nearest = np.maximum.reduce(logs)
        logs -= nearest
        wide = np.exp(np.maximum(logs, -35.0, out=logs), out=logs)  # denormal numbers would be slow
        sums = np.log(np.concatenate([masses @ (wide * wide), masses @ wide]))
        scores: Floats = _TERMS @ np.logaddexp(sums + _POWERS * (nearest + offsets), self._log_priors) - pull
        return scores

    def _log_root_kernels(self, both: Floats, count: int) -> tuple[Singles, Floats | float, Floats]:
        """Half the log of each kernel at each candidate, as [points, candidates] plus a term for each candidate.

        Squared distances are expanded into matrix products. The pull on each candidate is returned too.
        """
        z = (both - self._mean) * self._scale
        own, pull = self._of_squares @ (z * z).T
        if not math.isnan(own @ own):
            logs = z[count:] @ z[:count].T - own[count:, None]
            return logs.astype(np.float32), self._log_root_peak - own[:count], pull[:count]
        known = z == z
        z = np.where(known, z, 0.0)
        squares, active = z * z, known[:count]
        left = np.concatenate([z[count:], known[count:], squares[count:]], axis=1)
        right = np.concatenate([z[:count], 0.5 * (self._log_peaks * active - squares[:count]), -0.5 * active], axis=1)
        return (left @ right.T).astype(np.float32), 0.0, squares[:count] @ self._of_squares[1]
