"""`HyperoptSearchCV`, held against scikit-learn's checks and against `GridSearchCV`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from hpo_mongo import MongoTrials, Trials, hp, rand
from hpo_mongo.exceptions import BadSearchSpace, ObjectiveFailed
from hpo_mongo.fmin import generate_trials_to_calculate
from hpo_mongo.sklearn import HyperoptSearchCV

X, Y = make_classification(60, 5, flip_y=0.2, random_state=0)
GROUPS, WEIGHTS = np.arange(60) % 4, np.linspace(0.1, 3, 60)
ALPHA = {"alpha": hp.float("alpha", 0.01, 1000, log=True)}
ESTIMATOR = RidgeClassifier()


def search(estimator=ESTIMATOR, space=ALPHA, max_evals=3, **options):
    return HyperoptSearchCV(estimator, space, max_evals, **{"algo": rand.suggest, "cv": 2, "random_state": 0} | options)


def assert_as_a_grid_would(fitted, X=X, **fit_params):
    grid = [{name: [value] for name, value in params.items()} for params in fitted.cv_results_["params"]]
    options = {name: getattr(fitted, name) for name in ("scoring", "refit", "cv", "return_train_score")}
    expected = GridSearchCV(fitted.estimator, grid, **options).fit(X, Y, **fit_params)
    assert set(fitted.cv_results_) == set(expected.cv_results_)
    for key, column in expected.cv_results_.items():
        if key.startswith("param_"):
            assert fitted.cv_results_[key].tolist() == column.tolist()
        elif "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(fitted.cv_results_[key], column)
    for name in ("best_index_", "best_params_", "best_score_", "n_splits_", "multimetric_"):
        assert getattr(fitted, name, None) == getattr(expected, name, None)
    if fitted.refit:
        assert fitted.score(X, Y) == expected.score(X, Y)


# scikit-learn's own ids hold addresses, which differ between pytest-xdist's processes.
@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(estimator, check, id=f"{type(inner).__name__}-{check.func.__name__}")
        for inner in (Ridge(), RidgeClassifier())
        for estimator, check in estimator_checks_generator(search(inner, max_evals=1))
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"return_train_score": True, "algo": None},
        {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"},
        {"scoring": {"auc": "roc_auc", "f": get_scorer("f1")}, "refit": False},
        {"scoring": lambda model, X, y: {"a": model.score(X, y), "b": -model.alpha}, "refit": "b"},
        {"refit": lambda results: 2},
    ],
)
def test_results_are_those_of_a_grid_of_the_same_candidates(options):
    assert_as_a_grid_would(search(**options).fit(X, Y))


@pytest.mark.parametrize(("scoring", "refit"), [(["f1", "roc_auc"], "roc_auc"), (["roc_auc", "f1"], False)])
def test_the_metric_to_refit_by_is_optimized_or_else_the_first(scoring, refit):
    fitted = search(scoring=scoring, refit=refit).fit(X, Y)
    assert fitted.trials_.losses() == list(-fitted.cv_results_["mean_test_roc_auc"])


def test_several_metrics_need_a_refit_that_names_one():
    with pytest.raises(ValueError, match="refit"):
        search(scoring=["accuracy", "f1"]).fit(X, Y)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        estimator = RidgeClassifier()
        if routing:
            estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        fitted = search(estimator, cv=GroupKFold(2)).fit(X, Y, groups=GROUPS, sample_weight=WEIGHTS)
        assert_as_a_grid_would(fitted, groups=GROUPS, sample_weight=WEIGHTS)


def test_a_conditional_pipeline_on_a_frame_with_text_and_gaps():
    frame = pd.DataFrame({"number": np.where(GROUPS, X[:, 0], np.nan), "text": np.where(Y, "yes", "no")})
    columns = make_column_transformer((SimpleImputer(), ["number"]), (OneHotEncoder(), ["text"]))
    space = hp.choice("model", [{"model": GaussianNB()}, {"model": RidgeClassifier(), "model__alpha": ALPHA["alpha"]}])
    fitted = search(Pipeline([("columns", columns), ("model", GaussianNB())]), space, 4).fit(frame, Y)
    assert 0 < fitted.cv_results_["param_model__alpha"].count() < 4
    assert list(fitted.feature_names_in_) == ["number", "text"]
    assert_as_a_grid_would(fitted, frame)


def test_missing_values_reach_an_estimator_that_takes_them():
    gaps = pd.DataFrame(X).mask(X > 1)
    fitted = search(DecisionTreeClassifier(random_state=0), {"max_depth": hp.int("depth", 1, 5)}).fit(gaps, Y)
    assert_as_a_grid_would(fitted, gaps)
    with pytest.raises(ValueError, match="NaN"):
        search().fit(gaps, Y)


@pytest.mark.parametrize("cv", [lambda: KFold(2, shuffle=True), lambda: KFold(2).split(X)])
def test_every_candidate_gets_the_same_folds(cv):
    fitted = search(space={"alpha": 1.0}, cv=cv(), scoring="roc_auc").fit(X, Y)
    assert fitted.trials_.losses() == fitted.trials_.losses()[:1] * 3


def test_a_candidate_that_cannot_be_fitted_costs_only_itself():
    space = {"alpha": hp.choice("alpha", [-1.0, 1.0])}
    with pytest.warns(FitFailedWarning, match="could not be fitted"):
        fitted = search(space=space, max_evals=6).fit(X, Y)
    assert fitted.best_params_ == {"alpha": 1.0}
    assert list(np.isnan(fitted.cv_results_["mean_test_score"])) == list(fitted.cv_results_["param_alpha"] < 0)
    with pytest.raises(ValueError, match="alpha"):
        search(space=space, max_evals=6, error_score="raise").fit(X, Y)


def test_a_bad_space_is_named():
    with pytest.raises(BadSearchSpace, match="dict"):
        search(space=ALPHA["alpha"]).fit(X, Y)
    with pytest.raises(ValueError, match="alfa"):
        search(space={"alfa": ALPHA["alpha"]}).fit(X, Y)


def test_warm_start_continues_and_a_plain_fit_starts_again():
    fitted = search(warm_start=True).fit(X, Y)
    first, results = fitted.trials_, fitted.cv_results_["params"]
    assert fitted.set_params(max_evals=5).fit(X, Y).trials_ is first
    assert (fitted.cv_results_["params"][:3], len(fitted.cv_results_["params"])) == (results, 5)
    assert fitted.set_params(warm_start=False).fit(X, Y).trials_ is not first


@pytest.mark.parametrize("store", ["memory", "mongomock"])
def test_given_trials_are_continued_but_never_mixed_with_other_data(store, mock_url):
    trials = Trials() if store == "memory" else MongoTrials(mock_url, exp_key="key")
    search(trials=trials).fit(X, Y)
    assert search(max_evals=4, trials=trials).fit(X, Y).trials_ is trials
    other = search(trials=trials).fit(X[:, :2], Y)
    assert_as_a_grid_would(other, X[:, :2])
    assert (len(trials), len(other.trials_)) == (4, 3)


def test_start_points_in_given_trials_run_first():
    fitted = search(trials=generate_trials_to_calculate([{"alpha": 7.0}])).fit(X, Y)
    assert fitted.cv_results_["params"][0] == {"alpha": 7.0}


def test_it_clones_nests_and_pickles_with_a_shared_parameter():
    depth = hp.int("depth", 2, 4)
    unfitted = search(DecisionTreeClassifier(random_state=0), {"max_depth": depth, "min_samples_split": depth}, 2)
    assert np.isfinite(cross_val_score(unfitted, X, Y, cv=2)).all()
    fitted = clone(unfitted).fit(X, Y)
    assert list(pickle.loads(pickle.dumps(fitted)).predict(X)) == list(fitted.predict(X))


def test_candidates_run_on_local_workers():
    fitted = search(n_workers=1).fit(X, Y)
    assert all(doc["owner"] for doc in fitted.trials_)
    assert_as_a_grid_would(fitted)


def test_candidates_run_on_a_pool(processes, mongo_url):
    worker = processes.worker(mongo_url, "--no-subprocesses")
    fitted = clone(search(trials=MongoTrials(mongo_url, exp_key="key"), cv=GroupKFold(2))).fit(X, Y, GROUPS)
    assert {doc["owner"][0].rpartition(":")[2] for doc in MongoTrials(mongo_url, exp_key="key")} == {str(worker.pid)}
    assert_as_a_grid_would(fitted, groups=GROUPS)
    broken = search(space={"alpha": -1}, trials=MongoTrials(mongo_url, exp_key="broken"), error_score="raise")
    with pytest.raises(ObjectiveFailed, match="alpha"):
        broken.fit(X, Y)
