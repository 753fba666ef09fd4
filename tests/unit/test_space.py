import math
import warnings
from collections import Counter

import numpy as np
import pytest

from hpo_mongo import hp
from hpo_mongo.exceptions import BadSearchSpace, DuplicateLabel, InvalidTrial, SpaceWarning
from hpo_mongo.pyll import scope
from hpo_mongo.pyll.stochastic import sample
from hpo_mongo.pyll_utils import EQ, expr_to_config
from hpo_mongo.space import Space


def drawn(expr, n=2000):
    space = Space(expr)
    return [space.decode(row) for row in space.sample(np.random.default_rng(0), n)]


def points(expr, n=2000):
    return list(map(Space(expr).point, drawn(expr, n)))


def models():
    svm = {"type": "svm", "C": hp.float("C", 0.1, 10, log=True), "kernel": hp.choice("kernel", ["rbf", "poly"])}
    return {"model": hp.choice("model", [svm, {"type": "tree", "depth": 1 + hp.randint("depth", 8)}]), "seed": 0}


@pytest.mark.parametrize(
    "build",
    [
        lambda: hp.uniform("bad", 1, 0),
        lambda: hp.uniform("bad", 0, 0),
        lambda: hp.uniform("bad", 0, math.inf),
        lambda: hp.uniform("bad", 0, None),
        lambda: hp.uniform("bad", "0", 1),
        lambda: hp.quniform("bad", 0, 1, 0),
        lambda: hp.quniform("bad", 0, hp.uniform("a", 1, 2), -1),
        lambda: hp.loguniform("bad", 1, 1000),
        lambda: hp.normal("bad", 0, 0),
        lambda: hp.randint("bad", 0),
        lambda: hp.randint("bad", 5, 5),
        lambda: hp.randint("bad", 2**70),
        lambda: hp.float("bad", 0, 1, log=True),
        lambda: hp.int("bad", 0.5, 3),
        lambda: hp.int("bad", 3, 2),
        lambda: hp.choice("bad", []),
        lambda: hp.choice("bad", range(10**12)),
        lambda: hp.pchoice("bad", [(-0.5, "a"), (1.5, "b")]),
        lambda: hp.pchoice("bad", [(0, "a")]),
        lambda: hp.pchoice("bad", ["a", "b"]),
        lambda: Space(hp.pchoice("bad", [(hp.uniform("p", 0, 1), "a")])),
        lambda: Space(hp.uniform("bad", 1, scope.log(2))),
        lambda: Space(hp.uniform("bad", 0.5, hp.uniform("a", 0, 1))),
        lambda: Space(hp.uniform("bad", 0, scope.uniform(1, 2))),
        lambda: Space(scope.switch(hp.randint("bad", 3), "a", "b")),
        lambda: Space(scope.switch(hp.quniform("bad", 0, 1, 1), "a", "b")),
    ],
)
def test_a_bad_parameter_is_refused_by_label(build):
    with pytest.raises(BadSearchSpace, match="'bad'"):
        build()


def test_a_label_is_a_string():
    with pytest.raises(TypeError, match="label"):
        hp.uniform(0, 1, 2)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: hp.quniform("a", 1, 10, 5), "from 0 to 10"),
        (lambda: hp.loguniform("a", 1e-5, 1e-1), "log=True"),
        (lambda: hp.qloguniform("a", -3, 3, 1), "can give 0"),
        (lambda: hp.pchoice("a", [(0.2, "x"), (0.2, "y")]), "add up to 0.4"),
    ],
)
def test_a_likely_mistake_gets_a_warning_at_its_line(build, advice):
    with pytest.warns(SpaceWarning, match=f"'a'.*{advice}") as caught:
        build()
    assert caught[0].filename == __file__


def test_ordinary_parameters_get_no_warning():
    with warnings.catch_warnings(action="error"):
        hp.quniform("a", 0.1, 0.7, 0.1), hp.quniform("a", 50, 1000, 25), hp.quniform("a", -0.499, 20.499, 1)
        hp.loguniform("a", -7, 0), hp.loguniform("a", math.log(2), math.log(500)), hp.qloguniform("a", 0, 4, 1)


def test_a_duplicate_label_is_refused_with_the_remedy():
    with pytest.raises(DuplicateLabel, match=r"'x'.*make the node once"):
        Space(hp.choice("c", [hp.uniform("x", 0, 1), hp.uniform("x", 0, 1)]))


@pytest.mark.parametrize(
    ("node", "values"),
    [
        (hp.int("a", 1, 3), [1, 2, 3]),
        (hp.int("a", -4, 7, step=5), [-4, 1, 6]),
        (hp.int("a", 7, 7), [7]),
        (hp.float("a", -0.3, 0.1, step=0.1), [-0.3, -0.2, -0.1, 0.0, 0.1]),
        (hp.randint("a", low=10, high=14), [10, 11, 12, 13]),
        (hp.pchoice("a", [(0.5, 1), (0, 2), (0.5, 3), (0, 4)]), [1, 3]),
    ],
)
def test_values_have_even_odds(node, values):
    rng = np.random.default_rng(0)
    for draws in (points(node), [sample(node, rng) for _ in range(600)]):
        counts = Counter(draws)
        assert sorted(counts) == values
        assert {type(value) for value in draws} == {type(values[0])}
        assert max(counts.values()) < 1.25 * len(draws) / len(values)
    assert Space(node).size == len(Space(node).levels(0, 2)) == len(values)


def test_log_ranges_are_in_natural_units():
    space = Space([hp.float("f", 1e-4, 1, log=True), hp.int("i", 1, 1000, log=True)])
    assert [space.point(space.decode(space.snap(np.full(2, u)))) for u in (0, 0.5, 1)] == [
        (pytest.approx(1e-4), 1),
        (pytest.approx(1e-2), 22),
        (1, 1000),
    ]


def test_uniformint_takes_a_step_and_keeps_a_float_raw_value():
    node = hp.uniformint("a", 0, 10, q=5)
    assert {repr(vals["a"]) for vals in drawn(node)} == {"0.0", "5.0", "10.0"}
    assert set(map(repr, points(node))) == {"0", "5", "10"}


def test_columns():
    space = Space(
        [hp.choice("c", "abc"), hp.randint("r", 5), hp.randint("w", 2**31), hp.int("i", 1, 4), hp.qnormal("q", 0, 1, 1)]
    )
    assert space.n_options.tolist() == [3, 5, 0, 0, 0]
    assert space.n_levels.tolist() == [3, 5, 2**31, 4, math.inf]
    assert space.steps == pytest.approx([0, 0, 2**-31, 0.25, 0.3829], rel=1e-3)
    assert space.levels(3, 2).tolist() == [0.125, 0.375, 0.625, 0.875]
    assert len(space.levels(2, 7)) == 7
    assert len(space.levels(4, 7)) == 3
    assert space.decode(space.snap(np.full(5, 99.0))) == {"c": 2, "r": 4, "w": 2**31 - 1, "i": 4, "q": 6.0}


def test_encode_clips_numbers_and_blanks_what_is_missing():
    space = Space([hp.loguniform("a", 0, 1), hp.int("b", 1, 2), hp.choice("c", "xy")])
    x = space.encode([{"a": -1, "b": 99, "c": 2}, {"a": 99, "c": np.int64(1), "other": 0}])
    np.testing.assert_array_equal(x, [[0, 0.75, np.nan], [1, np.nan, 1]])
    assert space.encode([]).shape == (0, 3)


def test_a_constant_space_has_one_point():
    space = Space({"a": [1]})
    assert (space.dim, space.size, drawn(space.expr, 2), space.point({})) == (0, 1, [{}, {}], {"a": (1,)})


def test_point_takes_raw_values_in_every_usual_form():
    space = Space(models())
    expected = {"model": {"type": "tree", "depth": 4}, "seed": 0}
    assert space.point({"model": [1], "depth": [np.int64(3)], "C": [], "kernel": []}) == expected
    assert space.point({"model": np.float64(1), "depth": 3.0, "C": math.nan, "kernel": None, "loss": "x"}) == expected
    space.point({"model": 1, "depth": 3})["model"].clear()
    assert space.point({"model": 1, "depth": 3}) == expected


@pytest.mark.parametrize("method", [Space.point, Space.check])
@pytest.mark.parametrize(
    ("vals", "label"),
    [
        ({"model": 1}, "depth"),
        ({"model": "tree", "depth": 1}, "model"),
        ({"model": 2, "depth": 1}, "model"),
        ({"model": -1, "depth": 1}, "model"),
        ({"model": True, "depth": 1}, "model"),
        ({"model": 1, "depth": 1.5}, "depth"),
        ({"model": 0, "kernel": 0, "C": "high"}, "C"),
        ({"model": 0, "kernel": 0, "C": math.inf}, "C"),
    ],
)
def test_a_missing_or_bad_value_is_named(method, vals, label):
    with pytest.raises(InvalidTrial, match=f"'{label}'"):
        method(Space(models()), vals)


def test_check_drops_inactive_labels_and_allows_numbers_out_of_range():
    space = Space(models())
    assert space.check({"model": 0, "C": 500, "kernel": 1, "depth": 2}) == {"model": 0, "C": 500.0, "kernel": 1}
    with pytest.raises(InvalidTrial, match="'dept'; did you mean 'depth'"):
        space.check({"model": 1, "dept": 2})


def test_vals_from_reads_points_and_named_values():
    space = Space(models())
    assert space.vals_from({"model": {"type": "tree", "depth": 4}}) == {"model": 1, "depth": 3}
    assert space.vals_from({"model": "svm", "C": 2, "kernel": "poly"}) == {"model": 0, "C": 2.0, "kernel": 1}
    with pytest.raises(InvalidTrial, match="'kernel' has no option 'linear'"):
        space.vals_from({"model": "svm", "C": 2, "kernel": "linear"})


def test_vals_from_undoes_arithmetic_and_finds_objects():
    space = Space(
        [2 ** hp.int("e", 1, 9), scope.int(hp.uniform("u", 0, 1) * 49), hp.choice("f", [min, max, lambda: 0, 1, 1.0])]
    )
    for point in points(space.expr, 200):
        again = space.point(space.vals_from(point))
        assert (again, type(again[2])) == (point, type(point[2]))
    assert space.vals_from({"e": 3, "u": 0.5, "f": max}) == {"e": 3, "u": 0.5, "f": 1}


def test_vals_from_does_not_guess():
    space = Space(hp.choice("c", [scope.call(str, [1]), scope.call(str, [2])]))
    with pytest.raises(InvalidTrial, match=r"'c'.*cannot be worked out"):
        space.vals_from("2")


def test_a_node_shared_by_branches_is_active_in_each():
    x, y = hp.int("x", 0, 1), hp.int("y", 0, 2)
    space = Space(hp.choice("c", [[x, y], [x + 1, y], y]))
    assert {p.label: p.conditions for p in space.parameters} == {"c": (), "x": (((0, 0),), ((0, 1),)), "y": ()}
    assert space.size == 15


@pytest.mark.parametrize(
    ("index", "active"),
    [
        (hp.choice("i", "pq").pos_args[0], {(0, "a"), (1, "b")}),
        (hp.choice("i", [1, 0]), {(0, "b"), (1, "a")}),
        (hp.randint("i", 2), {(0, "a"), (1, "b")}),
        (hp.randint("i", 5, 7) - 5, {(5, "a"), (6, "b")}),
        (hp.uniformint("i", 0, 2) > 1, {(0, "a"), (1, "a"), (2, "b")}),
    ],
)
def test_a_switch_follows_the_one_parameter_in_its_index(index, active):
    graph = scope.switch(index, hp.uniform("a", 0, 1), hp.uniform("b", 5, 6))
    assert {(vals.pop("i"), *vals) for vals in drawn(graph, 100)} == active
    assert len(points(graph, 100)) == 100


def test_a_steering_number_keeps_its_odds():
    space = Space(scope.switch(hp.uniformint("i", 0, 2), "a", "b", "c"))
    assert space.option_odds(0).tolist() == [0.25, 0.5, 0.25]


def test_a_switch_needs_branches_only_for_the_values_that_reach_it():
    n = hp.randint("n", 3)
    inner = scope.switch(n - 1, "one", "two")
    assert set(points(scope.switch(n > 0, "zero", inner), 50)) == {"zero", "one", "two"}


def test_a_switch_on_a_continuous_parameter_keeps_every_branch_active():
    graph = scope.switch(hp.uniform("u", 0, 1) > 0.5, hp.uniform("a", 0, 1), hp.uniform("b", 5, 6))
    for vals, point in zip(drawn(graph, 20), points(graph, 20), strict=True):
        assert len(vals) == 3
        assert point == vals["b" if vals["u"] > 0.5 else "a"]


def test_bounds_can_depend_on_other_parameters():
    a = hp.uniform("a", 1, 10)
    n = hp.int("n", 1, scope.int(a))
    graph = [a, hp.uniform("b", a, 2 * a), n, hp.randint("r", n), hp.normal("z", a, 1e-3)]
    for a, b, n, r, z in [*points(graph, 300), sample(graph, 0)]:
        assert a <= b <= 2 * a
        assert 0 <= r < n <= a
        assert abs(z - a) < 0.01


def test_bounds_that_rarely_cross_give_the_lower_one():
    space = Space(hp.uniform("b", 0, hp.normal("a", 5, 1)))
    assert space.decode(np.array([0.0, 0.7])) == {"a": pytest.approx(-1), "b": 0}


def test_large_spaces():
    wide = Space(sum(hp.uniform(f"x{i}", 0, 1) for i in range(500)))
    assert wide.point(wide.decode(np.full(500, 0.5))) == 250
    long = Space(hp.choice("c", [*range(9_999), hp.int("i", -3, -1)]))
    assert (long.size, long.point({"c": 9_999, "i": -2}), long.description.named({"c": 77})) == (10_002, -2, {"c": 77})


def nested(depth):
    graph = "bottom"
    for level in range(depth):
        graph = hp.choice(f"c{level}", [level, graph])
    return graph


def test_deep_choices():
    space = Space(nested(100))
    assert space.size == 101
    assert space.point(space.decode(space.snap(np.ones(100)))) == "bottom"


def test_limits():
    with pytest.raises(BadSearchSpace, match="labels take"):
        Space([hp.uniform(letter * 3_000_000, 0, 1) for letter in "ab"])
    with pytest.raises(BadSearchSpace, match="NUL"):
        hp.uniform("a\0", 0, 1)
    with pytest.raises(BadSearchSpace, match="limit is 20,000"):
        Space([hp.uniform(str(i), 0, 1) for i in range(20_001)])
    with pytest.raises(BadSearchSpace, match="nest more than 100"):
        Space(nested(102))
    loop = []
    loop.append(loop)
    with pytest.raises(BadSearchSpace, match="contains itself"):
        Space(loop)
    with pytest.raises(BadSearchSpace, match="Literal"):
        Space([0] * 600_000)
    graph = hp.uniform("x", 0, 1)
    for level in range(40):
        graph = hp.choice(f"c{level}", [None, *[graph] * 150])
    with pytest.raises(BadSearchSpace, match="paths"):
        Space(graph)


def test_expr_to_config():
    found = {}
    expr_to_config(models(), (True,), found)
    assert found["C"]["conditions"] == {(True, EQ("model", 0))}
    assert found["model"]["conditions"] == {(True,)}
    assert found["depth"]["node"].name == "randint"
