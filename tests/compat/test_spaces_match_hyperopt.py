"""The same spaces in both libraries: the same distributions, types and active labels."""

import collections

import numpy as np
import pytest

import hpo_mongo
from hpo_mongo.pyll.stochastic import sample
from hpo_mongo.space import Space

hyperopt = pytest.importorskip("hyperopt")
pytestmark = pytest.mark.filterwarnings("ignore::hpo_mongo.exceptions.SpaceWarning")

N = 4000
Pair = collections.namedtuple("Pair", "first second")
CALLS = [
    ("uniform", -2, 5),
    ("quniform", 1, 10, 5),
    ("quniform", -1, 1, 0.1),
    ("uniformint", 1, 3),
    ("loguniform", -5, 2),
    ("qloguniform", -1, 3, 2),
    ("qloguniform", 0, 12, 1),
    ("normal", 3, 2),
    ("qnormal", -1, 4, 3),
    ("lognormal", 0, 1.5),
    ("qlognormal", 0, 1, 0.5),
    ("randint", 7),
    ("randint", -3, 4),
    ("randint", 5000),
    ("choice", range(4)),
    ("pchoice", [(0.1, 0), (0.6, 1), (0.3, 2)]),
]


def nested(api):
    hp, scope = api.hp, api.pyll.scope
    shared, rate = hp.uniform("shared", 0, 1), hp.loguniform("rate", -3, 0)
    kernel = hp.pchoice("kernel", [(0.3, ("rbf", shared)), (0.7, ["poly", hp.uniformint("degree", 2, 5)])])
    model = hp.choice("model", [{"kernel": kernel}, Pair(shared * 2, 1 + hp.randint("n", 9)), None])
    return {
        "model": model,
        "linked": scope.switch(model.pos_args[0], "a", hp.normal("z", 0, 1), "c"),
        "by_randint": scope.switch(hp.randint("r", 2), hp.qlognormal("ql", 0, 1, 1), {3: rate}),
        "maths": [scope.int(hp.quniform("q", 0, 9, 1)), scope.exp(-rate), scope.max(rate, 0.5) // 0.1, rate > 0.2],
        "bounded": hp.uniform("b", 0, rate),
    }


def types(value):
    if isinstance(value, dict):
        return [(key, types(item)) for key, item in value.items()]
    return (type(value), *map(types, value)) if isinstance(value, tuple) else type(value)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_the_prior_is_hyperopts(call):
    kind, *args = call
    space = Space(getattr(hpo_mongo.hp, kind)("x", *args))
    ours = np.sort([space.decode(row)["x"] for row in space.sample(np.random.default_rng(0), N)])
    node = next(n for n in hyperopt.pyll.dfs(getattr(hyperopt.hp, kind)("x", *args)) if n.name == "hyperopt_param")
    draw = node.pos_args[1]
    draw.named_args.append(["size", hyperopt.pyll.as_apply(N)])
    theirs = np.sort(hyperopt.pyll.stochastic.sample(draw, np.random.default_rng(1)))
    grid = np.union1d(ours, theirs)
    distance = np.abs(ours.searchsorted(grid, "right") - theirs.searchsorted(grid, "right")).max() / N
    assert distance < 1.95 * np.sqrt(2 / N)  # Kolmogorov-Smirnov at the 0.1% level.
    assert ours.dtype == theirs.dtype
    if space.size < 30:
        assert set(ours) == set(theirs)


def test_a_seeded_sample_is_the_same_point():
    ours, theirs = nested(hpo_mongo), nested(hyperopt)
    for seed in range(30):
        expected = hyperopt.pyll.stochastic.sample(theirs, np.random.default_rng(seed))
        point = sample(ours, np.random.default_rng(seed))
        assert (point, types(point)) == (expected, types(expected))


def test_hyperopts_trials_mean_the_same_here():
    seen, trials = [], hyperopt.Trials()
    options = {"trials": trials, "rstate": np.random.default_rng(0), "verbose": False}
    hyperopt.fmin(lambda point: seen.append(point) or 0, nested(hyperopt), hyperopt.rand.suggest, 40, **options)
    space = Space(nested(hpo_mongo))
    for trial, expected in zip(trials, seen, strict=True):
        raw = {label: np.asarray(values).item() for label, values in trial["misc"]["vals"].items() if values}
        vals = space.decode(space.snap(space.encode([raw]))[0])
        assert vals == pytest.approx(raw)
        assert space.check(raw) == raw
        assert all(type(vals[label]) is type(raw[label]) for label in raw)
        point = space.point(trial["misc"]["vals"])
        assert (point, types(point)) == (expected, types(expected))
