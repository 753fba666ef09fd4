"""The components, the calibration, the ensemble selection, the knowledge and the scheduling, each alone."""

import json
import math
import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from hpo_mongo import Domain, Trials, rand
from hpo_mongo.automl import LEARNERS, Fold, ensemble, library
from hpo_mongo.automl.bagging import Bagger
from hpo_mongo.automl.calibration import calibrate, stretch
from hpo_mongo.automl.components import mlp
from hpo_mongo.automl.components.features import PREPROCESSORS
from hpo_mongo.automl.costs import Costs
from hpo_mongo.automl.knowledge import Knowledge, Record
from hpo_mongo.automl.metafeatures import meta_features
from hpo_mongo.automl.metric import Metric
from hpo_mongo.automl.objective import Objective, Terms
from hpo_mongo.automl.plain import chain
from hpo_mongo.automl.scheduler import Clock, Scheduler
from hpo_mongo.automl.space import PipelineSpace, choose_learners
from hpo_mongo.automl.task import Task, own_splits
from hpo_mongo.documents import vals_of
from hpo_mongo.exceptions import UnsupportedFormat
from hpo_mongo.pyll.stochastic import sample


def make_task(n_classes, rows=120, folds=2, weighted=False):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(3, size=rows)])
    y = x[:, 0] + 0.5 * (x[:, 3] == 1) + 0.1 * rng.normal(size=rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    x[::9, 1] = np.nan
    weight = rng.uniform(0.5, 1.5, rows) if weighted else None
    return Task(x, (3,), y, n_classes, weight, own_splits(y, n_classes, None, folds, 0), 0)


def space_of(task, names=None):
    return PipelineSpace(task, choose_learners(names, task), preprocessing=True)


def known_pipeline(task, name):
    return next(c for c in Knowledge.load().portfolios[task.kind] if c["learner"]["name"] == name)


@pytest.mark.parametrize(
    ("name", "n_classes"), [(n, k) for n in LEARNERS for k in (0, 2, 3) if k or "regression" in LEARNERS[n].tasks]
)
def test_each_learner_learns_and_its_pickled_models_give_the_stored_predictions(name, n_classes):
    task = make_task(n_classes, weighted=n_classes == 3)
    bag = Bagger(task, LEARNERS).train(known_pipeline(task, name), math.inf)
    assert Metric.smooth(task).loss(bag.predictions) < 0.85 * (math.log(n_classes) if n_classes else task.y.std())
    stored = pickle.dumps(bag.models)
    assert b"hpo_mongo" not in stored
    model, valid = pickle.loads(stored)[0], task.splits[0][1]
    again = model.predict_proba(task.x[valid]) if n_classes else model.predict(task.x[valid])
    np.testing.assert_allclose(again, bag.predictions[: len(valid)], atol=1e-6)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_every_pair_of_learner_and_preprocessor_in_the_space_works(n_classes):
    task, rng = make_task(n_classes, rows=50), np.random.default_rng(n_classes)
    task = replace(task, splits=task.splits[:1])
    space, bagger, seen = space_of(task), Bagger(task, LEARNERS), set()
    for name, learner in space.learners.items():
        for features in learner.features:
            config = sample(space.branches[name], rng)
            config["features"] = {"name": features, **sample(PREPROCESSORS[features].space, rng)}
            assert np.isfinite(bagger.train(config, 0.02).predictions).all()
            assert 0 < Costs(task, LEARNERS).full(config) < math.inf
            seen.add(features)
    assert seen == set(PREPROCESSORS)


def test_the_space_has_no_choice_that_the_table_makes_pointless():
    def labels(task):
        return set(Domain(None, space_of(task).expr).params)

    assert {"imputation", "balancing", "linear.encoding", "naive_bayes.smoothing"} <= labels(make_task(2))
    numeric = replace(make_task(0), x=np.zeros((120, 3)), levels=())
    assert not {"imputation", "balancing", "linear.encoding", "naive_bayes.smoothing"} & labels(numeric)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_every_shipped_pipeline_is_a_point_of_the_space(n_classes):
    task, knowledge = make_task(n_classes), Knowledge.load()
    space = space_of(task)
    compiled = Domain(None, space.expr).space
    best = [config for record in knowledge.records if record.kind == task.kind for config in record.best]
    for config in map(space.adapt, [*knowledge.portfolios[task.kind], *best]):
        vals = compiled.vals_from(config)
        assert compiled.point(compiled.decode(compiled.encode([vals])[0]))["learner"] == pytest.approx(
            config["learner"]
        )
    assert all(record.meta_features.keys() == meta_features(task).keys() for record in knowledge.records)


def test_the_networks_gradient_matches_finite_differences():
    rng, net, gradient = np.random.default_rng(0), mlp._Network([3, 4, 4, 2]), mlp._Network([3, 4, 4, 2])
    net.flat[:] = rng.normal(size=net.flat.size)
    x, masks = rng.normal(size=(5, 3)), 2.0 * rng.integers(2, size=(2, 5, 4))
    layers = net.forward(x, masks)
    net.backward(x, layers, layers[-1], 0.5, gradient)
    for index, value in enumerate(net.flat.copy()):
        losses = []
        for step in (1e-3, -1e-3, 0):
            net.flat[index] = value + step
            losses.append(np.square(net.forward(x, masks)[-1]).sum() / 2)
        assert gradient.flat[index] == pytest.approx((losses[0] - losses[1]) / 2e-3, rel=1e-2, abs=1e-2)


@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.anytime])
def test_an_anytime_learner_gives_a_smaller_model_when_its_time_is_up(name):
    task = make_task(0)
    x, params = np.nan_to_num(task.x), known_pipeline(task, name)["learner"]
    params = {key: value for key, value in params.items() if key != "name"}

    def error(deadline):
        model = LEARNERS[name].fit(params, Fold(x, task.y, None, x, task.y, None, 0, [], 0, deadline))
        return metrics.mean_squared_error(task.y, getattr(model, "predict", model)(x)), len(pickle.dumps(model))

    (hurried_error, hurried_size), (full_error, full_size) = error(0.0), error(math.inf)
    assert hurried_error > 2 * full_error or hurried_size < full_size / 2


@pytest.mark.parametrize("n_classes", [2, 4])
def test_calibration_finds_the_temperature_and_exports_it(n_classes):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    timid = special.softmax(logits / 3, axis=1)
    calibration = calibrate(timid, y, None, are_probabilities=True)
    assert np.abs(calibration.apply(timid) - special.softmax(logits, axis=1)).mean() < 0.02
    exported = chain(*calibration.steps(np.arange(n_classes), n_classes))
    np.testing.assert_allclose(exported.predict_proba(timid), calibration.apply(timid))


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        ("neg_log_loss", 3),
        *((f"neg_{name}_error", 0) for name in ("root_mean_squared", "mean_squared", "mean_absolute")),
    ],
)
def test_the_vectorised_losses_are_scikit_learns(scoring, n_classes):
    task, rng = make_task(n_classes, weighted=True), np.random.default_rng(0)
    predictions = rng.dirichlet([1] * 3, 120) if n_classes else rng.normal(size=120)
    fast = Metric(task, scoring, np.array(list("abc")) if n_classes else None)
    slow = replace(fast, scoring=metrics.get_scorer(scoring))
    assert fast.is_vectorised
    assert not slow.is_vectorised
    assert fast.loss(predictions) == pytest.approx(slow.loss(predictions))


def test_timid_predictions_are_stretched_but_useless_ones_are_not_turned_round():
    y, bounds = np.linspace(10, 20, 50), np.array([0.0, 21.0])
    timid = 15 + 0.9 * (y - 15)
    rescaling = stretch(timid, y, None, bounds)
    np.testing.assert_allclose(rescaling.apply(timid), y)
    np.testing.assert_allclose(chain(*rescaling.steps()).predict(np.array([[timid[0]], [99.0]])), [10, 21])
    assert stretch(timid[::-1], y, None, bounds).scale == 1


def test_a_covariance_for_each_class_is_not_tried_where_one_has_a_single_row():
    task = make_task(2)
    lone = replace(task, y=np.concatenate([[2, 2], task.y[2:]]), n_classes=3, splits=[(np.arange(1, 120), [0])])
    config = {"learner": {"name": "discriminant", "quadratic": True, "shrinkage": 0.1}, "features": {"name": "none"}}
    assert Costs(task, LEARNERS).least(config) < Costs(lone, LEARNERS).least(config) == math.inf


def mean_square(stack):
    return np.square(stack).mean(axis=1)


def test_picks_with_replacement_give_the_weights_that_cancel_errors():
    errors = np.array([[1.0, 1.0], [-4.0, -4.0], [9.0, -9.0]])
    assert ensemble.select(errors, mean_square).tolist() == [0.8, 0.2, 0]


def test_a_swap_replaces_a_member_that_greed_took_first():
    errors = np.array([[0.0, 0.9], [1.0, 0.0], [-1.0, 0.0]])
    greedy = ensemble.pick(errors, mean_square, picks=2)
    assert greedy.tolist() == [1, 1, 0]
    assert ensemble.swap(errors, mean_square, greedy).tolist() == [0, 1, 1]


def test_the_guard_does_better_on_new_rows_when_the_table_is_small():
    rng, plain, guarded = np.random.default_rng(0), [], []
    for _ in range(5):
        errors = rng.normal(size=2030) + rng.normal(size=(30, 2030))
        seen, new = errors[:, :30], errors[:, 30:]
        plain.append(ensemble.select(seen, mean_square) @ new)
        guarded.append(ensemble.guarded_select(seen, lambda rows: mean_square, rng) @ new)
    assert np.square(guarded).mean() < 0.97 * np.square(plain).mean()


def test_starts_mix_the_portfolio_with_the_nearest_tables_best(tmp_path):
    records = [Record(f"t{size}", "regression", {"size": size}, [{"best of": size}]) for size in (0, 10, 20, 30, 40)]
    portfolio = [{"rank": rank} for rank in range(20)]
    Knowledge({"regression": portfolio}, records).save(tmp_path / "known.json")
    knowledge = Knowledge.load(tmp_path / "known.json")
    starts = list(knowledge.starts("regression", {"size": 34}))
    assert [config for config in starts if "rank" in config] == portfolio
    assert [config["best of"] for config in starts if "best of" in config] == [30, 40, 20]
    assert starts[:2] == portfolio[:2]
    assert list(knowledge.starts("regression", {"size": 10}))[1] == {"best of": 10}
    assert list(knowledge.starts("classification", {"size": 10})) == []


def test_knowledge_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "new.json").write_text(json.dumps({"format": 99, "pipelines": []}))
    with pytest.raises(UnsupportedFormat, match="format 99"):
        Knowledge.load(tmp_path / "new.json")


def test_meta_features_tell_a_linear_table_from_a_curved_one():
    task = make_task(0, rows=400)
    curved = replace(task, y=np.square(task.x[:, 0]))
    assert meta_features(task)["nonlinearity"] < 0 < meta_features(curved)["nonlinearity"]


def test_a_challenger_that_is_behind_after_two_folds_is_dropped():
    task = make_task(2, folds=5)
    objective, config = Objective(Metric.smooth(task), LEARNERS), known_pipeline(task, "linear")
    full = objective.run(config, Terms(math.inf))
    assert objective.run(config, Terms(math.inf, bar=full["early_loss"] + 0.05))["loss"] == full["loss"]
    dropped = objective.run(config, Terms(math.inf, bar=full["early_loss"] / 2))
    assert (dropped["status"], dropped["step"]) == ("pruned", 2)
    assert "attachments" not in dropped


def test_nothing_is_queued_that_cannot_finish_in_the_time():
    task = make_task(2, rows=100_000)
    space, trials = space_of(task, ["svm", "linear"]), Trials()
    starts = [space.adapt(known_pipeline(task, name)) for name in ("svm", "linear")]
    domain = Domain(None, space.expr)
    scheduler = Scheduler(space, starts, rand.suggest, library.Library(trials), Clock(time.monotonic() + 1e4, 10))
    docs = scheduler(range(8), domain, trials, 0)
    assert [domain.space.point(vals_of(doc))["learner"]["name"] for doc in docs] == ["linear"] * 8


def test_after_the_first_start_those_that_would_be_cut_short_come_last():
    task, names = make_task(2, rows=100_000), ["random_forest", "extra_trees", "linear"]
    space, trials = space_of(task, names), Trials()
    starts, domain = [space.adapt(known_pipeline(task, name)) for name in names], Domain(None, space.expr)
    clock = Clock(time.monotonic() + 1e4, 0.9 * Costs(task, LEARNERS).full(starts[1]))
    docs = Scheduler(space, starts, None, library.Library(trials), clock)(range(3), domain, trials, 0)
    queued = [domain.space.point(vals_of(doc))["learner"]["name"] for doc in docs]
    assert queued == ["random_forest", "linear", "extra_trees"]


def test_measured_times_correct_the_estimates():
    task = make_task(2, rows=5000)
    costs, svm, linear = Costs(task, LEARNERS), known_pipeline(task, "svm"), known_pipeline(task, "linear")
    before = costs.full(svm), costs.full(linear)
    costs.observe(svm, 10 * before[0])
    assert 10 > costs.full(svm) / before[0] > costs.full(linear) / before[1] > 1


def test_the_library_is_bounded_and_keeps_the_best_of_each_learner(monkeypatch):
    monkeypatch.setattr(library, "MAX_MEMBERS", 4)
    monkeypatch.setattr(library, "MAX_BYTES", 100)
    shelf, stored = library.Library(Trials()), []
    for tid, (name, size) in enumerate([*[("a", 10)] * 5, ("b", 10), ("huge", 95)]):
        stored.append({"models": [b""], "predictions": []})
        shelf.add(
            tid, {"status": "ok", "loss": tid, "bytes": size, "pipeline": {"learner": {"name": name}}}, stored[-1]
        )
    assert [member.tid for member in shelf.members] == [0, 1, 2, 5]
    assert [tid for tid, attachments in enumerate(stored) if attachments] == [0, 1, 2, 5]
