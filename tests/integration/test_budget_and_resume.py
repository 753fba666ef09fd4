"""The budget, resuming and failures, on every kind of `Trials`."""

import pickle

import numpy as np
import pytest

from hpo_mongo import JOB_STATE_CANCEL, STATUS_OK, Domain, MongoTrials, Trials, fmin, hp, rand, space_eval, tpe
from hpo_mongo.early_stop import no_progress_loss
from hpo_mongo.exceptions import SpaceChanged

X = hp.uniform("x", 0, 1)


@pytest.fixture(params=["memory", "mongomock"])
def reopen(request, mock_url):
    """Gives the experiment as a new run of the user's script would find it."""
    trials = Trials()
    return (lambda: trials) if request.param == "memory" else lambda: MongoTrials(mock_url, exp_key="key")


def search(trials, fn, max_evals, space=X, **options):
    options = {"algo": tpe.suggest, "rstate": np.random.default_rng(0), "verbose": False} | options
    fmin(fn, space, max_evals=max_evals, trials=trials, **options)
    return trials


def test_max_evals_is_a_total(reopen):
    assert [len(search(reopen(), abs, max_evals)) for max_evals in (3, 5, 5, 2)] == [3, 5, 5, 5]
    assert reopen().tids == [0, 1, 2, 3, 4]


def test_a_seeded_search_in_steps_equals_one_run(reopen):
    for max_evals in range(1, 25):
        trials = search(reopen(), abs, max_evals)
    assert len(set(trials.vals["x"])) == 24
    assert trials.vals == search(Trials(), abs, 24).vals


def test_start_points_run_once_on_top_of_the_budget(reopen):
    for _ in range(2):
        trials = search(reopen(), abs, 3, points_to_evaluate=[{"x": 0.5}])
    assert (len(trials), trials.losses()[0], trials.losses().count(0.5)) == (4, 0.5, 1)
    trials = search(reopen(), abs, 3, points_to_evaluate=[{"x": 0.5}, {"x": 0.25}])
    assert trials.losses()[4:] == [0.25]


def test_a_mended_objective_gets_a_full_search(reopen):
    broken = search(reopen(), lambda x: x if x < 0.5 else 1 / 0, 10, algo=rand.suggest, catch_eval_exceptions=True)
    errors = len(broken.failed)
    assert 0 < errors == 10 - len(broken)
    mended = search(reopen(), abs, 10, algo=rand.suggest)
    assert (mended.statuses(), len(mended.failed)) == ([STATUS_OK] * 10, errors)


def test_a_failed_status_is_never_written_off(reopen):
    search(reopen(), lambda x: x if x < 0.5 else {"status": "fail"}, 10, algo=rand.suggest)
    assert "fail" in reopen().statuses()
    assert len(search(reopen(), abs, 10)) == 10


def test_errors_count_while_trials_are_still_queued(reopen):
    trials = search(reopen(), lambda x: x if x < 0.5 else 1 / 0, 10, algo=rand.suggest, catch_eval_exceptions=True)
    trials.insert_trial_docs(rand.suggest(trials.new_trial_ids(1), Domain(abs, X), trials, 1))
    trials = search(reopen(), abs, 12)
    assert len(trials) + len(trials.failed) == 12
    assert set(trials.statuses()) == {STATUS_OK}


def test_a_cancelled_trial_costs_nothing(reopen):
    trials = reopen()
    [doc] = rand.suggest(trials.new_trial_ids(1), Domain(abs, X), trials, 1)
    trials.insert_trial_doc(doc | {"state": JOB_STATE_CANCEL})
    assert search(reopen(), abs, 3).statuses() == [STATUS_OK] * 3


def test_early_stopping_counts_finished_trials(reopen):
    trials = search(reopen(), lambda x: 1.0, 50, early_stop_fn=no_progress_loss(3), max_queue_len=4)
    assert trials.statuses() == [STATUS_OK] * 3


def test_a_new_label_keeps_the_history(reopen):
    search(reopen(), lambda p: p["x"], 21, {"x": X})
    space = {"x": X, "y": hp.uniform("y", 1, 2)}
    trials = reopen()
    best = fmin(lambda p: p["x"] + p["y"], space, tpe.suggest, 30, trials=trials, rstate=0, verbose=False)
    assert len(trials) == 30
    assert trials.best_params == space_eval(space, best)
    assert trials.best_trial["result"]["loss"] == best["x"] + best["y"]


@pytest.mark.parametrize("options", [["b", "a"], ["c", "b", "a"]])
def test_reordered_or_added_options_keep_their_meaning(reopen, options):
    search(reopen(), lambda c: 0.0 if c == "a" else 1.0, 6, hp.choice("c", ["a", "b"]))
    space, trials = hp.choice("c", options), reopen()
    best = fmin(lambda c: 0.5 if c == "a" else 1.0, space, tpe.suggest, 8, trials=trials, rstate=0, verbose=False)
    assert space_eval(space, best) == trials.best_params == "a"
    assert trials.best_trial["result"]["loss"] == 0.0


def test_options_that_cannot_be_compared_are_never_mixed_up(reopen):
    options = [lambda: 0.0, lambda: 1.0]
    search(reopen(), lambda option: option(), 6, hp.choice("function", options))
    space = hp.choice("function", options[::-1])
    try:
        best = fmin(lambda option: 5.0, space, tpe.suggest, 8, trials=reopen(), rstate=0, verbose=False)
    except SpaceChanged as error:
        assert "function" in str(error)
    else:
        assert space_eval(space, best)() == 0.0


def test_narrowed_bounds_give_a_best_inside_them(reopen):
    search(reopen(), abs, 21)
    trials = reopen()
    best = fmin(abs, hp.uniform("x", 0.5, 1), tpe.suggest, 26, trials=trials, rstate=0, verbose=False)
    assert min(trials.losses()) < 0.5
    assert best["x"] == trials.best_params == min(loss for loss in trials.losses() if loss >= 0.5)


def test_an_interrupted_search_resumes(reopen):
    trials = reopen()

    def interrupt(trials):
        if len(trials) == 4:
            raise KeyboardInterrupt
        return False, []

    with pytest.raises(KeyboardInterrupt):
        search(trials, lambda x: 0.125, 9, early_stop_fn=interrupt)
    assert search(reopen(), abs, 9).vals == search(search(Trials(), lambda x: 0.125, 4), abs, 9).vals


def test_a_pickle_is_a_snapshot_and_trials_save_file_works(reopen, tmp_path):
    path = tmp_path / "trials.pkl"
    trials = search(reopen(), abs, 4, trials_save_file=str(path))
    for snapshot in (pickle.loads(path.read_bytes()), pickle.loads(pickle.dumps(trials))):
        assert (snapshot.losses(), snapshot.best_params) == (trials.losses(), trials.best_params)
