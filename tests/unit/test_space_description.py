import functools
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from hpo_mongo import hp
from hpo_mongo.exceptions import SpaceChanged, UnsupportedFormat
from hpo_mongo.pyll import scope
from hpo_mongo.space import Description, Space


class Setting:
    def __init__(self, value):
        self.value = value


class Estimator(Setting):
    def get_params(self, deep):
        return {"value": self.value}


def described(expr):
    return Description.from_json(Space(expr).description.to_json())


def carried(vals, old, new):
    return described(new).translate(vals, described(old))


def svm(high=10, **more):
    return {"type": "svm", "C": hp.uniform("C", 0, high), **more}


def tree():
    return {"type": "tree", "depth": hp.int("depth", 1, 9)}


def adder(n):
    return lambda x: x + n


def test_parameters():
    graph = [
        hp.loguniform("l", 0, 1),
        scope.int(hp.quniform("q", 2, 10, 2)),
        hp.normal("n", 0, 1),
        hp.choice(
            "c", [None, np.int64(3), max, (8, 8), svm(), ("knn", hp.int("k", 1, 5, log=True)), adder(1), adder(2)]
        ),
    ]
    rows = {
        p.label: (p.kind, p.low, p.high, p.step, p.log, p.integer, p.conditions) for p in described(graph).parameters
    }
    assert rows == {
        "l": ("loguniform", 1, pytest.approx(np.e), None, True, False, ()),
        "q": ("quniform", 2, 10, 2, False, True, ()),
        "n": ("normal", None, None, None, False, False, ()),
        "c": ("choice", None, None, None, False, False, ()),
        "C": ("uniform", 0, 10, None, False, False, (((3, 4),),)),
        "k": ("int", 1, 5, 1, True, True, (((3, 5),),)),
    }
    options = described(graph).by_label["c"].options
    assert options == (None, 3, "max", "(8, 8)", "svm", "knn", "<lambda> #6", "<lambda> #7")
    assert repr(described(graph).named({"q": [4.0], "c": [4], "k": [], "gone": 1})) == "{'q': 4, 'c': 'svm'}"


@pytest.mark.parametrize(("shown", "index"), [(True, 0), (1, 1), ("True", 0), (2.0, 2), (None, 3), (np.nan, 3)])
def test_vals_from_reads_cells_of_a_table(shown, index):
    assert described(hp.choice("c", [True, 1, 2, None])).vals_from({"c": shown}) == {"c": index}


def test_point_runs_no_code_of_the_users():
    @scope.define
    def explode(x):
        raise AssertionError

    n = hp.int("n", 1, 5)
    graph = {
        "plain": [2**n, scope.sqrt(n * n), {1: n / 2}],
        "own": scope.explode(n) + 1,
        "call": scope.call(os.abort),
        "switch": scope.switch(scope.explode(n), 1, 2),
        "object": Setting(1),
        "error": 1 / (n - 3),
    }
    point = described(graph).point({"n": 3})
    assert point == {
        "plain": (8, 3.0, {1: 1.5}),
        "own": "add(explode(3), 1)",
        "call": "call(abort)",
        "switch": "switch(explode(3), ...)",
        "object": "Setting",
        "error": "truediv(1, 0)",
    }
    assert json.dumps(point)


def test_big_constants_stay_out_of_the_description():
    big = np.zeros((1000, 100))
    description = described(
        {"x": big, "rows": list(range(5000)), "c": hp.choice("c", [big, b"0" * 10**6, "a" * 10**6])}
    )
    assert len(description.to_json()) < 2000
    assert description.point({"c": 0}) == {
        "c": "ndarray(1000, 100)",
        "rows": "tuple(5000 items)",
        "x": "ndarray(1000, 100)",
    }


def test_a_newer_format_is_refused():
    with pytest.raises(UnsupportedFormat, match="upgrade"):
        Description.from_json('{"format": 99}')


def test_the_fingerprint_is_the_same_in_every_process():
    code = """
import enum, functools, numpy
from hpo_mongo import hp
from hpo_mongo.space import Space
class Box:
    def __init__(self): self.names, self.me, self.rng = set("abcdef"), self, numpy.random.default_rng()
    def method(self): pass
Color = enum.Enum("Color", "red")
x = hp.uniform("x", 0, 1)
options = [Box, Box(), Box().method, Color.red, set("abcdef"), lambda s: s in {"a", "b", "c"}, object(), numpy.exp,
           functools.partial(max, key=len), [x], {"y": x}]
print(Space([hp.choice("c", options), Box(), set("abcdef")]).fingerprint)
"""
    runs = (
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert len(set(runs)) == 1


def test_the_fingerprint_follows_every_edit():
    x = hp.uniform("x", 0, 1)
    graphs = [x, x + 1, hp.uniform("y", 0, 1), hp.uniform("x", 0, 2), hp.loguniform("x", 0, 1)]
    graphs += [hp.choice("c", options) for options in ("ab", "ba", [x, 0], [0, x], [1, 0], [True, 0], [1.0, 0])]
    graphs += [hp.pchoice("c", [(p, "a"), (1 - p, "b")]) for p in (0.2, 0.3)]
    assert len({Space(graph).fingerprint for graph in graphs}) == len(graphs)


def test_changing_an_option_in_place_does_not_change_the_space():
    option = Setting(1)
    graph = hp.choice("c", [option])
    before = Space(graph).fingerprint
    option.value = 2
    assert Space(graph).fingerprint == before


@pytest.mark.parametrize(
    "make",
    [
        str,
        adder,
        Setting,
        Estimator,
        lambda n: [min, max, sum][n],
        lambda n: [lambda x: x + 1, lambda x: x - 1, lambda x: x + 2][n],
        lambda n: functools.partial(round, ndigits=n),
        lambda n: {"layers": [8, n]},
        lambda n: np.append(np.zeros(5000), n),
        lambda n: Setting([threading.Lock(), n]),
        lambda n: pytest.importorskip("pandas").DataFrame({"text": ["a"] * 200, "n": [0] * 100 + [n] * 100}),
    ],
)
def test_options_are_matched_by_value(make):
    old, new = (described(hp.choice("c", [make(n) for n in order])) for order in ([0, 1], [2, 0]))
    assert new.translate({"c": 0}, old) == ({"c": 1}, True)
    assert new.translate({"c": 1}, old) == ({}, False)


def test_a_fitted_estimator_is_the_same_option():
    fitted = Estimator(1)
    fitted.coef_ = 0.3
    assert carried({"c": 0}, hp.choice("c", [Estimator(1)]), hp.choice("c", [None, fitted])) == ({"c": 1}, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([tree(), svm()], ({"m": 1, "C": 5.0}, True)),
        ([tree(), svm(high=20)], ({"m": 1, "C": 5.0}, True)),
        ([tree(), svm(high=2)], ({"m": 1}, False)),
        ([tree(), svm(gamma=hp.uniform("gamma", 0, 1))], ({"m": 1, "C": 5.0}, False)),
        ([tree(), {"type": "svm"}], ({"m": 1}, False)),
        ([svm(kernel="poly"), tree()], ({}, False)),
        ([tree()], ({}, False)),
    ],
)
def test_branches_are_matched_through_edits(options, expected):
    assert carried({"m": 0, "C": 5.0}, hp.choice("m", [svm(), tree()]), hp.choice("m", options)) == expected


def test_branches_with_no_constants_are_matched_by_their_labels():
    a, b, c = (hp.uniform(label, 0, 1) for label in "abc")
    old, vals = hp.choice("m", [{"l1": a}, {"l2": a}]), {"m": 0, "a": 0.5}
    assert carried(vals, old, hp.choice("m", [{"l2": a}, {"l1": a, "more": b}])) == ({"m": 1, "a": 0.5}, False)
    assert carried(vals, old, hp.choice("m", [{"l3": a}, {"l1": c}])) == ({}, False)


def test_reordering_a_nested_choice_keeps_the_outer_one():
    old, new = (hp.choice("m", [svm(kernel=hp.choice("k", order)), None]) for order in ("ab", "ba"))
    assert carried({"m": 0, "C": 1.0, "k": 0}, old, new) == ({"m": 0, "C": 1.0, "k": 1}, True)


def test_a_second_switch_on_a_choice_is_part_of_its_options():
    def linked(first, second):
        choice = hp.choice("c", first)
        return [choice, scope.switch(choice.pos_args[0], *second)]

    assert carried({"c": 0}, linked("ab", "AB"), linked("ba", "BA")) == ({"c": 1}, True)
    assert not carried({"c": 0}, linked("ab", "AB"), linked("ba", "AB"))[1]


def test_a_switch_over_a_randint_is_a_choice():
    old, new = (scope.switch(hp.randint("r", 2), *order) for order in ("ab", "ba"))
    assert carried({"r": 0}, old, new) == ({"r": 1}, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([object(), object(), 1], [1, object(), object()]),
        ([{"type": "svm"}], [svm(), {"type": "svm", "nu": hp.uniform("nu", 0, 1)}]),
    ],
)
def test_options_that_cannot_be_told_apart_are_refused(old, new):
    with pytest.raises(SpaceChanged, match="'c'"):
        carried({"c": 0}, hp.choice("c", old), hp.choice("c", new))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (hp.uniform("x", 0, 5), ({"x": 3.0}, True)),
        (hp.uniform("x", 4, 5), ({}, False)),
        (hp.quniform("x", 0, 10, 2), ({}, False)),
        (hp.int("x", 0, 5), ({"x": 3}, True)),
        (hp.choice("x", [1, 3]), ({"x": 1}, True)),
        (hp.quniform("x", 0, 10, 1) + 1, ({"x": 3.0}, False)),
        ([hp.quniform("x", 0, 10, 1), hp.uniform("y", 0, 1)], ({"x": 3.0}, False)),
        (hp.uniform("y", 0, 5), ({}, False)),
    ],
)
def test_numbers_are_kept_while_they_exist(new, expected):
    assert repr(carried({"x": 3.0}, hp.quniform("x", 0, 10, 1), new)) == repr(expected)


def test_a_choice_of_numbers_can_become_a_range():
    assert carried({"x": 1}, hp.choice("x", [2, 4]), hp.int("x", 1, 9)) == ({"x": 4}, True)


def test_dependent_bounds_are_checked_for_each_trial():
    def graph(factor):
        a = hp.uniform("a", 1, 2)
        return [a, hp.uniform("b", 0, a * factor)]

    assert carried({"a": 1.0, "b": 1.5}, graph(3), graph(2)) == ({"a": 1.0, "b": 1.5}, True)
    assert carried({"a": 1.0, "b": 2.5}, graph(3), graph(2)) == ({"a": 1.0}, False)


def test_a_trial_of_unknown_origin_is_taken_as_it_is():
    description = described(hp.choice("m", [svm(), tree()]))
    assert description.translate({"m": 0, "C": 99, "depth": 1}, None) == ({"m": 0, "C": 99.0}, True)
    assert description.translate({"m": 2, "C": 1}, None) == ({}, False)
    assert description.translate({"m": 0, "C": 1, "gone": 1}, None) == ({"m": 0, "C": 1.0}, False)
