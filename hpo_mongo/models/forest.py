"""A forest of extremely randomised trees as a surrogate for Bayesian optimization."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpo_mongo.exceptions import InvalidArgument, needing_extra
from hpo_mongo.models.kernels import Floats
from hpo_mongo.models.warping import standardized

with needing_extra("sklearn"):
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

if TYPE_CHECKING:
    from hpo_mongo.space import Space

Features = NDArray[np.float32]

_WIDEST_CODE = 12
_MOST_TRIED = 32  # features per split, which bounds the cost of a tree in a wide space
_INACTIVE = -0.25  # outside [0, 1], so that a split can set it apart, but near, so that few splits are wasted on it
_DISAGREEMENT_WEIGHT = 0.25
_DISTANCE_WEIGHT = 2.25
_FARTHEST = 0.3


def _codes(n_options: int) -> Floats:
    """A row of features for each option, and a last row of zeros for "inactive"."""
    if n_options == 2:
        return np.array([[0.0], [1.0], [0.0]])
    if n_options <= _WIDEST_CODE:
        return np.eye(n_options + 1, n_options)
    bits = np.random.default_rng(0).permutation(max(2**_WIDEST_CODE, n_options + 1) - 1)[:n_options] + 1
    return np.asarray(np.append(bits, 0)[:, None] >> np.arange(int(bits.max()).bit_length()) & 1, dtype=float)


class ForestSurrogate:
    """Predicts the logarithm of a loss's rank, which spreads out the best trials and ignores outliers.

    Trees agree wherever they have no data to split, so their spread alone would keep the search in its first basin or
    branch. The variance therefore also grows with the distance to the nearest known point.

    Growing trees is most of the cost, so each fit replaces only the oldest quarter, and refills the leaves of all.
    """

    capacity = 256

    def __init__(self, space: Space, n_trees: int) -> None:
        if not isinstance(n_trees, int | np.integer) or n_trees < 2:
            raise InvalidArgument(f"n_trees must be an integer of at least 2, not {n_trees!r}")
        self._n_trees = n_trees
        self._numeric = np.flatnonzero(space.n_options == 0)
        self._codes = {column: _codes(int(space.n_options[column])) for column in np.flatnonzero(space.n_options)}
        self._trees: list[Any] = []

    def fit(self, x: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
        y = standardized(np.log(np.searchsorted(np.sort(losses), losses) + 2.0))
        features = self._features(x)
        self._grow(features, y, rng)
        self._first_nodes = np.cumsum([0, *(tree.node_count for tree in self._trees)])
        self._sums, self._counts = np.zeros((2, self._first_nodes[-1]))
        self._known = features[:0]
        self._add(features, y)
        return y

    def assume(self, x: Floats, y: Floats) -> None:
        self._add(self._features(x), y)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        features = self._features(x)
        each = self._values[self._leaves(features)]
        nearest = ((self._known**2).sum(axis=1) - 2 * features @ self._known.T).min(axis=1) + (features**2).sum(axis=1)
        distance = np.sqrt(np.maximum(nearest, 0) / np.maximum(np.isfinite(x).sum(axis=1), 1))
        variance = _DISAGREEMENT_WEIGHT * each.var(axis=0) + _DISTANCE_WEIGHT * np.minimum(distance, _FARTHEST)
        return each.mean(axis=0), np.sqrt(variance + 1e-6)

    def _features(self, x: Floats) -> Features:
        coded = (codes[np.fmax(x[:, column], -1).astype(np.intp)] for column, codes in self._codes.items())
        return np.concatenate([np.fmax(x[:, self._numeric], _INACTIVE), *coded], axis=1, dtype=np.float32)

    def _grow(self, features: Features, y: Floats, rng: np.random.Generator) -> None:
        tried, state = min(features.shape[1], _MOST_TRIED), np.random.RandomState(rng.bit_generator)
        # On a few hundred rows, scikit-learn's checks take longer than the tree does.
        with config_context(skip_parameter_validation=True):
            for _ in range(max(self._n_trees // 4, 1) if self._trees else self._n_trees):
                tree = ExtraTreeRegressor(max_features=tried, random_state=state)
                self._trees.append(tree.fit(features, y, check_input=False).tree_)
        del self._trees[: -self._n_trees]

    def _leaves(self, features: Features) -> NDArray[np.intp]:
        """[trees, rows]: where each row lands, with the nodes numbered through the whole forest."""
        leaves: NDArray[np.intp] = np.array([tree.apply(features) for tree in self._trees])
        leaves += self._first_nodes[:-1, None]
        return leaves

    def _add(self, features: Features, y: Floats) -> None:
        leaves = self._leaves(features).ravel()
        self._sums += np.bincount(leaves, np.tile(y, len(self._trees)), len(self._sums))
        self._counts += np.bincount(leaves, minlength=len(self._counts))
        self._values = self._sums / np.maximum(self._counts, 1)
        self._known = np.concatenate([self._known, features])
