"""Searches with TPE that hyperopt's users have reported as going wrong."""

import math
import statistics
import tracemalloc

import pytest

from hpo_mongo import Domain, Trials, fmin, hp, partial, tpe

X = hp.uniform("x", 0, 1)


def search(fn, space, max_evals, seed=0, algo=tpe.suggest):
    trials = Trials()
    fmin(fn, space, algo, max_evals, trials=trials, rstate=seed, catch_eval_exceptions=True, verbose=False)
    return trials


def test_pending_trials_do_not_end_the_start_up():
    def proposals(sign):
        algo = partial(tpe.suggest, n_startup_jobs=10)
        trials = search(lambda x: sign * x, X, 5, algo=algo)
        for seed in range(12):
            trials.insert_trial_docs(algo(trials.new_trial_ids(1), Domain(abs, X), trials, seed))
            trials.refresh()
        return trials.vals

    assert proposals(1) == proposals(-1)


def test_no_point_is_repeated_while_others_are_unseen():
    trials = search(sum, [hp.choice(label, range(5)) for label in "abc"], 100)
    assert len(set(zip(*trials.vals.values(), strict=True))) == 100


@pytest.mark.parametrize(
    "fail", [lambda: {"status": "fail", "loss": 0}, lambda: math.nan, lambda: 1 / 0], ids=["status", "nan", "raise"]
)
def test_the_half_that_fails_is_avoided(fail):
    def visits(seed):
        seen = []
        trials = search(lambda x: seen.append(x) or (fail() if x < 0.5 else (x - 0.75) ** 2), X, 100, seed)
        assert trials.argmin["x"] == pytest.approx(0.75, abs=0.02)
        return sum(x < 0.5 for x in seen[20:])

    # Random search would go there 40 times.
    assert statistics.median(map(visits, range(3))) <= 16


@pytest.mark.parametrize(
    ("before", "after", "points"),
    [
        ([hp.choice("c", "ab")], [hp.choice("c", "bc")], {("b",), ("c",)}),
        ([hp.choice("c", "a")], [hp.choice("c", "a"), hp.choice("d", "xy")], {("a", "x"), ("a", "y")}),
        ([hp.int("i", 0, 5)], [hp.int("i", 4, 5)], {(4,), (5,)}),
    ],
)
def test_an_edited_space_that_is_used_up_repeats_only_its_own_points(before, after, points):
    trials, seen = search(lambda point: float(point in points), before, 6), set()
    fmin(lambda point: seen.add(point) or 2.0, after, tpe.suggest, 30, trials=trials, rstate=0, verbose=False)
    assert (len(trials), seen) == (30, points)


def test_randint_keeps_keyword_bounds():
    assert set(search(float, hp.randint("a", low=10, high=14), 30).losses()) == {10, 11, 12, 13}


def test_a_wide_randint_takes_no_memory_for_its_width():
    search(float, hp.randint("seed", 2), 7)  # whatever is imported on first use
    tracemalloc.start()
    try:
        trials = search(float, hp.randint("seed", 2**31), 25)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(trials.vals["seed"])) == 25
    assert peak < 10_000_000
