"""What TPE does beyond the contract that all optimizers share."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support.histories import bowl, cube, history_of, proposals, random_history, search

from hpo_mongo import JOB_STATE_NEW, hp, tpe
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.models.mixture import GaussianMixture
from hpo_mongo.models.parzen import Parzen
from hpo_mongo.optimizers.design import initial_design
from hpo_mongo.optimizers.tpe import TPE
from hpo_mongo.optimizers.tpe_options import Options
from hpo_mongo.space import Space


def next_points(history, count=60, **options):
    """Independent draws of the next single proposal."""
    optimizer = TPE(history.space, **options)
    return np.concatenate([proposals(optimizer, history, seed=seed) for seed in range(count)])


@pytest.mark.parametrize("density", ["parzen", "mixture"])
def test_closes_in_on_a_minimum(density):
    # The best of 80 random points is this good one time in 12.
    algo = partial(tpe.suggest, density=density)
    assert np.median([min(search(bowl, cube(4), 80, algo, seed).losses()) for seed in range(5)]) < 0.015


def test_parameters_are_modelled_jointly():
    # Each option is as good as the other when taken alone, so a model of one parameter at a time is right by chance.
    space = Space([hp.choice("a", range(2)), hp.choice("b", range(2)), hp.uniform("x", 0, 1)])
    x = space.sample(np.random.default_rng(0), 80)
    proposed = next_points(history_of(space, x, (x[:, 0] != x[:, 1]) + 0.01 * x[:, 2]))
    assert np.mean(proposed[:, 0] == proposed[:, 1]) > 0.85


def test_only_the_order_of_losses_matters():
    plain, stretched = random_history(40), random_history(40, result=lambda x: math.exp(40 * bowl(x)) - 1e3)
    np.testing.assert_array_equal(next_points(plain, 5), next_points(stretched, 5))


def test_better_good_trials_weigh_more():
    space = Space(cube(1))
    x = np.array([0.19, 0.2, 0.21, 0.79, 0.8, 0.81, 0.0, 0.02, 0.45, 0.5, 0.55, 0.6, 0.4, 0.98, 1.0])[:, None]
    left_first = next_points(history_of(space, x, range(15)), quantile=0.4)
    right_first = next_points(history_of(space, x, [3, 4, 5, 0, 1, 2, *range(6, 15)]), quantile=0.4)
    assert np.mean(left_first < 0.5) > 0.8 and np.mean(right_first < 0.5) < 0.2


def test_forgetting_follows_a_drifting_objective():
    space = Space(cube(1))
    x = space.sample(np.random.default_rng(0), 120)
    history = history_of(space, x, [*(x[:60, 0] - 0.2) ** 2, *1 + (x[60:, 0] - 0.8) ** 2])
    assert np.median(next_points(history)) == pytest.approx(0.2, abs=0.1)
    assert np.median(next_points(history, linear_forgetting=25)) == pytest.approx(0.8, abs=0.1)


def test_pending_trials_push_new_points_away():
    space = Space(cube(1))
    x = np.linspace(0, 1, 12)[:, None]

    def centre_with_pending_at(place):
        rows = np.concatenate([x, place + np.linspace(-0.02, 0.02, 8)[:, None]])
        history = history_of(space, rows, (rows[:, 0] - 0.5) ** 2)
        for doc in history.docs[len(x) :]:
            doc["state"] = JOB_STATE_NEW
        history.sync(list(history.docs), audit=True)
        return np.median(next_points(history))

    assert centre_with_pending_at(0.45) > centre_with_pending_at(0.55) + 0.05


def test_a_batch_is_more_diverse_than_points_proposed_apart():
    history = random_history(30)
    batches = [proposals(TPE(history.space), history, 8, seed) for seed in range(8)]
    apart = next_points(history, 64).reshape(8, 8, 2)
    assert np.mean([pdist(x).min() for x in batches]) > 1.3 * np.mean([pdist(x).min() for x in apart])


def test_start_up_counts_results_and_not_pending_trials():
    history = random_history(30)
    for doc in history.docs[12:]:
        doc["state"] = JOB_STATE_NEW
    history.sync(list(history.docs), audit=True)
    design = initial_design(history, 1, np.random.default_rng(0))
    np.testing.assert_array_equal(next_points(history, 1, n_startup_jobs=13), design)
    assert not np.array_equal(next_points(history, 1, n_startup_jobs=12), design)


@pytest.mark.parametrize("failure", [{"status": "fail", "loss": 0.0}, math.nan, None], ids=["status", "nan", "raises"])
def test_a_failing_half_is_left_alone(failure):
    def objective(x):
        if x[0] < 0.5 and failure is None:
            raise RuntimeError("diverged")
        return failure if x[0] < 0.5 else (x[0] - 0.75) ** 2

    trials = search(objective, cube(1), 80, tpe.suggest, catch_eval_exceptions=True, loss_threshold=-1)
    assert sum(vals_of(doc)["x0"] >= 0.5 for doc in trials) > 68  # random search gets 40
    assert trials.best_trial["result"]["loss"] < 1e-4


def test_unseen_points_come_first_and_then_good_ones_are_repeated():
    trials = search(sum, [hp.choice(label, range(5)) for label in "abc"], 140, tpe.suggest)
    assert len({repr(vals_of(doc)) for doc in trials.trials[:125]}) == 125
    assert np.mean(trials.losses()[125:]) < 1


def test_a_branch_that_starts_badly_is_still_searched():
    space = hp.choice("model", [("plain", hp.uniform("p", 0, 1)), ("tunable", *cube(3))])

    def objective(point):
        return 0.1 + 0.01 * point[1] if point[0] == "plain" else 4 * bowl(point[1:])

    found = [min(search(objective, space, 70, tpe.suggest, seed).losses()) < 0.1 for seed in range(8)]
    assert sum(found) >= 7


def test_the_odds_of_a_weighted_choice_shape_the_start():
    space = [hp.pchoice("c", [(0.8, 0), (0.2, 1)]), *cube(1)]
    trials = search(sum, space, 20, partial(tpe.suggest, n_startup_jobs=20))
    assert Counter(vals_of(doc)["c"] for doc in trials) == {0: 16, 1: 4}


@pytest.mark.parametrize("space", [hp.randint("s", 10, 14), hp.randint("s", 10, 2**31)], ids=["narrow", "wide"])
def test_whole_numbers_stay_in_range_at_any_width(space):
    trials = search(float, space, 30, tpe.suggest)
    assert len(trials) == 30 and min(trials.losses()) >= 10


@pytest.mark.parametrize(
    ("options", "n_results", "n_good"),
    [({"gamma": 0.25}, 100, 3), ({"gamma": 0.25}, 10**6, 25), ({"quantile": 0.3}, 100, 30), ({}, 10**6, 16)],
)
def test_the_size_of_the_good_set(options, n_results, n_good):
    assert Options(**options).n_good(n_results) == n_good


def test_gamma_and_quantile_exclude_each_other():
    with pytest.raises(InvalidArgument, match="only one"):
        Options(gamma=0.25, quantile=0.1)


def test_more_prior_weight_and_fewer_candidates_explore_more():
    history = random_history(60, 3)

    def mean_loss(**options):
        return np.mean([bowl(x) for x in next_points(history, 100, **options)])

    assert mean_loss(n_EI_candidates=1) > 1.5 * mean_loss()
    assert mean_loss(n_EI_candidates=1, prior_weight=8) > 1.5 * mean_loss(n_EI_candidates=1)


def test_a_long_history_is_scored_against_no_more_trials_than_a_short_one(monkeypatch):
    sizes, score = [], Parzen.score
    monkeypatch.setattr(Parzen, "score", lambda self, *args: sizes.append(len(args[1])) or score(self, *args))
    for n in (200, 3000):
        next_points(random_history(n), 4)
    assert len(set(sizes)) == 1 and sizes[0] < 100


def test_em_recovers_two_clusters_despite_gaps():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal([0.2, 0.7], 0.03, (300, 2)), rng.normal([0.8, 0.4], 0.06, (100, 2))])
    points[1::10, 1] = np.nan
    mixture = GaussianMixture(points, np.ones(400), 2, np.zeros(2))
    np.testing.assert_allclose(mixture.means, [[0.2, 0.7], [0.8, 0.4]], atol=0.02)
    np.testing.assert_allclose(np.sqrt(mixture.variances), [[0.03, 0.03], [0.06, 0.06]], rtol=0.2)
    np.testing.assert_allclose(mixture.odds, [0.75, 0.25], atol=0.01)
