"""Tables as they come, their folds, and the input that is refused."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold

from hpo_mongo import Trials, fmin, hp, rand
from hpo_mongo.automl import AutoClassifier, AutoRegressor, Learner
from hpo_mongo.automl.costs import thinned
from hpo_mongo.automl.table import encode
from hpo_mongo.automl.task import Shape, Task, count_folds, own_splits, usable_splits
from hpo_mongo.exceptions import InvalidArgument

NAN = np.nan


def column(values, dtype=None):
    return pd.DataFrame({"only": pd.Series(values, dtype=dtype)})


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (column([1, None, 3], "Int64"), [1, NAN, 3]),
        (column([True, None, False], "boolean"), [1, NAN, 0]),
        (column([True, None, False], object), [1, NAN, 0]),
        (column([1, pd.NA, 2.5], object), [1, NAN, 2.5]),
        (column([1, np.inf, -2]), [1, NAN, -2]),
        (column([1, 1e308, -2]), [1, 1e30, -2]),
        (column(pd.to_timedelta(["1 day", None, "36 hours"])), [1, NAN, 1.5]),
        (column([*map(str, range(30)), "?"]), [*range(30), NAN]),
    ],
)
def test_numbers_in_any_wrapping(frame, expected):
    table = encode(frame)
    assert table.levels == ()
    np.testing.assert_array_equal(table.x[:, 0], expected)


@pytest.mark.parametrize(
    "dates",
    [
        pd.to_datetime(["1970-01-02", None, "1971-03-05"]),
        pd.to_datetime(["1970-01-02", None, "1971-03-05"], utc=True).tz_convert("Asia/Tokyo"),
        ["1970-01-02", None, "1971-03-05"],
        [datetime.date(1970, 1, 2), None, datetime.date(1971, 3, 5)],
    ],
)
def test_a_date_becomes_days_and_calendar_fields(dates):
    np.testing.assert_array_equal(encode(column(dates)).x[:, :4], [[1, 1970, 1, 2], [NAN] * 4, [428, 1971, 3, 5]])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_categories_keep_their_codes_whatever_type_they_arrive_in(dtype):
    table = encode(column(["b", "a", "b", "a"], dtype))
    encoder = pickle.loads(pickle.dumps(table.encoder))
    assert table.levels == (2,)
    assert encoder.transform(column(["a", "new", None, "b"], object))[:, 0].tolist() == [0, -1, -1, 1]
    assert encoder.transform(column([NAN]))[:, 0].tolist() == [-1]


def test_a_numeric_column_may_later_arrive_as_objects_with_missing_values():
    encoded = encode(column([1.0, 2.0])).encoder.transform(column([pd.NA, None, 3], object))
    np.testing.assert_array_equal(encoded[:, 0], [NAN, NAN, 3])


def test_text_is_judged_by_its_values_however_many_rows_are_empty_first():
    assert encode(column([None] * 2000 + ["1970-01-02", "1970-01-04"])).x[-2:, 0].tolist() == [1, 3]


def test_constant_empty_and_identifier_columns_are_dropped():
    frame = pd.DataFrame({"id": list("wxyz"), "same": 1, "empty": NAN, "mixed": [1, "a", 1, "a"], "n": range(4)})
    table = encode(frame)
    assert table.x.tolist() == [[0, 0], [1, 1], [2, 0], [3, 1]]
    assert table.levels == (2,)


def test_only_a_large_sparse_matrix_stays_sparse():
    assert isinstance(encode(sparse.eye(10, format="csr")).x, np.ndarray)
    assert sparse.issparse(encode(sparse.eye(2000, format="csr")).x)


def test_size_and_budget_choose_between_folds_and_a_holdout():
    assert count_folds(Shape(3000, 30, 2), 60) > count_folds(Shape(3000, 30, 2), 5) > 1
    assert count_folds(Shape(200_000, 30, 2), 20) == 1
    assert count_folds(Shape(200_000, 30, 2), 3600) > 1
    ((train, valid),) = own_splits(np.zeros(200_000), 0, None, 1, 0)
    assert (len(train), len(valid)) == (180_000, 20_000)


def test_a_holdout_has_a_row_of_a_class_with_two():
    y = np.array([0, 1] * 500 + [2, 2])
    for seed in range(5):
        ((train, valid),) = own_splits(y, 3, None, 1, seed)
        assert set(y[train]) == set(y[valid]) == {0, 1, 2}
        assert sorted([*train, *valid]) == list(range(len(y)))


def test_groups_stay_whole():
    groups = np.arange(60) % 7
    for train, valid in own_splits(np.arange(60) % 2, 2, groups, 5, 0):
        assert not set(groups[train]) & set(groups[valid])


def test_every_fold_trains_on_every_class_and_on_no_row_without_weight():
    y, weight = np.array([0] * 20 + [1] * 2 + [2]), np.array([0.0] * 5 + [1.0] * 18)
    for train, valid in usable_splits(own_splits(y, 3, None, 5, 0), y, 3, weight):
        assert set(y[train]) == {0, 1, 2}
        assert weight[train].all()
        assert weight[valid].all()


def test_a_table_too_large_for_the_time_is_thinned_but_keeps_its_rare_class():
    y = np.array([0] * 99_999 + [1])
    task = Task(np.zeros((len(y), 1)), (), y, 2, None, [(np.arange(100, len(y)), np.arange(100))], 0)
    ((train, valid),) = thinned(task, 0.01).splits
    assert len(train) < 5000
    assert set(y[train]) == {0, 1}
    assert len(valid) == 100
    assert thinned(task, 100) is task


X, Y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2


def plain_search():
    trials = Trials()
    fmin(abs, hp.float("x", 0, 1), rand.suggest, 1, trials=trials, verbose=False)
    return trials


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"time_budget": 0}, {}, "time_budget must be a positive"),
        ({"scoring": "acuracy"}, {}, "scoring must be .*'acuracy'"),
        ({"scoring": "f1"}, {"y": np.arange(20) % 3}, "'f1' cannot score"),
        ({"scoring": accuracy_score}, {}, "make_scorer"),
        ({"meta_learning": 3}, {}, "meta_learning must be"),
        ({"cv": 1}, {}, "cv must be at least 2"),
        ({"cv": GroupKFold(2)}, {}, "`cv` cannot split"),
        ({"cv": [([0, 1], [99])]}, {}, "`cv` cannot split"),
        ({"cv": []}, {}, "no fold"),
        ({"n_workers": 0}, {}, "n_workers must be"),
        ({"trials": "mongo://host/db"}, {}, "trials must be a Trials"),
        ({"trials": plain_search}, {}, "not an AutoML fit"),
        ({"learners": ["xgboost"]}, {}, "'xgboost', which is neither"),
        ({"learners": "linear"}, {}, "learners must be a list"),
        ({"learners": ["linear", Learner("linear", print)]}, {}, "Two learners"),
        ({"learners": [Learner("mine", print, tasks=("regression",))]}, {}, "None of the learners"),
        ({"search": False, "meta_learning": False}, {}, "search must be True"),
        ({"meta_learning": "missing.json"}, {}, "missing.json cannot be read"),
        ({}, {"y": Y[:5]}, "each of the 20 rows"),
        ({}, {"y": np.zeros(20)}, "only one class"),
        ({}, {"y": np.linspace(0, 1, 20)}, "class labels"),
        ({}, {"y": pd.Series(["a", "b", None, "a"] * 5)}, "y has 5 missing"),
        ({}, {"X": pd.DataFrame(X, columns=["a", "a"])}, "two columns named 'a'"),
        ({}, {"X": pd.DataFrame(index=range(20))}, "X is empty"),
        ({}, {"X": X[:, 0]}, "2D array"),
        ({}, {"sample_weight": -np.ones(20)}, "negative weight"),
        ({}, {"groups": np.ones(20)}, "at least 2 groups"),
    ],
)
def test_bad_input_is_named_before_any_search(options, arguments, message):
    trials = Trials()
    options = {"trials": trials} | {
        name: value() if value is plain_search else value for name, value in options.items()
    }
    with pytest.raises(InvalidArgument, match=message):
        AutoClassifier(**options).fit(**({"X": X, "y": Y} | arguments))
    assert not len(trials)


def test_a_regressor_refuses_text_targets_and_class_scorers():
    with pytest.raises(InvalidArgument, match="y must hold numbers"):
        AutoRegressor().fit(X, ["low", "high"] * 10)
    with pytest.raises(InvalidArgument, match="'neg_log_loss' cannot score this regression"):
        AutoRegressor(scoring="neg_log_loss").fit(X, X[:, 0])
