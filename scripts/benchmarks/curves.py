"""Real learning curves, recorded once for a grid of configurations so that searches over them cost nothing.

    python curves.py DATASETS CACHE      # records every table; the benchmarks that use them also do so on demand

DATASETS holds NAME.csv.gz files, each with a `target` column. A curve is the loss on a held-out third of at most
1,200 rows after each step: a boosting round of LightGBM, or an epoch of scikit-learn's MLP.
"""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from problems import Param, Point, Problem

GRIDS = {
    "lightgbm": {
        "learning_rate": (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5),
        "num_leaves": (2, 4, 8, 16, 32),
        "min_data_in_leaf": (2, 6, 16, 40, 100),
        "feature_fraction": (0.3, 0.6, 1.0),
        "lambda_l2": (0.01, 1.0, 30.0),
    },
    "mlp": {
        "learning_rate_init": (1e-4, 4e-4, 1.6e-3, 6e-3, 0.025, 0.1),
        "hidden_layer_sizes": (4, 12, 36, 108),
        "alpha": (1e-4, 0.01, 0.1, 1.0, 10.0),
        "batch_size": (64, 128, 256),
    },
}
STEPS = {"lightgbm": 100, "mlp": 40}
BINARY = ("credit_approval", "cylinder_bands", "phoneme", "adult", "ionosphere")
TABLES = {
    "lightgbm": (*BINARY, "airfoil", "auto_mpg", "fish_toxicity"),
    "mlp": ("phoneme", "cylinder_bands", "airfoil"),
}


@dataclass(frozen=True)
class Curves:
    params: tuple[Param, ...]
    losses: np.ndarray  # one axis a parameter, then the steps

    def curve(self, point: Point) -> np.ndarray:
        return self.losses[tuple(int(point[p.name]) for p in self.params)]

    def problem(self) -> Problem:
        return Problem(self.params, lambda point: float(self.curve(point)[-1]), "tables")


def split(datasets: Path, name: str) -> tuple[np.ndarray, ...]:
    rows = pd.read_csv(datasets / f"{name}.csv.gz").sample(frac=1, random_state=0).head(1200)
    target = rows.pop("target")
    y = pd.factorize(target)[0] if name in BINARY else ((target - target.mean()) / target.std()).to_numpy()
    numbers = rows.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else pd.factorize(c)[0]).astype(float)
    x = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    cut = 2 * len(x) // 3
    return x[:cut], y[:cut], x[cut:], y[cut:]


def lightgbm_curve(config: dict, binary: bool, x: np.ndarray, y: np.ndarray, *held_out: np.ndarray) -> list[float]:
    import lightgbm

    fixed = {"objective": "binary" if binary else "l2", "verbose": -1, "num_threads": 1, "max_bin": 63}
    booster = lightgbm.Booster(config | fixed, train := lightgbm.Dataset(x, y, params=config | fixed))
    booster.add_valid(train.create_valid(*held_out, params=config | fixed), "held_out")
    return [(booster.update(), booster.eval_valid()[0][2])[1] for _ in range(STEPS["lightgbm"])]


def mlp_curve(config: dict, binary: bool, x: np.ndarray, y: np.ndarray, *held_out: np.ndarray) -> list[float]:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    model = (MLPClassifier if binary else MLPRegressor)(**config, random_state=np.random.RandomState(0))
    (x_test, y_test), curve = held_out, []
    for _ in range(STEPS["mlp"]):
        if binary:
            odds = model.partial_fit(x, y, classes=[0, 1]).predict_proba(x_test)[np.arange(len(y_test)), y_test]
            curve.append(-np.log(odds.clip(1e-12)).mean())
        else:
            curve.append(((model.partial_fit(x, y).predict(x_test) - y_test) ** 2).mean())
    return curve


def load(model: str, name: str, datasets: Path, cache: Path) -> Curves:
    grid, file = GRIDS[model], cache / f"{model}-{name}.npy"
    if not file.exists():
        train, data = {"lightgbm": lightgbm_curve, "mlp": mlp_curve}[model], split(datasets, name)
        configs = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
        curves = np.array([train(config, name in BINARY, *data) for config in configs])
        cache.mkdir(parents=True, exist_ok=True)
        np.save(file, curves.reshape(*map(len, grid.values()), -1))
    return Curves(tuple(Param(label, "int", 0, len(levels) - 1) for label, levels in grid.items()), np.load(file))


if __name__ == "__main__":
    for model, names in TABLES.items():
        for name in names:
            print(
                model, name, load(model, name, Path(sys.argv[1]), Path(sys.argv[2])).losses[..., -1].min(), flush=True
            )
