"""AutoClassifier and AutoRegressor as their users call them."""

import os
import pickle
import time

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from hpo_mongo import JOB_STATE_CANCEL, JOB_STATE_RUNNING, Domain, MongoTrials, Trials, hp
from hpo_mongo.automl import AutoClassifier, AutoRegressor, Learner
from hpo_mongo.exceptions import AllTrialsFailed, InvalidArgument

# The count of trials ends these fits, never the clock.
QUICK = {"time_budget": 150, "max_trials": 2, "cv": 2, "isolate": False, "show_progressbar": False, "random_state": 0}
CHEAP = QUICK | {"learners": ["linear", "discriminant"]}
X, Y = make_classification(150, 6, n_informative=3, class_sep=1.5, random_state=0)


def not_like_repeats(estimator):
    reason = "Weights do not reach the scalers, so they are not the same as repeated rows."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [kind(**QUICK | {"learners": ["linear"], "max_trials": 1}) for kind in (AutoClassifier, AutoRegressor)],
    expected_failed_checks=not_like_repeats,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def messy_table(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "town": rng.choice(["Oslo", "Lima", None], rows),
            "grade": pd.Categorical(rng.integers(3, size=rows)),
            "member": rng.random(rows) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=rows), "D"),
            "visits": pd.array(rng.integers(9, size=rows), "Int64"),
            "constant": 7,
        }
    )
    frame.loc[::7, ["visits", "joined"]] = None
    return frame, pd.Series(np.where((frame["town"] == "Oslo") | frame["member"], "stays", "leaves"))


@pytest.fixture(scope="module")
def fitted():
    frame, y = messy_table(200, 0)
    y[:2] = "rare"
    return AutoClassifier(**QUICK | {"max_trials": 5}).fit(frame, y)


def test_a_table_as_it_comes(fitted):
    frame, y = messy_table(100, 1)
    assert list(fitted.classes_) == ["leaves", "rare", "stays"]
    assert fitted.score(frame, y) > 0.97
    frame["town"], frame["grade"], frame["joined"] = "Unseen", 99, pd.NaT
    np.testing.assert_allclose(fitted.predict_proba(frame).sum(axis=1), 1)


def test_the_leaderboard(fitted):
    board = fitted.leaderboard()
    assert list(board["status"]) == ["ok"] * 5
    assert board["score"].is_monotonic_decreasing
    assert board["weight"].sum() == pytest.approx(1)
    assert board["learner"].nunique() > 1


def test_the_export_loads_without_this_package(fitted, processes):
    frame, _ = messy_table(20, 2)
    case = fitted.export(), frame[frame.columns[::-1]], fitted.predict_proba(frame), fitted.predict(frame)
    (processes.project / "case.pickle").write_bytes(pickle.dumps(case))
    source = """
        import pickle, sys
        import numpy as np
        sys.modules["hpo_mongo"] = None
        model, frame, probabilities, labels = pickle.load(open("case.pickle", "rb"))
        np.testing.assert_allclose(model.predict_proba(frame), probabilities)
        assert list(model.predict(frame)) == list(labels)
    """
    processes.script(source).finish()


def test_the_export_takes_column_names_that_are_not_all_strings():
    frame = pd.DataFrame(X, columns=["a", 1, 2, 3, 4, 5])
    model = AutoClassifier(**CHEAP).fit(frame, pd.Series(Y, dtype=object))
    assert list(model.export().predict(frame)) == list(model.predict(frame))


def test_a_scorer_may_need_positive_predictions():
    y = np.exp(2 * X[:, 0])
    model = AutoRegressor(**CHEAP, scoring="neg_mean_poisson_deviance").fit(X, y)
    assert set(model.leaderboard()["status"]) == {"ok"}
    assert model.predict(5 * X).min() > 0


def test_a_scorer_may_call_the_decision_function():
    hinge = metrics.make_scorer(metrics.hinge_loss, greater_is_better=False, response_method="decision_function")
    model = AutoClassifier(**CHEAP, scoring=hinge).fit(X, Y)
    assert hinge(model, X, Y) == pytest.approx(model.validation_score_, abs=0.15)


def test_a_regression_beats_a_linear_model_under_any_global_settings(capsys):
    x, y = make_friedman1(500, 6, random_state=0)
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        model = AutoRegressor(**QUICK | {"max_trials": 4, "show_progressbar": True}).fit(x[:300], 1e9 + y[:300])
        assert model.score(x[300:], 1e9 + y[300:]) > 0.9
    assert "4 pipelines, best score" in capsys.readouterr().err


def test_a_large_sparse_matrix():
    x = sparse.hstack([sparse.random(150, 7000, 0.002, random_state=0), 1.0 * Y[:, None]])
    model = AutoClassifier(**QUICK | {"max_trials": 3}).fit(x, Y)
    assert list(model.leaderboard()["status"]) == ["ok"] * 3
    assert model.score(x.tocsc(), Y) > 0.95


def test_the_scorer_decides_how_rare_classes_are_treated():
    x, y = make_classification(1200, 4, weights=[0.93], class_sep=0.5, n_clusters_per_class=1, random_state=1)
    labels = np.array(["no", "yes"])[y]

    def recall(scoring):
        model = AutoClassifier(**CHEAP, scoring=scoring).fit(x[:600], labels[:600])
        return metrics.recall_score(labels[600:], model.predict(x[600:]), pos_label="yes")

    assert recall(metrics.make_scorer(metrics.fbeta_score, beta=3, pos_label="yes")) > recall("accuracy") + 0.1


def test_a_scorer_of_the_users_sees_the_rows_as_they_were_given():
    frame, y = messy_table(80, 0)

    def share_of_members(model, rows, truth):
        return np.mean(model.predict(rows)[rows["member"]] == truth[rows["member"]])

    assert AutoClassifier(**CHEAP, scoring=share_of_members).fit(frame, y).validation_score_ == 1


def test_sample_weights_decide_between_conflicting_rows():
    weight = np.repeat([1.0, 20.0], len(Y))
    model = AutoClassifier(**CHEAP).fit(np.vstack([X, X]), np.concatenate([Y, 1 - Y]), sample_weight=weight)
    assert model.score(X, 1 - Y) > 0.8


def test_groups_and_a_cv_of_the_users_reach_the_learner():
    folds = []

    def spy(params, fold):
        folds.append((set(fold.x[:, 0]), set(fold.x_valid[:, 0])))
        return fold.fit(DummyClassifier())

    options = QUICK | {"learners": [Learner("spy", spy, scaled=False)], "preprocessing": False}
    groups = np.arange(150) // 10
    AutoClassifier(**options).fit(groups[:, None], Y, groups=groups)
    assert [train & valid for train, valid in folds] == [set(), set()]
    folds.clear()
    AutoClassifier(**options | {"cv": TimeSeriesSplit(3)}).fit(np.arange(150)[:, None], Y)
    assert [max(train) < min(valid) for train, valid in folds] == [True] * 3


def test_each_part_can_be_switched_off():
    def board(**options):
        return AutoClassifier(**CHEAP | {"max_trials": 12} | options).fit(X, Y).leaderboard()

    starts = board(search=False, max_trials=None)
    searched = board(meta_learning=False, ensemble=False)
    assert len(starts) < 12 == len(searched)
    assert not any(pipeline in list(starts["pipeline"]) for pipeline in searched["pipeline"])
    assert list(searched["weight"]) == [1] + [0] * 11
    assert starts["features"].nunique() > 1
    assert all(set(pipeline) == {"learner", "features"} for pipeline in board(preprocessing=False)["pipeline"])


def test_with_no_time_to_search_the_first_known_pipeline_is_the_answer(caplog):
    model = AutoClassifier(1e-4, show_progressbar=False, random_state=0).fit(X, Y)
    assert list(model.leaderboard()["learner"]) == ["boosting"]
    assert model.score(X, Y) > 0.7
    assert "trained in a hurry" in caplog.text


def test_when_every_pipeline_fails_the_cause_is_named():
    broken = Learner("broken", lambda params, fold: 1 / 0)
    with pytest.raises(AllTrialsFailed, match="ZeroDivisionError"):
        AutoClassifier(**QUICK, learners=[broken]).fit(X, Y)


def test_a_crash_or_too_much_memory_costs_only_its_trial():
    def hoard(params, fold):
        hoarded = np.ones(100_000_000)
        time.sleep(120 * hoarded[0])

    learners = ["linear", Learner("crash", lambda params, fold: os._exit(3)), Learner("hoard", hoard)]
    options = QUICK | {"isolate": None, "max_trials": 3, "learners": learners, "memory_limit": "600MB"}
    model = AutoClassifier(**options).fit(X, Y)
    board = model.leaderboard().set_index("learner")
    assert board["status"].to_dict() == {"linear": "ok", "crash": "fail", "hoard": "fail"}
    assert "memory" in board["failure"]["hoard"].lower()
    assert model.score(X, Y) > 0.8


def test_an_interrupted_fit_resumes_on_the_same_folds_and_only_on_the_same_data():
    calls = []

    def tree(params, fold):
        calls.append(fold.y_valid.tolist())
        if len(calls) == 5:
            raise KeyboardInterrupt
        return fold.fit(DecisionTreeClassifier(**params))

    learner = Learner("tree", tree, {"max_depth": hp.int("tree.max_depth", 1, 9)}, features=("none",))
    model = AutoClassifier(**QUICK | {"max_trials": 4, "random_state": None}, learners=[learner], trials=Trials())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert len(model.fit(X, Y).leaderboard()) == 4
    assert calls[5:] == calls[:4]
    with pytest.raises(InvalidArgument, match="other data"):
        model.fit(X[1:], Y[1:])


def test_recorded_fits_teach_later_ones(mock_url):
    trials = MongoTrials(mock_url, "earlier")
    options = CHEAP | {"meta_learning": False, "learners": ["discriminant"]}
    earlier = AutoClassifier(**options, trials=trials, ensemble=False).fit(X, Y)
    later = AutoClassifier(**options | {"meta_learning": True}, trials=trials.view("later")).fit(X[1:], Y[1:])
    assert earlier.leaderboard()["pipeline"][0] in list(later.leaderboard()["pipeline"])
    assert clone(later).trials is later.trials
    assert pickle.loads(pickle.dumps(later)).trials is None


def test_a_trial_that_outlasts_the_fit_is_cancelled(mongo_url, mongo_db, monkeypatch):
    def leave_one_running(objective, space, algo, trials, **options):
        docs = algo(trials.new_trial_ids(1), Domain(objective, space), trials, 0)
        trials.insert_trial_docs(docs)
        mongo_db.jobs.update_many({}, {"$set": {"state": JOB_STATE_RUNNING}})

    monkeypatch.setattr("hpo_mongo.automl.search.fmin", leave_one_running)
    AutoClassifier(**CHEAP, trials=MongoTrials(mongo_url, "late")).fit(X, Y)
    assert mongo_db.jobs.distinct("state") == [JOB_STATE_CANCEL]


def test_the_cluster_does_the_fitting_and_little_is_left_behind(mongo_url, mongo_db, processes, monkeypatch):
    monkeypatch.setenv("HPO_SECRET", "a secret for this test")
    worker = processes.worker(mongo_url, env={"HPO_SECRET": "a secret for this test"})
    trials = MongoTrials(mongo_url, "cluster")
    model = AutoClassifier(**CHEAP | {"max_trials": 4}, trials=trials, ensemble=False).fit(X, Y)
    assert model.score(X, Y) > 0.8
    assert [doc["owner"][0].split(":")[-1] for doc in trials.trials] == [str(worker.pid)] * 4
    files = list(mongo_db["fs.files"].find())
    assert sum(file.get("role") == "attachment" for file in files) == 2
    assert sum(file["length"] > X.nbytes and file["filename"].startswith("objective") for file in files) == 1
