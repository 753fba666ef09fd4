"""What the Gaussian-process optimizers do beyond the contract that all optimizers share."""

import itertools
from functools import partial

import numpy as np
import pytest
from support.histories import bowl, cube, history_of, proposals, random_history, search
from threadpoolctl import threadpool_info, threadpool_limits

from hpo_mongo import JOB_STATE_RUNNING, gp, hp
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.optimizers.auto import Auto
from hpo_mongo.optimizers.bayes import Bayes
from hpo_mongo.optimizers.observations import observe
from hpo_mongo.optimizers.tpe import TPE
from hpo_mongo.space import Space


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "rbf"}, {"acquisition": "pi"}, {"acquisition": "ucb"}, {"n_samples": 3}],
    ids=str,
)
def test_every_variant_closes_in_on_a_minimum(options):
    # The best of 30 random points is this good one time in 140.
    assert min(search(bowl, cube(4), 30, partial(gp.suggest, **options)).losses()) < 0.007


def test_improvement_per_second_prefers_the_cheaper_of_two_equal_sides():
    def cost(acquisition, dear):
        history = random_history(
            12, result=lambda x: (x[0] - 0.3) ** 2, duration=lambda x: 1000 ** abs(x[1] - 1 + dear)
        )
        x = [proposals(Bayes(history.space, acquisition=acquisition), history, seed=seed)[0, 1] for seed in range(4)]
        return np.abs(np.array(x) - 1 + dear).mean()

    assert max(cost("ei_per_second", dear) for dear in (0, 1)) < 0.2
    assert max(cost("ei", dear) for dear in (0, 1)) >= 0.5


@pytest.mark.parametrize("distort", [lambda y: y, lambda y: np.exp(4 * y)], ids=["plain", "long-tailed"])
def test_the_warp_is_learned_from_the_losses(distort):
    space, rng = Space(cube(2)), np.random.default_rng(0)
    x, model = space.sample(rng, 40), GpSurrogate(space)
    smooth = np.sin(4 * x[:, 0]) + x[:, 1]
    # One fixed warp reaches 0.87 on the second.
    assert np.corrcoef(model.fit(x, distort(smooth), rng), smooth)[0, 1] > 0.97


def test_pruned_trials_are_carried_forward_and_never_lead():
    space = Space(cube(1))
    results = [1.0, 1.2, *({"status": "pruned", "loss": loss, "step": step} for loss, step in [(6, 1), (4, 2), (0, 2)])]
    history = history_of(space, np.linspace(0, 1, 5)[:, None], results)
    history.docs[0]["curve"] = [[1, 5.0], [2, 2.0], [3, 1.0]]
    seen = observe(history, 10, np.random.default_rng(0))
    assert dict(zip(seen.rows, seen.losses[:, 0], strict=True)) == pytest.approx({0: 1, 1: 1.2, 2: 2, 3: 3, 4: 1.1})
    assert set(seen.rows[seen.attained]) == {0, 1}


def test_learns_where_to_go_from_pruned_trials_alone():
    history = random_history(25, result=lambda x: {"status": "pruned", "loss": bowl(x), "step": 1})
    assert bowl(proposals(Bayes(history.space), history)[0]) < 0.01


def test_failures_that_strike_anywhere_do_not_hide_the_minimum():
    rng = np.random.default_rng(0)
    trials = search(lambda x: {"status": "fail"} if rng.random() < 0.3 else bowl(x), cube(3), 45)
    assert trials.best_trial["result"]["loss"] < 0.002


@pytest.mark.parametrize("objectives", [1, 3])
def test_a_long_history_is_cut_to_capacity_and_keeps_its_best_and_newest(objectives):
    history = random_history(2500, 3, lambda x: {"losses": [bowl(x) + 0.01 * i * x[i] for i in range(objectives)]})
    rows = observe(history, 100, np.random.default_rng(0)).rows
    assert len(set(rows)) == 100
    assert {history.loss.argmin(), len(history) - 1} <= set(rows)


@pytest.mark.parametrize(
    "results",
    [
        [np.inf] * 7 + [1.0],
        [-np.inf, np.inf] * 4,
        [1e308, -1e308, 0, 1, 2, 3, 4, 5],
        [1 + i * 2e-16 for i in range(8)],
        [5e-324 * i for i in range(8)],
        [{"losses": [i, 1.0]} for i in range(7)] + [{"loss": 0.0}],
        [
            {"loss": 1.0, "constraints": c}
            for c in ([1, 2], [np.nan, 0], [np.inf, -np.inf], [3], None, "no", [[1], 2], [])
        ],
        [{"status": "pruned", "loss": np.inf, "step": 1}] * 4 + [1.0, 2.0, np.inf, {"status": "fail"}],
    ],
    ids=["infinite", "both-infinities", "huge", "last-bit", "tiny", "missing-objective", "odd-constraints", "diverged"],
)
@pytest.mark.filterwarnings("error")
def test_odd_results_still_give_valid_new_points(results):
    space = Space(cube(2))
    history = history_of(space, space.sample(np.random.default_rng(0), 8), results)
    x = proposals(Auto(space), history, 3)
    assert x.shape == (3, 2) and ((x >= 0) & (x <= 1)).all() and not history.is_seen(x).any()


@pytest.mark.parametrize(
    "space",
    [
        [hp.choice("only", [1])],
        [hp.choice("only", [hp.uniform("x", 0, 1)])],
        [hp.choice("wide", range(900))],
        [hp.choice("branch", [hp.uniform(f"x{i}", 0, 1) for i in range(200)])],
        [*cube(400), *(hp.choice(f"c{i}", range(4)) for i in range(100))],
    ],
    ids=["one-point", "one-branch", "many-options", "many-branches", "500-parameters"],
)
@pytest.mark.filterwarnings("error")
def test_odd_spaces_are_searched(space):
    trials = search(sum, space, 14)
    assert len(trials) == 14
    assert len({repr(vals_of(doc)) for doc in trials}) == min(14, Space(space).size)


def test_models_run_on_one_thread_and_restore_the_callers_setting():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Watched(GpSurrogate):
        def fit(self, *args):
            during.append(threads())
            return super().fit(*args)

    during, history = [], random_history(12)
    with threadpool_limits(2, "blas"):
        before = threads()
        proposals(Bayes(history.space, Watched), history)
        assert (during, threads()) == ([{1}], before)


def chosen_by_auto(monkeypatch, history):
    for kind in (Bayes, TPE):
        monkeypatch.setattr(kind, "propose", lambda self, *_: [type(self)])
    optimizer = Auto(history.space)
    return {optimizer.propose(history, 1, np.random.default_rng(seed))[0] for seed in range(12)}


@pytest.mark.parametrize(
    ("n", "fields", "running", "expected"),
    [
        (20, {"duration": 1e-5}, 0, Bayes),
        (20, {"duration": 1e-5, "owner": ["host:1"]}, 0, TPE),
        (20, {"duration": 0.05, "owner": ["host:1"]}, 2, Bayes),
        (20, {"duration": 0.05, "owner": ["host:1"]}, 64, TPE),
        (20, {"duration": 60.0, "owner": ["host:1"]}, 64, Bayes),
        (1500, {}, 0, TPE),
    ],
    ids=["serial", "instant", "few-slots", "many-slots", "slow-trials", "long-history"],
)
def test_auto_turns_to_tpe_only_when_the_process_costs_too_much(monkeypatch, n, fields, running, expected):
    falling = itertools.count(0, -1)
    history = random_history(n + running, result=lambda _: next(falling), **fields)
    for doc in history.docs[n:]:
        doc["state"] = JOB_STATE_RUNNING
    history.sync(list(history.docs), audit=True)
    assert chosen_by_auto(monkeypatch, history) == {expected}


@pytest.mark.parametrize(("since_best", "expected"), [(1, {Bayes}), (9, {Bayes, TPE})])
def test_auto_shares_the_trials_with_tpe_while_the_best_stands(monkeypatch, since_best, expected):
    space = Space(cube(2))
    losses = np.abs(np.arange(20) - (19 - since_best))
    assert (
        chosen_by_auto(monkeypatch, history_of(space, space.sample(np.random.default_rng(0), 20), losses)) == expected
    )


@pytest.mark.parametrize(
    "option", [{"n_samples": -1}, {"n_samples": 2.5}, {"kappa": -1}, {"n_startup_jobs": -1}], ids=str
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InvalidArgument, match=next(iter(option))):
        search(bowl, cube(1), 1, partial(gp.suggest, **option))
