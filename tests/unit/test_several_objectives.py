"""Searching for a Pareto front, and under constraints."""

import numpy as np
import pytest
from support.histories import bowl, cube, search

from hpo_mongo import auto, gp, hp, tpe
from hpo_mongo.history import pareto

every = pytest.mark.parametrize(
    ("algo", "n"), [(tpe.suggest, 120), (gp.suggest, 40), (auto.suggest, 40)], ids=["tpe", "gp", "auto"]
)


def front_of(trials):
    return np.array([doc["result"]["losses"] for doc in trials.pareto_front])


def zdt1(x):
    g = 1 + 9 * np.mean(x[1:])
    return {"status": "ok", "losses": [x[0], g * (1 - np.sqrt(x[0] / g))]}


@every
def test_spreads_over_the_front(algo, n):
    # The whole front has 2/3, and 120 random points about 0.1.
    assert pareto.hypervolume(front_of(search(zdt1, cube(4), n, algo)), np.ones(2)) > 0.5


@every
def test_the_units_of_the_objectives_do_not_matter(algo, n):
    def objective(x):
        return {"status": "ok", "losses": [1e-6 * bowl(x), 1e9 * bowl(1 - np.array(x))]}

    front = front_of(search(objective, cube(3), n, algo)) / [1e-6, 1e9]
    assert front.min(axis=0).max() < 0.05 and front.sum(axis=1).min() < 0.26


@every
def test_the_front_is_searched_within_the_constraints(algo, n):
    trials = search(lambda x: zdt1(x) | {"constraints": [0.5 - x[0]]}, cube(3), n, algo)
    assert front_of(trials)[:, 0].min() >= 0.5
    assert pareto.hypervolume(front_of(trials), np.ones(2)) > 0.37  # the feasible front has 0.43
    assert np.mean([result["constraints"][0] <= 0 for result in trials.results[n // 2 :]]) > 0.6


@every
def test_finds_the_optimum_on_the_edge_of_a_small_feasible_region(algo, n):
    def objective(x):
        constraints = [np.hypot(x[0] - 0.8, x[1] - 0.7) - 0.1, 1e4 * (x[2] - 2)]
        return {"status": "ok", "loss": sum(x), "constraints": constraints}

    best = search(objective, cube(3), n, algo).best_trial["result"]
    assert max(best["constraints"]) <= 0
    assert best["loss"] < 1.5 - 0.1 * np.sqrt(2) + 0.05


@every
def test_the_front_may_span_branches(algo, n):
    space = hp.choice("model", [(kind, hp.uniform(kind, 0, 1)) for kind in ("small", "large", "poor")])

    def objective(point):
        waste = (point[1] - 0.3) ** 2
        return {"status": "ok", "losses": np.add({"small": [1, 0], "large": [0, 1], "poor": [2, 2]}[point[0]], waste)}

    assert front_of(search(objective, space, n, algo)).min(axis=0).max() < 0.003
