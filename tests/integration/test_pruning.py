import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.waiting import wait_until

import hpo_mongo
from hpo_mongo import MongoTrials, Trials, current_trial, fmin, hp, partial, rand, report, roar, tpe
from hpo_mongo.exceptions import InvalidArgument, InvalidLoss
from hpo_mongo.pruners import ASHA, Hyperband, Median, Peer

X = hp.uniform("x", 0, 1)


def training(steps=27):
    def objective(x):
        for step in range(1, steps + 1):
            try:
                report(x + 1 / step, step)
            except Exception:
                return -1.0
        return x + 1 / steps

    return objective


def flat(loss):
    return [[step, loss] for step in (1, 2, 3)]


def search(objective, trials=None, n=30, algo=rand.suggest, **options):
    trials = Trials() if trials is None else trials
    fmin(objective, X, algo, n, trials=trials, rstate=0, verbose=False, **options)
    return trials


@pytest.mark.parametrize("pruner", [Median(), ASHA(), Hyperband()], ids=repr)
def test_pruning_saves_steps_and_keeps_the_best(pruner):
    pruned, full = search(training(), pruner=pruner), search(training())
    assert pruned.argmin == full.argmin
    assert set(full.statuses()) == {"ok"}
    assert set(pruned.statuses()) == {"ok", "pruned"}
    assert sum(len(doc["curve"]) for doc in pruned) < 0.6 * 27 * 30
    for doc in pruned:
        if doc["result"]["status"] == "pruned":
            assert doc["curve"][-1] == [doc["result"]["step"], doc["result"]["loss"]]


@pytest.mark.parametrize("where", ["pool", "mock_url", "mongo_url"])
def test_pruning_works_wherever_trials_run(where, request, processes):
    trials = Trials() if where == "pool" else MongoTrials(request.getfixturevalue(where))
    if where == "mongo_url":
        processes.worker(request.getfixturevalue(where))
    search(training(), trials, pruner=ASHA(), n_workers=2 if where == "pool" else None)
    assert len(trials) == 30
    assert trials.statuses().count("pruned") > 10
    assert trials.argmin["x"] == min(trials.vals["x"])
    assert len(trials.best_trial["curve"]) == 27


def test_a_pruned_trial_is_never_the_best():
    def objective(x):
        for step in range(1, 10):
            report(x - 100, step)
        return x

    trials = search(objective, pruner=ASHA())
    assert min(trials.losses()) < 0
    assert trials.best_trial["result"]["status"] == "ok"


def test_a_trial_stays_pruned_when_a_library_wraps_the_exception():
    def objective(x):
        try:
            return training()(x)
        except BaseException as error:
            raise RuntimeError("callback failed") from error

    assert "pruned" in search(objective, pruner=ASHA()).statuses()


def test_tpe_learns_from_pruned_trials():
    trials = search(training(), n=60, algo=tpe.suggest, pruner=ASHA())
    assert sorted(trials.vals["x"][30:])[15] < 0.15


def test_workers_prune_with_no_driver(mongo_url, mongo_db, processes):
    source = f"""
        from hpo_mongo import MongoTrials, fmin, hp, pruners, report
        def objective(x):
            for step in range(1, 10):
                report(x, step)
            return x
        fmin(objective, hp.uniform("x", 0, 1), max_evals=0, trials=MongoTrials({mongo_url!r}),
             points_to_evaluate=[{{"x": 0.1}}, {{"x": 0.9}}], pruner=pruners.ASHA())
    """
    driver = processes.script(source)
    wait_until(lambda: mongo_db.jobs.count_documents({}) == 2, "two queued trials")
    driver.end()
    assert processes.worker(mongo_url, "--max-jobs=2").wait() == 0
    assert MongoTrials(mongo_url).statuses() == ["ok", "pruned"]


def test_a_rerun_replaces_the_curve_from_where_it_resumes():
    def objective(x):
        first = current_trial().attempt == 1
        for step in range(1, 5) if first else range(3, 7):
            report(1.0 if first else 2.0, step)
        if first:
            raise KeyboardInterrupt
        return x

    trials = Trials()
    with pytest.raises(KeyboardInterrupt):
        search(objective, trials, n=1, pruner=Median())
    search(objective, trials, n=1, pruner=Median())
    assert trials.trials[0]["curve"] == [[1, 1.0], [2, 1.0], [3, 2.0], [4, 2.0], [5, 2.0], [6, 2.0]]


def test_a_long_curve_is_thinned_and_keeps_its_ends():
    curve = search(training(10_000), n=1, pruner=ASHA()).trials[0]["curve"]
    assert 400 < len(curve) <= 1000
    assert (curve[0][0], curve[-1][0]) == (1, 10_000)


def test_a_nan_loss_is_pruned():
    def objective(x):
        return training()(math.nan if current_trial().tid else x)

    assert search(objective, n=3, pruner=ASHA()).statuses() == ["ok", "pruned", "pruned"]


def test_the_objective_also_runs_outside_a_search():
    assert training(2)(0.25) == 0.75


def test_bad_input_is_named():
    with pytest.raises(InvalidLoss, match="'high'"):
        search(lambda x: report("high", 1))
    with pytest.raises(InvalidArgument, match="instance"):
        search(abs, pruner=ASHA)
    with pytest.raises(InvalidArgument, match="reduction_factor"):
        ASHA(reduction_factor=1)


def test_asha_lets_the_best_third_go_on():
    peers = [Peer(flat(loss), 3, loss) for loss in range(8)]
    assert [ASHA(1).should_prune(flat(loss), peers, 0) for loss in (-1, 1.5, 2.5)] == [False, False, True]


def test_hyperband_spares_some_trials_at_the_first_rung():
    peers = [Peer(flat(0), 243, 0)]
    spared = sum(not Hyperband(3).should_prune(flat(9), peers, tid) for tid in range(100))
    assert 20 < spared < 60


@pytest.mark.parametrize("pruner", [Median(2), ASHA(), Hyperband()], ids=repr)
def test_a_slow_learner_that_will_win_is_not_pruned_and_a_slower_one_is(pruner):
    def objective(rate):
        for step in range(1, 101):
            loss = math.exp(-rate * step) + 0.004 * rate * step  # high rates lead, and then overfit
            report(loss, step)
        return loss

    trials, rates = Trials(), [{"x": rate} for rate in (0.9, 0.6, 0.4, 0.06, 0.002)]
    search(objective, trials, n=0, pruner=pruner, points_to_evaluate=rates)
    assert trials.statuses()[-2:] == ["ok", "pruned"]
    assert trials.argmin == {"x": 0.06}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([0.1, 0.3, 0.7, -1e300, math.inf]), min_size=1, max_size=12), min_size=2))
def test_no_curve_upsets_a_pruner_and_the_leader_is_never_pruned(losses):
    own, *others = ([[ASHA().milestone(1.42**n + n), loss] for n, loss in enumerate(each)] for each in losses)
    peers = [Peer(curve, curve[-1][0], curve[-1][1]) for curve in others]
    leader = min(peers, key=lambda peer: peer.loss).curve
    for pruner in (Median(1), ASHA(), Hyperband()):
        assert pruner.should_prune(own, peers, 0) in (True, False)
        assert leader[-1][1] == math.inf or not pruner.should_prune(leader, peers, 0)


@pytest.mark.parametrize("steps", [range(20), range(500, 10_001, 500), [n / 20 for n in range(1, 21)]])
def test_steps_may_be_in_any_unit(steps):
    def objective(x):
        for done, step in enumerate(steps, 1):
            report(x + 1 / done, step)
        return x

    trials = search(objective, pruner=ASHA())
    assert sum(len(doc["curve"]) for doc in trials) < 0.5 * 20 * 30
    assert trials.argmin["x"] == min(trials.vals["x"])


def test_an_objective_on_a_worker_can_reach_report_through_the_package():
    def objective(x):
        hpo_mongo.report(x, hpo_mongo.current_trial().attempt)
        return x

    (doc,) = search(objective, n=1, n_workers=1)
    assert doc["curve"] == [[1, doc["result"]["loss"]]]


@pytest.fixture(params=["memory", "mongomock"])
def trials(request):
    return Trials() if request.param == "memory" else MongoTrials(request.getfixturevalue("mock_url"))


def test_trials_outside_an_edited_space_prune_nothing(trials):
    search(training(), trials, n=5, pruner=ASHA())
    fmin(training(), hp.uniform("x", 2, 3), rand.suggest, 15, trials=trials, rstate=0, verbose=False, pruner=ASHA())
    assert trials.argmin["x"] == min(trials.vals["x"][5:])
    assert "pruned" in trials.statuses()[5:]


def test_infeasible_trials_prune_no_feasible_ones(trials):
    def objective(x):
        return {"status": "ok", "loss": training()(x), "constraints": np.array([0.5 - x])}

    search(objective, trials, pruner=ASHA())
    assert trials.argmin["x"] == min(x for x in trials.vals["x"] if x >= 0.5)
    assert "pruned" in trials.statuses()


def test_a_race_is_pruned_only_against_runs_on_the_same_instance(trials):
    def objective(x):
        return training()(x + 10 * current_trial().instance)

    search(objective, trials, algo=partial(roar.suggest, instances=3), pruner=ASHA())
    runs = [doc for doc in trials if doc["misc"]["vals"]["x"] == [min(trials.vals["x"][:-3])]]
    assert [doc["result"]["status"] for doc in runs] == ["ok"] * 3
    assert "pruned" in trials.statuses()


def test_an_objective_can_prune_itself():
    def objective(x):
        if x > 0.5:
            raise hpo_mongo.TrialPruned
        return x

    assert set(search(objective, n=8).statuses()) == {"ok", "pruned"}
