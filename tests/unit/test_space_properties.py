"""Properties of the compiler on random graphs, with the lazy evaluator as the judge of what is active."""

import itertools
import pickle
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from hpo_mongo import hp
from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.pyll import scope
from hpo_mongo.space import Description, Space

pytestmark = pytest.mark.filterwarnings("ignore::hpo_mongo.exceptions.SpaceWarning")
seeded = settings(
    max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

lows = st.floats(-5, 5)
widths = st.floats(0.01, 8)
steps = st.sampled_from([0.001, 0.1, 1 / 3, 1, 7])
numbers = st.one_of(
    st.builds(lambda f, a, w: (f, a, a + w), st.sampled_from(["uniform", "loguniform", "float"]), lows, widths),
    st.builds(lambda f, a, w, q: (f, a, a + w, q), st.sampled_from(["quniform", "qloguniform"]), lows, widths, steps),
    st.tuples(st.sampled_from(["normal", "lognormal"]), lows, widths),
    st.tuples(st.just("qnormal"), lows, widths, steps),
    # With a wider one, the levels in the far tail lie closer together than floats near 1 do.
    st.tuples(st.just("qlognormal"), st.floats(-2, 2), st.floats(0.01, 0.7), steps),
    st.builds(lambda a, w, log, q: ("float", a, a + w, log, q), widths, widths, st.booleans(), steps),
    st.builds(lambda a, w, log: ("int", a, a + w, log), st.integers(1, 99), st.integers(0, 2**40), st.booleans()),
    st.builds(lambda a, w: ("randint", a, a + w), st.integers(-99, 99), st.integers(1, 2**40)),
)
small_numbers = st.sampled_from([("int", 1, 2), ("randint", 3), ("uniformint", 0, 1)])


def recipes(leaves, max_leaves):
    """Trees of numbers, constants, containers and choices, with references to nodes that were made before."""
    references = st.tuples(st.sampled_from(["shared", "bounded", "constant"]), st.integers(0, 9))
    return st.recursive(
        leaves | references,
        lambda inner: st.tuples(st.sampled_from(["choice", "list", "switch"]), st.lists(inner, min_size=2, max_size=3)),
        max_leaves=max_leaves,
    ).map(lambda recipe: ("list", [recipe, ("choice", [("shared", 1), ("bounded", 0), ("shared", 2)])]))


def build(recipe, shuffle=None):
    made, choices, counters, names = [], [], [], (f"p{i}" for i in itertools.count())

    def make(kind, *args):
        label = next(names)
        if kind == "constant" or (kind == "shared" and not made):
            return label
        if kind == "shared":
            return made[args[0] % len(made)]
        if kind == "bounded":
            node = hp.int(label, 1, counters[args[0] % len(counters)] + 1 if counters else 2)
            counters.append(node)
        elif kind in ("choice", "list", "switch"):
            parts = [{"tag": i, "value": make(*part)} for i, part in enumerate(args[0])]
            if kind == "list":
                return parts
            if kind == "switch" and choices and not shuffle:
                earlier = choices[len(made) % len(choices)]
                return scope.switch(earlier.pos_args[0], *(parts * 2)[: len(earlier.pos_args) - 1])
            node = hp.choice(label, shuffle(parts) if shuffle else parts)
            choices.append(node)
        else:
            node = getattr(hp, kind)(label, *args)
        made.append(node)
        return node

    return make(*recipe)


def rows_of(space, n=6):
    u = np.vstack([np.zeros(space.dim), np.ones(space.dim), np.random.default_rng(0).random((n, space.dim))])
    return space.snap(space.from_unit(u))


@settings(seeded, max_examples=200)
@given(st.lists(numbers, min_size=1, max_size=3))
def test_numbers_stay_in_bounds_and_survive_a_round_trip(specs):
    space = Space([getattr(hp, kind)(f"p{i}", *args) for i, (kind, *args) in enumerate(specs)])
    x = rows_of(space)
    points = [space.decode(row) for row in x]
    np.testing.assert_array_equal(space.snap(x), x)
    for column, (again, (kind, *args)) in enumerate(zip(space.encode(points).T, specs, strict=True)):
        discrete = space.steps[column] or space.n_options[column]
        np.testing.assert_allclose(again, x[:, column], rtol=0, atol=0 if discrete else 2e-9)
        values = [vals[f"p{column}"] for vals in points]
        assert {type(value) for value in values} == {int if "int" in kind else float}
        assert (values[0], values[1]) == (min(values), max(values))
        if kind in ("uniform", "float", "int", "randint"):
            assert args[0] <= values[0] <= values[1] <= args[1] - (kind == "randint")


@seeded
@given(recipes(numbers, 10))
def test_the_active_labels_are_those_that_the_point_needs(recipe):
    space = Space(build(recipe))
    copy, description = pickle.loads(pickle.dumps(space)), Description.from_json(space.description.to_json())
    assert copy.fingerprint == description.fingerprint
    bounds = {label for parameter in space.parameters for label in parameter.parents}
    for row in rows_of(space, 3):
        vals = space.decode(row)
        point = space.point(vals)
        np.testing.assert_array_equal(space.active(row), ~np.isnan(row))
        assert point == copy.point(vals) == description.point(vals)
        assert vals == space.check(vals) == description.vals_from(description.named(vals))
        for label in vals.keys() - bounds:
            with pytest.raises(InvalidTrial, match=repr(label)):
                space.point({**vals, label: []})


@seeded
@given(recipes(small_numbers, 6))
def test_size_counts_the_distinct_points(recipe):
    space = Space(build(recipe))
    assume(np.prod(space.n_levels) < 1500)
    grid = np.array(list(itertools.product(*(space.levels(column, 2) for column in range(space.dim)))))
    assert len(np.unique(np.nan_to_num(space.snap(grid), nan=-1), axis=0)) == space.size


@seeded
@given(recipes(numbers, 10), st.integers(0, 99))
def test_a_trial_keeps_its_meaning_when_options_are_shuffled(recipe, seed):
    rng = random.Random(seed)
    old, new = Space(build(recipe, list)), Space(build(recipe, lambda parts: rng.sample(parts, len(parts))))
    for row in rows_of(old, 3):
        vals = old.decode(row)
        carried, fits = new.description.translate(vals, old.description)
        assert fits
        assert new.point(carried) == old.point(vals)
