"""The two kinds of component, and what they are trained on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.utils.validation import has_fit_parameter

from hpo_mongo.automl.plain import Array, Matrix, Model
from hpo_mongo.automl.task import Shape

Params = Mapping[str, Any]


@dataclass(frozen=True)
class Fold:
    """Preprocessed rows to train on, and others to stop early by.

    `y` holds class indices or standardised numbers. `deadline` is a reading of `time.monotonic()`.
    """

    x: Matrix
    y: Array
    weight: Array | None
    x_valid: Matrix
    y_valid: Array
    weight_valid: Array | None
    n_classes: int
    categorical: list[int]
    seed: int
    deadline: float

    def fit(self, estimator: Model) -> Model:
        """Fit a scikit-learn estimator, with the weights if it takes any."""
        if self.weight is not None and has_fit_parameter(estimator, "sample_weight"):
            return estimator.fit(self.x, self.y, sample_weight=self.weight)
        return estimator.fit(self.x, self.y)


def _unknown_cost(params: Params, shape: Shape) -> float:
    return 0.01 + 1e-7 * shape.cells


@dataclass(frozen=True)
class Learner:
    """A family of models and its search space.

    Attributes:
        name: Shown on the leaderboard.
        fit: Takes a point of `space` and a `Fold`. Returns a fitted estimator, or a function from rows to scores.
        space: Maps each parameter to an `hp` expression or a constant.
        cost: Rough seconds for one fold. Measured times correct it as the search goes.
        tasks: Which of "classification" and "regression" it can do.
        features: The feature preprocessors that may precede it.
        scaled: Whether it needs rescaled columns, and so cannot read the codes of categories.
        missing: Whether it takes NaN.
        sparse: Whether it takes sparse matrices.
        anytime: Whether it stops at `Fold.deadline` with a usable model.
    """

    name: str
    fit: Callable[[Params, Fold], Model]
    space: Params = field(default_factory=dict)
    cost: Callable[[Params, Shape], float] = _unknown_cost
    tasks: tuple[str, ...] = ("classification", "regression")
    features: tuple[str, ...] = ("none", "selection", "pca")
    scaled: bool = True
    missing: bool = False
    sparse: bool = False
    anytime: bool = False


@dataclass(frozen=True)
class Preprocessor:
    """A feature preprocessor: `build` gives the transformer, `width` its columns and `cost` its seconds."""

    name: str
    space: Params
    build: Callable[[Params, Shape, int], Model]
    width: Callable[[Params, Shape], int]
    cost: Callable[[Params, Shape], float]
    sparse: bool = False
