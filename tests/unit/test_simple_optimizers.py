"""What grid, qmc, anneal and mix each promise beyond the common contract."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from hpo_mongo import Domain, MongoTrials, Trials, anneal, fmin, grid, hp, mix, qmc, rand, space_eval
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import InvalidArgument

CUBE = [hp.uniform(label, 0, 1) for label in "abc"]


def tried(algo, space, n=None, trials=None, fn=lambda _: 0.0, seed=0):
    trials = Trials() if trials is None else trials
    fmin(fn, space, algo, n, trials=trials, rstate=seed, verbose=False)
    return [space_eval(space, vals_of(doc)) for doc in trials]


def test_grid_gives_every_combination_once_and_stops():
    inner = hp.choice("inner", ["p", hp.int("n", 1, 3)])
    space = [hp.choice("outer", ["none", inner, hp.uniform("u", 10, 11)]), hp.quniform("q", 0, 4, 2)]
    expected = itertools.product(["none", "p", 1, 2, 3, 10.0, 10.5, 11.0], [0, 2, 4])
    points = tried(partial(grid.suggest, resolution=3), space)
    assert len(points) == 24 and set(points) == set(expected)


def test_grid_follows_a_parameter_shared_by_two_branches():
    shared = hp.int("shared", 0, 1)
    space = [hp.choice("a", ["x", shared]), hp.choice("b", ["y", shared])]
    points = tried(grid.suggest, space)
    assert len(points) == 7 and set(points) == {("x", "y"), ("x", 0), ("x", 1), (0, "y"), (1, "y"), (0, 0), (1, 1)}


def test_grid_follows_dependent_bounds():
    most = hp.int("most", 1, 5)
    points = tried(grid.suggest, [most, hp.int("some", 0, most)])
    assert sorted(points) == [(most, some) for most in range(1, 6) for some in range(most + 1)]


def test_grid_resolution_by_label_is_even_on_the_parameters_scale():
    space = [hp.float("rate", 1e-4, 1e-1, log=True), hp.int("n", 0, 10**9)]
    points = tried(partial(grid.suggest, resolution={"rate": 4, "n": 2}), space)
    assert np.allclose(sorted(points), list(itertools.product([1e-4, 1e-3, 1e-2, 1e-1], [0, 10**9])), atol=0)
    with pytest.raises(InvalidArgument, match="'n' has 1,000,000,001 values"):
        tried(grid.suggest, space)


def test_grid_is_lazy():
    assert len(set(tried(grid.suggest, [hp.int(f"x{i}", 0, 99) for i in range(100)], 5))) == 5


def test_grid_resumes_and_skips_what_others_tried():
    space, trials = [hp.int("a", 0, 4), hp.choice("b", "xyz")], Trials()
    assert len(set(tried(qmc.suggest, space, 3, trials))) == 3
    tried(grid.suggest, space, 8, trials)
    points = tried(grid.suggest, space, trials=pickle.loads(pickle.dumps(trials)))
    assert len(points) == len(set(points)) == 15


def test_grid_offers_again_what_was_never_stored():
    domain, trials = Domain(sum, CUBE), Trials()
    first, second = (grid.suggest([tid], domain, trials, tid)[0] for tid in (0, 1))
    assert vals_of(first) == vals_of(second)


def test_two_drivers_share_a_grid(mock_url):
    space = [hp.int("a", 0, 5), hp.int("b", 0, 4)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: tried(grid.suggest, space, trials=MongoTrials(mock_url, exp_key="g")), range(2)))
    points = [space_eval(space, vals_of(doc)) for doc in MongoTrials(mock_url, exp_key="g")]
    assert sorted(points) == list(np.ndindex(6, 5))


def test_qmc_puts_one_point_in_every_slice_across_resumes():
    trials = Trials()
    for n in (1, 5, 32):
        trials = pickle.loads(pickle.dumps(trials))
        points = tried(qmc.suggest, CUBE, n, trials, seed=n)
    for column in np.transpose(points):
        assert sorted((column * 32).astype(int)) == list(range(32))


def test_qmc_is_as_even_in_one_batch_and_over_choices():
    space = [hp.choice("kind", range(4)), hp.uniform("x", 0, 1)]
    docs = qmc.suggest(list(range(16)), Domain(sum, space), Trials(), 3)
    assert sorted((vals["kind"], int(vals["x"] * 4)) for vals in map(vals_of, docs)) == list(np.ndindex(4, 4))


def test_anneal_draws_within_the_stated_window_of_the_best():
    algo = partial(anneal.suggest, avg_best_idx=1, shrink_coef=0.5)
    xs = tried(algo, CUBE[0], 30, fn=lambda x: abs(x - 0.5))
    for done in range(6, 30):
        best = min(xs[:done], key=lambda x: abs(x - 0.5))
        assert abs(xs[done] - best) <= 0.5 / (1 + 0.5 * done)


def test_anneal_without_shrinking_keeps_the_whole_range():
    assert np.ptp(tried(partial(anneal.suggest, shrink_coef=0), CUBE[0], 60, fn=abs)[30:]) > 0.8


def test_mix_asks_each_algorithm_by_its_probability():
    calls = []

    def named(name, *args, seed):
        calls.append(name)
        return rand.suggest(*args, seed)

    p_suggest = [(0.2, partial(named, "a")), (0.8, partial(named, "b")), (0, partial(named, "c"))]
    tried(partial(mix.suggest, p_suggest=p_suggest), CUBE, 200)
    assert 25 < calls.count("a") < 55 and "c" not in calls


def test_mix_goes_on_when_one_algorithm_runs_out():
    p_suggest = [(0.9, partial(grid.suggest, resolution=2)), (0.1, rand.suggest)]
    assert len(tried(partial(mix.suggest, p_suggest=p_suggest), CUBE, 20)) == 20
