import copy
import dataclasses
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from hpo_mongo import hp
from hpo_mongo.exceptions import BadSearchSpace, InvalidTrial
from hpo_mongo.pyll import Apply, Literal, as_apply, clone, clone_merge, dfs, rec_eval, scope
from hpo_mongo.pyll.base import Lambda, MissingArgument, apply, p0
from hpo_mongo.pyll.stochastic import recursive_set_rng_kwarg, sample
from hpo_mongo.space import Space


def test_operators_work_from_either_side():
    x = as_apply(6)
    graph = [x + 1, 1 + x, x - 1, 1 - x, x * 2, np.float64(2) * x, x / 4, 3 / x, x // 4, 13 // x, x**2, 2**x, -x]
    assert rec_eval(graph) == (7, 7, 5, -5, 12, 12, 1.5, 0.5, 1, 2, 36, 64, -6)
    assert rec_eval([x < 6, x <= 6, x > 5, x >= 7]) == (False, True, True, False)
    assert rec_eval([as_apply({"k": 3})["k"], as_apply(pow)(x, exp=2)]) == (3, 36)


def test_containers_arrive_as_tuples_and_sorted_dicts():
    array = np.arange(3)
    value = rec_eval({"b": [1, [2]], "a": {2: "x", 1: as_apply(1) + 1}, "c": array, "d": {1: 0, "mixed": 0}})
    assert list(value) == ["a", "b", "c", "d"]
    assert (value["a"], value["b"], value["d"]) == ({1: 2, 2: "x"}, (1, (2,)), {1: 0, "mixed": 0})
    assert value["c"] is array


@pytest.mark.parametrize("use", [bool, list, len, int, np.log])
def test_a_node_has_no_value_yet(use):
    with pytest.raises(TypeError):
        use(hp.uniform("x", 0, 1))


def test_a_switch_evaluates_one_branch():
    index = Literal()
    switch = scope.switch(index, "a", scope.Raise(KeyError))
    assert rec_eval(switch, memo={index: np.int64(0)}) == "a"
    for value, error in [(1, KeyError), (2, BadSearchSpace), (-1, BadSearchSpace), (0.0, TypeError)]:
        with pytest.raises(error):
            rec_eval(switch, memo={index: value})
    assert rec_eval(scope.kwswitch("z", z=1, a=scope.Raise(KeyError))) == 1


def test_a_shared_node_is_evaluated_once():
    calls = []
    node = as_apply(lambda: calls.append(1) or len(calls))()
    assert rec_eval([node, scope.switch(0, node + 1)]) == (1, 2)


def test_memo_replaces_nodes_and_marks_inactive_ones():
    b = hp.uniform("b", 0, 1)
    space = Space(hp.choice("c", [hp.uniform("a", 0, 1), b]))
    memo = space.memo({"c": 0, "a": 0.25})
    assert rec_eval(space.expr, memo=memo) == 0.25
    assert len(memo) == 3
    with pytest.raises(InvalidTrial, match="'b'"):
        rec_eval(b, memo=memo)


def test_deepcopy_inputs_shields_constants():
    items = [1]
    rec_eval(scope.call_method(Literal(items), "append", 2), deepcopy_inputs=True)
    assert items == [1]


def test_redefining_a_function_leaves_old_nodes_alone():
    nodes = []
    for factor in (2, 3):

        @scope.define
        def scaled(x, factor=factor):
            return x * factor

        nodes.append(scope.scaled(5))
    scope.undefine("scaled")
    assert rec_eval(nodes) == (10, 15)
    with pytest.raises(AttributeError, match=r"scope\.define"):
        scope.scaled(1)


@pytest.mark.parametrize("name", ["int", "uniform", "switch", "define"])
def test_built_in_names_cannot_be_taken(name):
    with pytest.raises(ValueError, match="built in"):
        scope.define(Lambda(name, [], p0))


def test_defined_functions_can_unpack_recurse_and_be_partial():
    @scope.define_info(o_len=2)
    def halves(x):
        return x // 2, x - x // 2

    scope.define(Lambda("triangle", [("n", p0)], scope.switch(p0 > 0, 0, p0 + apply("triangle", p0 - 1))))
    small, big = scope.halves(7)
    assert rec_eval([small, big, scope.triangle(4), scope.partial("sub", 10)(3)]) == (3, 4, 10, 7)
    assert rec_eval(scope.list(scope.map(scope.halves, [2])))[0].name == "halves"


def test_a_graph_runs_in_a_process_that_never_defined_its_functions():
    @scope.define
    def only_defined_here(x):
        return scope.add(x, 1)

    payload = cloudpickle.dumps(Space([scope.only_defined_here(hp.int("n", 1, 9)), hp.normal("z", 0, 1)]))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).point({'n': 4, 'z': 0.5}), 'scipy' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], input=payload, capture_output=True, check=True)
    assert run.stdout.strip() == b"(5, 0.5) False"


@pytest.mark.parametrize(
    "duplicate", [clone, copy.deepcopy, *(lambda e, m=m: pickle.loads(m.dumps(e)) for m in (pickle, cloudpickle))]
)
def test_long_chains_do_not_recurse(duplicate):
    chain = hp.int("n", 0, 5)
    for _ in range(1500):
        chain = chain + 1
    for _ in range(2):
        space = Space(duplicate(chain))
        assert space.point({"n": 2}) == 1502
    assert space.description.point({"n": 2}) == 1502


def test_pickling_keeps_nodes_shared_between_graphs():
    x = hp.uniform("x", 0, 1)
    first, second = pickle.loads(pickle.dumps([x + 1, x * 2]))
    assert first.pos_args[0] is second.pos_args[0]


def test_graph_editing():
    a, b = Literal(2), Literal(3)
    node = scope.uniform(a, high=b)
    assert node.arg == {"low": a, "high": b, "rng": MissingArgument, "size": MissingArgument}
    assert node.replace_input(b, a) == [1]
    assert node.inputs() == [a, a]
    assert rec_eval(clone(a + b, {a: Literal(10)})) == 13
    assert rec_eval(Apply("add", [a, b], [])) == 5
    twice = (a + b) * (Literal(2) + b)
    assert [len(dfs(clone_merge(twice, merge_literals=flag))) for flag in (False, True)] == [6, 4]
    assert str(a + a) == "0 add\n1   Literal{2}\n2   Literal{2}  [line:1]"


@pytest.mark.parametrize("seeded", [int, np.random.default_rng, np.random.RandomState])
def test_sample_follows_its_seed(seeded):
    graph = [hp.randint("r", 10**6), hp.float("f", 1, 2), scope.normal(0, 1), scope.one_of(1, 2)]
    assert sample(graph, seeded(1)) == sample(graph, seeded(1)) != sample(graph, seeded(2))


def test_draws_without_a_label_are_sampled_but_not_optimized():
    space = Space([hp.uniform("x", 0, 1), scope.uniform(5, 6)])
    first, second = space.point({"x": 0.5}), space.point({"x": 0.5})
    assert space.labels == ("x",)
    assert 5 <= first[1] <= 6
    assert first != second
    fixed = recursive_set_rng_kwarg(scope.uniform(0, 1), np.random.default_rng(0))
    assert rec_eval(fixed) == np.random.default_rng(0).uniform()


def test_a_parameter_inside_a_dataclass_is_refused():
    config = dataclasses.make_dataclass("Config", ["rate"])
    assert as_apply(config(0.1)).obj == config(0.1)
    with pytest.raises(BadSearchSpace, match=r"Config\.rate"):
        as_apply({"config": config(hp.uniform("rate", 0, 1))})
