"""What every optimizer promises, checked through the public interface."""

import math
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest

from hpo_mongo import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    Domain,
    Trials,
    anneal,
    auto,
    fmin,
    gp,
    grid,
    hp,
    mix,
    qmc,
    rand,
    roar,
    smac,
    space_eval,
    tpe,
)
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import AllTrialsFailed, InvalidArgument

ALGORITHMS = {
    "rand": rand.suggest,
    "tpe": tpe.suggest,
    "gp": gp.suggest,
    "auto": auto.suggest,
    "smac": smac.suggest,
    "smac-racing": partial(smac.suggest, seeds=2),
    "roar": roar.suggest,
    "roar-racing": partial(roar.suggest, instances=["a", "b"]),
    "grid": partial(grid.suggest, resolution=40),
    "qmc": qmc.suggest,
    "anneal": anneal.suggest,
    "mix": partial(mix.suggest, p_suggest=[(0.3, anneal.suggest), (0.7, tpe.suggest)]),
}
LEARNERS = ["tpe", "gp", "auto", "smac", "anneal", "mix"]
INDEPENDENT = ["rand", "roar"]  # plain draws from the priors, which may repeat
PLANE = {"x": hp.uniform("x", -1, 1), "y": hp.uniform("y", -1, 1)}
SMALL = {"a": hp.int("a", 0, 2), "b": hp.choice("b", [{"c": hp.choice("c", "pq")}, {"d": hp.int("d", 1, 3)}, {}])}


def over(names):
    return pytest.mark.parametrize("algo", [ALGORITHMS[name] for name in names], ids=list(names))


def all_but(*names):
    return over([name for name in ALGORITHMS if name not in names])


every = all_but()


def bowl(point):
    return (point["x"] - 0.3) ** 2 + (point["y"] + 0.5) ** 2


def arbitrary(point):
    return sum(repr(point).encode()) % 17 / 17


def search(algo, n, fn=bowl, space=PLANE, trials=None, seed=0, **options):
    trials = Trials() if trials is None else trials
    fmin(fn, space, algo, n, trials=trials, rstate=np.random.default_rng(seed), verbose=False, **options)
    return trials


def ask(algo, trials, n, space=PLANE, seed=0):
    docs = algo(trials.new_trial_ids(n), Domain(bowl, space), trials, seed)
    trials.insert_trial_docs(docs)
    trials.refresh()
    return trials.trials[len(trials) - len(docs) :]


def runs(docs):
    """What makes each trial differ: its point, and its instance and seed in a race."""
    return [repr((sorted(vals_of(doc).items()), doc["misc"].get("run"))) for doc in docs]


def points(trials, space):
    return [space_eval(space, vals_of(doc)) for doc in trials]


def distinct(docs):
    return len(set(runs(docs))) == len(docs)


@every
def test_every_distribution_keeps_its_range_and_type(algo):
    space = {
        "log": hp.loguniform("log", math.log(1e-6), 0),
        "stepped": hp.quniform("stepped", 0, 10, 2.5),
        "whole": hp.uniformint("whole", -3, 3),
        "size": hp.int("size", 1, 1000, log=True),
        "offset": hp.randint("offset", 5, 9),
        "weighted": hp.pchoice("weighted", [(0.7, "often"), (0.0, "never"), (0.3, "seldom")]),
        "normal": hp.normal("normal", 100, 1),
        "count": hp.qlognormal("count", 2, 1, 1),
    }
    trials = search(algo, 24, arbitrary, space)
    assert len(trials) == 24
    for p in points(trials, space):
        assert 0.999e-6 <= p["log"] <= 1
        assert p["stepped"] in (0, 2.5, 5, 7.5, 10)
        assert [type(p[name]) for name in ("whole", "size", "offset", "count")] == [int, int, int, float]
        assert -3 <= p["whole"] <= 3 and 1 <= p["size"] <= 1000 and 5 <= p["offset"] < 9
        assert p["weighted"] != "never"
        assert 90 < p["normal"] < 110
        assert p["count"] >= 0 and p["count"].is_integer()


@every
def test_only_the_chosen_branch_has_values(algo):
    inner = hp.choice("inner", [hp.int("left", 0, 4), hp.uniform("right", 0, 1)])
    space = hp.choice("outer", [None, inner, [hp.uniform("a", 0, 1), hp.int("b", 0, 2)]])
    shapes = {(0, None): {"outer"}, (1, 0): {"outer", "inner", "left"}, (1, 1): {"outer", "inner", "right"}}
    trials = search(algo, 24, arbitrary, space)
    for vals in map(vals_of, trials):
        assert set(vals) == shapes.get((vals["outer"], vals.get("inner")), {"outer", "a", "b"})
    assert len({frozenset(vals_of(doc)) for doc in trials}) >= 3


@every
def test_a_bound_may_depend_on_another_parameter(algo):
    low = hp.uniform("low", 0, 10)
    space = {"low": low, "high": hp.uniform("high", low, low + 1)}
    trials = search(algo, 20, lambda p: (p["high"] - 4) ** 2, space)
    assert len(trials) == 20
    assert all(p["low"] <= p["high"] <= p["low"] + 1 + 1e-9 for p in points(trials, space))


@every
@pytest.mark.filterwarnings("error")
def test_a_space_of_choices_alone_is_searched(algo):
    trials = search(algo, 16, arbitrary, [hp.choice(label, "pqr") for label in "abcd"])
    assert [len(vals_of(doc)) for doc in trials] == [4] * 16


@every
def test_a_space_without_parameters_runs(algo):
    trials = search(algo, 2, lambda p: p["constant"], {"constant": 3.0})
    assert trials.best_trial["result"]["loss"] == 3.0


@every
@pytest.mark.parametrize("finished", [0, 14])
def test_batches_and_pending_trials_never_share_a_run(algo, finished):
    trials = search(algo, finished) if finished else Trials()
    for size in (6, 1, 5):
        assert len(ask(algo, trials, size, seed=size)) == size
    assert len(trials) == finished + 12 and distinct(trials.trials)
    assert algo([], Domain(bowl, PLANE), trials, 0) == []


@every
def test_results_may_come_in_any_order_or_never(algo):
    trials, rng, running = Trials(), np.random.default_rng(0), []
    for turn in range(24):
        running += ask(algo, trials, 6 - len(running), seed=turn)
        assert len(running) == 6
        doc = running.pop(rng.integers(6))
        if turn % 7 == 3:
            doc["state"] = JOB_STATE_CANCEL
        else:
            doc.update(state=JOB_STATE_DONE, result={"status": "ok", "loss": bowl(vals_of(doc))})
    assert distinct([doc for doc in trials.trials if doc["state"] != JOB_STATE_CANCEL])


@every
def test_failures_of_every_kind_do_not_stop_the_search(algo):
    bad = iter([None, {"status": "fail", "loss": -9.0}, math.nan, math.inf, 1e300] * 2)
    calls = iter(range(24))

    def objective(point):
        result = next(bad, 5.0) if next(calls) % 2 else bowl(point)
        if result is None:
            raise RuntimeError("no luck")
        return result

    trials = search(algo, 24, objective, catch_eval_exceptions=True)
    assert next(calls, None) is None
    assert trials.best_trial["result"]["status"] == "ok" and trials.best_trial["result"]["loss"] >= 0
    assert all(abs(value) <= 1 for doc in trials for value in vals_of(doc).values())


@every
@pytest.mark.parametrize("result", [1.0, {"status": "fail"}], ids=["flat", "failing"])
def test_a_history_with_nothing_to_learn_still_gives_new_points(algo, result):
    trials = Trials()
    try:
        search(algo, 16, lambda _: result, trials=trials)
    except AllTrialsFailed:
        assert result != 1.0
    assert len(trials) == 16 and distinct(trials.trials)


@every
def test_several_objectives_constraints_and_pruned_trials_are_accepted(algo):
    def two(point):
        return {"status": "ok", "losses": [bowl(point), point["x"] ** 2], "constraints": [point["y"] - 0.2]}

    def pruned(point):
        return {"status": "pruned" if point["y"] > 0 else "ok", "loss": bowl(point), "step": 1}

    for objective in (two, pruned):
        trials = search(algo, 14, objective)
        assert len(trials) == 14 and distinct(trials.trials)


@every
def test_a_seeded_run_is_the_same_in_one_call_or_many(algo):
    stepwise = Trials()
    for n in (1, 2, 7, 8, 13, 16):
        search(algo, n, trials=stepwise)
    assert runs(stepwise) == runs(search(algo, 16))


@all_but("grid")
def test_another_seed_gives_other_points(algo):
    assert not set(runs(search(algo, 4, seed=1))) & set(runs(search(algo, 4, seed=2)))


@every
def test_a_search_resumes_from_a_pickle_without_repeats(algo):
    trials = pickle.loads(pickle.dumps(search(algo, 12)))
    assert len(search(algo, 18, trials=trials)) == 18 and distinct(trials.trials)


@every
def test_start_points_and_other_algorithms_trials_are_built_on(algo):
    trials = search(rand.suggest, 8, points_to_evaluate=[{"x": 0.0, "y": 7.0}])
    search(algo, 16, trials=trials)
    assert len(trials) == 17 and distinct(trials.trials)
    assert all(abs(vals_of(doc)["y"]) <= 1 for doc in trials.trials[1:])


@every
def test_an_edited_space_is_searched_as_it_now_is(algo):
    def objective(point):
        return point["x"] ** 2 + (point["kind"] != "b")

    before = {"x": hp.uniform("x", -1, 1), "kind": hp.choice("kind", "abc"), "old": hp.uniform("old", 0, 1)}
    after = {"x": hp.uniform("x", 0, 3), "kind": hp.choice("kind", "dba"), "new": hp.int("new", 1, 4)}
    trials = search(algo, 12, objective, before)
    search(algo, 24, objective, after, trials)
    assert len(trials) == 24
    for doc, point in zip(trials.trials[12:], points(trials.trials[12:], after), strict=True):
        assert set(vals_of(doc)) == {"x", "kind", "new"} and 0 <= point["x"] <= 3
        assert doc["result"]["loss"] == objective(point)
    assert objective(trials.best_params) == pytest.approx(trials.best_trial["result"]["loss"])


@all_but(*INDEPENDENT)
def test_a_discrete_space_is_used_up_before_any_repeat(algo):
    trials = search(algo, 40, arbitrary, SMALL)
    made = runs(trials)
    assert len({repr(point) for point in points(trials, SMALL)}) == 18
    assert len(set(made[: len(set(made))])) == len(set(made))


@over(LEARNERS)
def test_learners_beat_random_search(algo):
    # The best of 40 random points is under 0.006 one time in six.
    best = [min(search(algo, 40, seed=seed).losses()) for seed in range(5)]
    assert np.median(best) < 0.006


@over(LEARNERS)
def test_learners_favour_the_better_branch(algo):
    space = hp.choice("kind", [(kind, hp.uniform(f"x{kind}", 0, 1)) for kind in range(4)])
    trials = search(algo, 40, lambda p: (p[0] != 2) + (p[1] - 0.4) ** 2, space)
    assert Counter(vals_of(doc)["kind"] for doc in trials.trials[15:])[2] > 12


@over(LEARNERS)
def test_learners_leave_a_region_that_fails(algo):
    trials = search(algo, 50, lambda p: math.nan if p["x"] < 0 else bowl(p))
    assert sum(vals_of(doc)["x"] < 0 for doc in trials.trials[20:]) < 10


@every
def test_an_unknown_option_is_refused(algo):
    with pytest.raises(TypeError, match="no_such_option"):
        search(partial(algo, no_such_option=1), 1)


@pytest.mark.parametrize(
    ("module", "option", "value"),
    [
        (tpe, "quantile", 1.5),
        (tpe, "n_EI_candidates", 0),
        (gp, "kernel", "cubic"),
        (gp, "acquisition", "luck"),
        (gp, "random_share", 2),
        (smac, "n_trees", 1),
        (smac, "acquisition", "luck"),
        (smac, "instances", []),
        (smac, "instances", "abc"),
        (smac, "instances", [1, 1]),
        (smac, "instances", iter([1, 2])),
        (smac, "instances", [(np.arange(3), np.arange(3, 5))]),
        (roar, "instances", [object()]),
        (roar, "seeds", 0),
        (roar, "seeds", [0.5]),
        (grid, "resolution", 0),
        (grid, "resolution", 2.5),
        (grid, "resolution", {"z": 3}),
        (anneal, "avg_best_idx", 0.5),
        (anneal, "shrink_coef", -1),
        (mix, "p_suggest", []),
        (mix, "p_suggest", [(0.5, rand.suggest)]),
        (mix, "p_suggest", [(rand.suggest, 1.0)]),
        (mix, "p_suggest", [(1.5, rand.suggest), (-0.5, tpe.suggest)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_named_before_any_trial_runs(module, option, value):
    trials = Trials()
    with pytest.raises(InvalidArgument, match=option):
        search(partial(module.suggest, **{option: value}), 1, trials=trials)
    assert len(trials) == 0
