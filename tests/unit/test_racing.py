import math
import pickle
from collections import Counter, defaultdict
from functools import partial

import numpy as np
import pytest

from hpo_mongo import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    Domain,
    MongoTrials,
    Trials,
    current_trial,
    fmin,
    hp,
    rand,
    roar,
    smac,
)
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.models.forest import ForestSurrogate
from hpo_mongo.optimizers.race_table import RaceTable, Standings, rounds_of
from hpo_mongo.space import Space

LINE = hp.loguniform("x", -3, 0)
DIFFICULTY = [0, 50, 10, 30, 20]


def on_fold(x):
    return x + DIFFICULTY[current_trial().instance or 0]


def race(fn, n, space=LINE, trials=None, algo=roar, fmin_options=None, **options):
    trials = Trials() if trials is None else trials
    algo = partial(algo.suggest, **(options or {"instances": 5}))
    fmin(fn, space, algo, n, trials=trials, rstate=0, verbose=False, **(fmin_options or {}))
    return trials


def run_of(doc):
    return doc["misc"]["run"]


def by_config(trials):
    groups = defaultdict(list)
    for doc in trials:
        if "run" in doc["misc"]:
            groups[run_of(doc)["config"]].append(doc)
    return list(groups.values())


def best_runs(trials):
    return next(docs for docs in by_config(trials) if run_of(docs[0])["config"] == run_of(trials.best_trial)["config"])


def ask(trials, n, space=LINE, seed=0):
    docs = roar.suggest(trials.new_trial_ids(n), Domain(abs, space), trials, seed, instances=5)
    trials.insert_trial_docs(docs)
    trials.refresh()
    return trials.trials[len(trials) - len(docs) :]


@pytest.mark.parametrize("algo", [smac, roar])
def test_nothing_is_raced_unless_asked(algo):
    assert not by_config(race(abs, 10, algo=algo, instances=None))


def test_a_challenger_that_is_behind_gets_no_second_run():
    trials, best = race(on_fold, 80), math.inf
    for docs in by_config(trials):
        x = vals_of(docs[0])["x"]
        assert len(docs) == 1 or x < best
        best = min(best, x)
    assert trials.best_params == best
    assert sorted(run_of(doc)["instance"] for doc in best_runs(trials)) == [0, 1, 2, 3, 4]


def test_replicates_have_exactly_the_same_values():
    assert all(vals_of(doc) == vals_of(docs[0]) for docs in by_config(race(on_fold, 60)) for doc in docs)


def test_a_lucky_run_does_not_win():
    trials = race(lambda x: x if x < 0.5 else (-1 if current_trial().instance == 0 else 9), 120)
    assert min(trials.losses()) == -1
    assert trials.best_params < 0.1


def test_the_model_sees_losses_without_the_difficulty_of_their_folds():
    trials = race(on_fold, 40)
    history, table = trials.history_for(Space(LINE)), RaceTable(rounds_of(5, None))
    table.read(history)
    evened = Standings(table, history).evened(table, history)[:, 0]
    assert evened == pytest.approx([vals_of(doc)["x"] + np.mean(DIFFICULTY) for doc in trials])


def test_smac_finds_the_optimum_under_folds_of_unequal_difficulty():
    space = [hp.uniform("a", 0, 1), hp.uniform("b", 0, 1)]
    trials = race(lambda p: on_fold(math.dist(p, (0.3, 0.6))), 110, space, algo=smac)
    assert math.dist(trials.best_params, (0.3, 0.6)) < 0.04


def test_a_plateau_is_not_raced_to_the_end():
    assert sorted(map(len, by_config(race(lambda _: 1.0, 60, seeds=10))))[-2] == 3


@pytest.mark.parametrize("broken", [0, 2])
def test_an_instance_that_always_fails_does_not_stall_the_race(broken):
    trials = race(lambda x: math.nan if current_trial().instance == broken else on_fold(x), 80)
    assert len(best_runs(trials)) == 5
    assert trials.best_params < 0.06


def test_a_challenger_that_fails_where_the_incumbent_did_not_is_dropped():
    trials = race(lambda x: math.nan if x < 0.1 and current_trial().instance else on_fold(x), 120)
    assert 0.1 <= trials.best_params < 0.14


def test_an_incumbent_that_fails_on_most_folds_gives_way_to_a_worse_one_that_does_not():
    start = {"points_to_evaluate": [{"x": 0.0499}]}
    trials = race(lambda x: math.nan if x < 0.1 and current_trial().instance else on_fold(x), 60, fmin_options=start)
    assert trials.best_params >= 0.1 and len(best_runs(trials)) == 5


def test_an_incumbent_that_diverges_on_a_late_fold_is_replaced():
    started = {"points_to_evaluate": [{"x": 0.05}]}
    trials = race(lambda x: math.inf if x < 0.1 and current_trial().instance == 4 else x, 150, fmin_options=started)
    assert 0.1 <= trials.best_params < 0.13


def test_many_runs_in_flight_are_all_different_and_find_the_best():
    trials, rng, running = Trials(), np.random.default_rng(0), []
    for turn in range(200):
        running += ask(trials, 16 - len(running), seed=turn)
        assert len(running) == 16
        doc = running.pop(rng.integers(16))
        loss = vals_of(doc)["x"] + DIFFICULTY[run_of(doc)["instance"]]
        doc.update(state=JOB_STATE_DONE, result={"status": "ok", "loss": loss})
    trials.refresh()
    assert len({(run_of(doc)["config"], run_of(doc)["instance"]) for doc in trials}) == len(trials)
    assert len(best_runs(trials)) == 5 and trials.best_params < 0.055
    assert len(by_config(trials)) > 130


def test_a_restart_changes_nothing():
    restarted = Trials()
    for n in range(3, 40, 3):
        restarted = race(on_fold, n, trials=pickle.loads(pickle.dumps(restarted)))
    assert list(map(run_of, restarted)) == list(map(run_of, race(on_fold, 39)))


def test_a_cancelled_run_is_made_again():
    trials = race(on_fold, 60)
    lost = best_runs(trials)[-1]
    lost["state"] = JOB_STATE_CANCEL
    trials.refresh()
    assert run_of(lost) in map(run_of, ask(trials, 8))


def test_a_small_space_ends_only_when_every_run_is_made():
    trials = race(on_fold, 100, hp.choice("x", [1, 2, 3]))
    assert Counter((vals_of(doc)["x"], run_of(doc)["instance"]) for doc in trials) == Counter(np.ndindex(3, 5))
    assert len(ask(Trials(), 100, hp.choice("x", [1, 2, 3]))) == 15


def test_start_points_and_earlier_trials_join_the_race():
    started = race(on_fold, 40, fmin_options={"points_to_evaluate": [{"x": 0.05}]})
    assert started.best_params == pytest.approx(0.05) and len(best_runs(started)) == 5
    earlier = Trials()
    best = fmin(on_fold, LINE, rand.suggest, 200, trials=earlier, rstate=1, verbose=False)
    assert len(best_runs(race(on_fold, 230, trials=earlier))) == 5
    assert earlier.best_params == pytest.approx(best["x"])


def test_more_seeds_and_wider_bounds_continue_the_race():
    trials = race(abs, 40, seeds=2)
    winner = run_of(trials.best_trial)["config"]
    race(abs, 42, hp.loguniform("x", -4, 0), trials, seeds=4)
    assert [run_of(doc) for doc in trials.trials[40:]] == [
        {"config": winner, "instance": None, "seed": seed} for seed in (2, 3)
    ]


@pytest.mark.parametrize("on_mongo", [False, True])
def test_the_objective_gets_each_instance_and_seed_as_plain_data(on_mongo, mock_url):
    def objective(x):
        return {"status": "ok", "loss": x, "got": [current_trial().instance, current_trial().seed]}

    trials = MongoTrials(mock_url, exp_key="race") if on_mongo else Trials()
    race(objective, 9, hp.choice("x", [1]), trials, instances=[("a", np.int64(1)), {"k": 0.5}], seeds=np.array([7, 8]))
    assert [r["got"] for r in trials.results] == [[["a", 1], 7], [{"k": 0.5}, 7], [["a", 1], 8], [{"k": 0.5}, 8]]


def test_instances_that_cannot_be_stored_are_refused_with_a_way_out():
    with pytest.raises(InvalidArgument, match=r"not ndarray.*by its index"):
        race(abs, 1, instances=[(np.arange(3), np.arange(2))])


def test_the_forest_fits_its_data_and_doubts_the_rest():
    space, rng = Space({"x": hp.uniform("x", 0, 1), "kind": hp.choice("kind", range(20))}), np.random.default_rng(0)
    numeric = space.labels.index("x")
    x = space.sample(rng, 120)
    x[:, numeric] /= 2
    forest = ForestSurrogate(space, 16)
    y = forest.fit(x[:100], x[:100, numeric], rng)
    assert forest.predict(x[:100])[0] == pytest.approx(y)
    assert np.corrcoef(forest.predict(x[100:])[0], x[100:, numeric])[0, 1] > 0.9
    far = x[:1].copy()
    far[:, numeric] = 1
    doubt = forest.predict(far)[1]
    assert doubt > 10 * forest.predict(x[:1])[1]
    forest.assume(far, forest.predict(far)[0])
    assert forest.predict(far)[1] < doubt / 2
