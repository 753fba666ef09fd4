"""Problems for development, so that no optimizer is fitted to the ones in problems.py.

WIDE is the cheap everyday set, EXTRA is more of the same for a second opinion, and `live_problems` fits real models.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from problems import Param, Point, Problem, bbob


def noisy(problem: Problem, width: float) -> Problem:
    return replace(problem, noise=width, family="noisy")


def padded(problem: Problem, floats: int, choices: int = 0) -> Problem:
    """Add parameters that change nothing."""
    idle = [Param(f"idle{i}", "float", 0, 1) for i in range(floats)]
    idle += [Param(f"idle_choice{i}", "choice", choices=("a", "b", "c")) for i in range(choices)]
    return replace(problem, params=(*idle[::2], *problem.params, *idle[1::2]), family="many")


def failing(problem: Problem, fails: Callable[[Point], bool]) -> Problem:
    return replace(problem, loss=lambda p: math.nan if fails(p) else problem.loss(p), family="failing")


def mixed(function: int, instance: int, floats: int, ints: tuple[int, ...], choices: tuple[int, ...]) -> Problem:
    """A BBOB function with some axes cut into ordered levels, and some into shuffled, unordered ones."""
    whole = bbob(function, floats + len(ints) + len(choices), instance)
    rng = np.random.default_rng(instance)
    params, levels = list(whole.params[:floats]), {}
    for axis, count in zip(whole.params[floats:], ints + choices, strict=True):
        values = np.linspace(-4, 4, count)
        if len(params) < floats + len(ints):
            params.append(Param(axis.name, "int", 0, count - 1))
            levels[axis.name] = dict(enumerate(values))
        else:
            params.append(Param(axis.name, "choice", choices=tuple(f"c{i}" for i in range(count))))
            levels[axis.name] = dict(zip(params[-1].choices, rng.permutation(values), strict=True))
    return Problem(
        tuple(params), lambda p: whole.loss({k: levels[k][v] if k in levels else v for k, v in p.items()}), "mixed"
    )


def training(seed: int) -> Problem:
    """Shaped like a network's error: a plateau at chance, a cliff where the rate diverges, and small effects."""
    rng = np.random.default_rng(seed)
    params = (
        Param("rate", "log", 1e-6, 1),
        Param("decay", "log", 1e-8, 1e-1),
        Param("dropout", "float", 0, 0.8),
        Param("layers", "int", 1, 6),
        Param("log_width", "int", 4, 10),
        Param("log_batch", "int", 3, 9),
        Param("solver", "choice", choices=("a", "b", "c")),
        Param("unit", "choice", choices=("p", "q", "r", "s")),
    )
    edge = dict(zip("abc", rng.uniform(-3, -1, 3), strict=True))
    handicap = dict(zip("abcpqrs", rng.exponential(0.04, 7), strict=True))

    def loss(p: Point) -> float:
        margin = edge[p["solver"]] + 0.15 * (p["log_batch"] - 6) - 0.1 * p["layers"] - math.log10(p["rate"])
        size = p["log_width"] + math.log2(p["layers"])
        misfit = (0.15 * (margin - 0.4) ** 2 if margin > 0 else 3) + 2 ** (4 - size)
        misfit += 0.5 * (p["dropout"] - 0.04 * (size - 4)) ** 2 + 0.01 * abs(math.log10(p["decay"]) + 4) ** 1.5
        return 0.05 + 0.85 * math.tanh(misfit + handicap[p["solver"]] + handicap[p["unit"]])

    return Problem(params, loss, "mixed")


def unit(param: Param, value: float) -> float:
    scale = math.log if param.kind == "log" else float
    return (scale(value) - scale(param.low)) / (scale(param.high) - scale(param.low))


def tree(seed: int, shape: dict[str, Any], spread: float = 0.15, scales: float = 0.5) -> Problem:
    """Nested choices. `shape` maps a choice to its options; an option is (numeric parameters, choices below it).

    Every option has a floor, a scale and a tilted bowl of its own, so a branch's first trials say little of its best.
    """
    rng = np.random.default_rng(seed)
    params, parts = [], {}

    def grow(choices: dict[str, Any], when: tuple[str, str] | None) -> None:
        for name, options in choices.items():
            params.append(Param(name, "choice", choices=tuple(f"{name}{i}" for i in range(len(options))), when=when))
            for option, (width, below) in zip(params[-1].choices, options, strict=True):
                kinds = [[("float", 0, 1), ("log", 1e-4, 10), ("int", 1, 12)][i % 3] for i in range(width)]
                own = [Param(f"{option}_{i}", *kind, when=(name, option)) for i, kind in enumerate(kinds)]
                params.extend(own)
                tilt = (np.eye(width) + rng.normal(0, 0.3, (width, width))) * rng.lognormal(0, 0.5, width)
                floor = rng.uniform(0, spread) + spread / (1 + width)
                parts[option] = (own, rng.uniform(0.05, 0.95, width), tilt, floor, rng.lognormal(0, scales))
                grow(below, (name, option))

    def loss(point: Point) -> float:
        total = 0.0
        for own, centre, tilt, floor, scale in (parts[v] for v in point.values() if isinstance(v, str)):
            offset = tilt @ (np.array([unit(p, point[p.name]) for p in own]) - centre)
            total += floor + scale * math.log1p(np.sum(np.abs(offset) ** 1.5))
        return float(total)

    grow(shape, None)
    return Problem(tuple(params), loss, "conditional")


def flat(*widths: int) -> list[tuple[int, dict[str, Any]]]:
    return [(width, {}) for width in widths]


def function_choice(*branches: tuple[int, int, float, float]) -> Problem:
    """Each branch is a BBOB function, given as (function, dimensions, scale, floor)."""
    inner = {f"f{b}": bbob(function, dim, 3 + b) for b, (function, dim, _, _) in enumerate(branches)}
    own = [replace(p, name=f"{k}_{p.name}", when=("f", k)) for k, problem in inner.items() for p in problem.params]

    def loss(point: Point) -> float:
        k = point["f"]
        _, _, scale, floor = branches[int(k[1:])]
        return floor + scale * inner[k].loss({p.name: point[f"{k}_{p.name}"] for p in inner[k].params})

    return Problem((Param("f", "choice", choices=tuple(inner)), *own), loss, "conditional")


NESTED = {"a": [(1, {"b": flat(2, 1, 0)}), (2, {"c": [(1, {"d": flat(1, 2)}), (3, {})]}), (3, {})]}
PIPELINE = {"scale": flat(0, 0, 1), "features": flat(0, 1, 2, 2), "learner": flat(1, 2, 3, 4, 5)}

WIDE: dict[str, Callable[[], Problem]] = {
    "sector-4": lambda: bbob(6, 4, 2),
    "sharp-ridge-7": lambda: bbob(13, 7, 3),
    "schaffer-8": lambda: bbob(17, 8, 4),
    "gallagher-3": lambda: bbob(21, 3, 5),
    "noisy-sphere-6": lambda: noisy(bbob(1, 6, 6), 0.3),
    "noisy-training": lambda: noisy(training(1), 0.08),
    "irrelevant-4-of-20": lambda: padded(bbob(9, 4, 7), 13, 3),
    "sphere-50": lambda: padded(bbob(1, 50, 8), 0),
    "mixed-rastrigin-9": lambda: mixed(3, 9, 3, (5, 9, 17), (3, 4, 6)),
    "discrete-cigar-8": lambda: mixed(12, 10, 0, (3, 4, 6, 6, 8), (2, 3, 5)),
    "training": lambda: training(2),
    "nested": lambda: tree(1, NESTED),
    "unequal-branches": lambda: tree(2, {"m": flat(0, 1, 2, 4, 6)}, spread=0.5),
    "pipeline": lambda: tree(3, PIPELINE),
    "function-choice": lambda: function_choice((1, 2, 0.1, 3), (8, 3, 0.02, 0), (3, 3, 0.1, 1), (10, 2, 1e-3, 2)),
    "failing-sphere-5": lambda: failing(bbob(1, 5, 11), lambda p: p["x0"] + p["x1"] > 1 or abs(p["x2"]) > 4),
}

EXTRA: dict[str, Callable[[], Problem]] = {
    "bueche-5": lambda: bbob(4, 5, 12),
    "slope-12": lambda: bbob(5, 12, 13),
    "discus-5": lambda: bbob(11, 5, 14),
    "griewank-6": lambda: bbob(19, 6, 15),
    "schwefel-4": lambda: bbob(20, 4, 16),
    "gallagher-6": lambda: bbob(22, 6, 17),
    "noisy-nested": lambda: noisy(tree(4, NESTED), 0.15),
    "irrelevant-training": lambda: padded(training(3), 18, 4),
    "categorical-8": lambda: mixed(18, 18, 0, (), (4,) * 8),
    "many-branches": lambda: tree(5, {"m": flat(1, 2, 3, 2, 1, 3, 2, 4, 2, 3)}, spread=0.3),
    "different-scales": lambda: tree(6, {"m": flat(3, 3, 4, 4)}, scales=1.5),
    "failing-training": lambda: failing(training(4), lambda p: p["log_width"] + p["layers"] > 12 or p["rate"] > 0.05),
}

LEARNERS = {
    "svm": (Param("C", "log", 1e-3, 1e3), Param("gamma", "log", 1e-5, 10), Param("epsilon", "log", 1e-3, 1)),
    "tree": (
        Param("max_depth", "int", 1, 20),
        Param("min_samples_leaf", "int", 1, 40),
        Param("max_features", "float", 0.1, 1),
        Param("ccp_alpha", "log", 1e-6, 0.1),
        Param("splitter", "choice", choices=("best", "random")),
    ),
    "neighbours": (
        Param("n_neighbors", "int", 1, 50),
        Param("p", "int", 1, 2),
        Param("weights", "choice", choices=("uniform", "distance")),
    ),
    "ridge": (Param("alpha", "log", 1e-4, 1e4),),
}


def live(file: Path, *learners: str, weighted: bool = False) -> Problem:
    """Holdout error of small regressors on 600 rows. `weighted` also tunes a weight for each column."""
    import pandas as pd
    from sklearn import linear_model, neighbors, svm
    from sklearn.tree import DecisionTreeRegressor

    table = pd.read_csv(file).select_dtypes("number").dropna()
    table = table.sample(min(600, len(table)), random_state=0)
    table = (table - table.mean()) / table.std()
    x, y, cut = table.drop(columns="target").to_numpy(), table["target"].to_numpy(), len(table) // 2
    models = {
        "svm": lambda **options: svm.SVR(max_iter=3000, **options),
        "tree": lambda **options: DecisionTreeRegressor(random_state=0, **options),
        "neighbours": neighbors.KNeighborsRegressor,
        "ridge": linear_model.Ridge,
    }
    weights = [Param(f"weight{i}", "log", 0.03, 3) for i in range(x.shape[1] if weighted else 0)]
    params = LEARNERS[learners[0]]
    if len(learners) > 1:
        own = [replace(p, when=("learner", name)) for name in learners for p in LEARNERS[name]]
        params = (Param("learner", "choice", choices=learners), *own)

    def loss(point: Point) -> float:
        name = point.get("learner", learners[0])
        options = {p.name: int(point[p.name]) if p.kind == "int" else point[p.name] for p in LEARNERS[name]}
        scaled = x * ([point[p.name] for p in weights] or 1)
        with warnings.catch_warnings(action="ignore"):  # the iteration cap keeps bad settings cheap
            predicted = models[name](**options).fit(scaled[:cut], y[:cut]).predict(scaled[cut:])
        return float(np.sqrt(np.mean((predicted - y[cut:]) ** 2)))

    return Problem((*params, *weights), loss, "live")


def live_problems(folder: Path) -> dict[str, Callable[[], Problem]]:
    return {
        "svm-airfoil": lambda: live(folder / "airfoil.csv.gz", "svm"),
        "tree-housing": lambda: live(folder / "california_housing.csv.gz", "tree"),
        "neighbours-energy": lambda: live(folder / "energy_efficiency.csv.gz", "neighbours", weighted=True),
        "any-fish": lambda: live(folder / "fish_toxicity.csv.gz", *LEARNERS),
    }
