"""`fmin` as hyperopt's users call it: its oddities kept, and its bugs gone."""

import contextlib
import inspect
import math
import pickle
import time
from operator import attrgetter

import hyperopt
import numpy as np
import pytest

import hpo_mongo
from hpo_mongo import STATUS_FAIL, STATUS_OK, Trials, fmin, hp, partial, rand, space_eval, tpe
from hpo_mongo.early_stop import no_progress_loss
from hpo_mongo.exceptions import AllTrialsFailed, DuplicateLabel, InvalidLoss, InvalidResultStatus
from hpo_mongo.fmin import generate_trials_to_calculate
from hpo_mongo.pyll import scope

X = hp.uniform("x", 0, 1)
BRANCHES = hp.choice("c", [{"a": hp.uniform("a", 0, 1)}, {"b": hp.uniform("b", 0, 1)}])


def search(fn, space=X, max_evals=5, **options):
    options = {"algo": tpe.suggest, "trials": Trials(), "rstate": 0, "verbose": False} | options
    fmin(fn, space, max_evals=max_evals, **options)
    return options["trials"]


@pytest.mark.parametrize("name", ["fmin", "Trials.fmin", "Trials.__init__", "space_eval", "Domain.__init__"])
def test_positional_arguments_come_in_hyperopts_order(name):
    ours, theirs = (list(inspect.signature(attrgetter(name)(p)).parameters) for p in (hpo_mongo, hyperopt))
    assert ours[: len(theirs)] == theirs


def test_fmin_is_a_module_and_a_function():
    from hpo_mongo.fmin import fmin as from_module

    assert hpo_mongo.fmin is from_module is fmin


def test_the_shortest_call_finds_the_minimum():
    best = fmin(lambda x: (x - 0.3) ** 2, X, max_evals=60, rstate=0)
    assert best == {"x": pytest.approx(0.3, abs=0.03)}


def test_argmin_holds_raw_values_of_active_labels_and_best_params_the_point():
    space = {
        "kind": hp.choice("kind", [("worse", hp.uniform("unused", 0, 1)), ("better", 0)]),
        "depth": scope.int(hp.quniform("depth", 1, 9, 1)),
        "sizes": [hp.uniformint("width", 1, 3), 10 + hp.randint("offset", 3)],
    }
    trials = Trials()
    best = fmin(lambda p: float(p["kind"][0] == "worse"), space, rand.suggest, 12, trials=trials, rstate=0)
    assert best == trials.argmin
    assert (best["kind"], sorted(best)) == (1, ["depth", "kind", "offset", "width"])
    assert isinstance(best["depth"], float)
    assert isinstance(best["width"], float)
    point = {"kind": ("better", 0), "depth": int(best["depth"]), "sizes": (best["width"], 10 + best["offset"])}
    assert trials.best_params == space_eval(space, best) == point
    assert type(trials.best_params["depth"]) is int
    assert space_eval(space, trials.best_trial["misc"]["vals"]) == point
    assert fmin(abs, space, rand.suggest, 12, trials=trials, return_argmin=False) == point


def test_a_constant_space_runs():
    assert fmin(lambda p: p["a"], {"a": 1}, tpe.suggest, 2) == {}


def test_a_duplicate_label_is_refused():
    with pytest.raises(DuplicateLabel, match="x"):
        search(sum, [hp.uniform("x", 0, 1), hp.uniform("x", 0, 1)])


@pytest.mark.parametrize("rstate", [np.random.default_rng, np.random.RandomState, int, np.int64])
def test_every_kind_of_seed_is_reproducible(rstate):
    first, again, other = (search(abs, max_evals=25, rstate=rstate(seed)).vals for seed in (1, 1, 2))
    assert first == again != other


def test_the_seed_comes_from_the_environment_or_is_fresh(monkeypatch):
    assert search(abs, rstate=None).vals != search(abs, rstate=None).vals
    monkeypatch.setenv("HYPEROPT_FMIN_SEED", "7")
    assert search(abs, rstate=None).vals == search(abs, rstate=None).vals


@pytest.mark.parametrize("n_startup_jobs", [-1, 0, 3])
def test_tpe_takes_hyperopts_options(n_startup_jobs):
    algo = partial(tpe.suggest, n_startup_jobs=n_startup_jobs, gamma=0.3, n_EI_candidates=9, prior_weight=1, verbose=0)
    assert len(set(search(abs, max_evals=8, algo=algo).vals["x"])) == 8


def test_an_algorithm_of_the_users_own_is_called_with_hyperopts_protocol():
    def algo(new_ids, domain, trials, seed):
        misc = {"tid": new_ids[0], "cmd": domain.cmd, "workdir": domain.workdir}
        misc |= {"idxs": {"x": new_ids[:1]}, "vals": {"x": [len(trials) / 10]}}
        return trials.new_trial_docs(new_ids[:1], [None], [domain.new_result()], [misc]) if len(trials) < 3 else []

    assert search(abs, max_evals=9, algo=algo).losses() == [0.0, 0.1, 0.2]


@pytest.mark.parametrize("loss", [1, np.float32(1), np.int64(1), np.array(1.0)])
def test_a_loss_is_anything_that_converts_to_a_float(loss):
    for result in (loss, {"loss": loss, "status": STATUS_OK}):
        [stored] = search(lambda x, result=result: result, max_evals=1).losses()
        assert (stored, type(stored)) == (1.0, float)


@pytest.mark.parametrize(
    ("result", "error", "cause"),
    [
        ({"loss": 1}, InvalidResultStatus, "status"),
        ({"loss": 1, "status": "fine"}, InvalidResultStatus, "fine"),
        ({"status": STATUS_OK}, InvalidLoss, "loss"),
        ({"status": STATUS_OK, "loss": "low"}, InvalidLoss, "low"),
    ],
)
def test_a_bad_result_is_explained(result, error, cause):
    with pytest.raises(error, match=cause):
        search(lambda x: result)


def test_a_model_in_the_result_is_kept_and_attachments_are_moved_out():
    model = object()
    trials = search(lambda x: {"loss": x, "status": STATUS_OK, "model": model, "attachments": {"log": b"text"}})
    assert trials.best_trial["result"]["model"] is model
    assert "attachments" not in trials.results[0]
    assert trials.trial_attachments(trials.trials[2])["log"] == trials.attachments["ATTACH::2::log"] == b"text"


def test_an_exception_is_recorded_and_raised():
    trials = Trials()
    with pytest.raises(ZeroDivisionError):
        search(lambda x: 1 / 0, trials=trials)
    [failed] = trials.failed
    assert len(trials) == 0
    assert tuple(failed["misc"]["error"]) == ("<class 'ZeroDivisionError'>", "division by zero")
    assert (failed["state"], failed["result"]) == (3, {"status": "new"})


def test_caught_exceptions_use_up_the_budget_and_stay_hidden():
    trials = search(lambda x: x if x < 0.5 else 1 / 0, max_evals=20, algo=rand.suggest, catch_eval_exceptions=True)
    assert 0 < len(trials) == 20 - len(trials.failed) < 20
    assert max(trials.losses()) < 0.5


@pytest.mark.parametrize("result", [math.nan, {"status": STATUS_FAIL, "loss": 0}])
def test_a_search_without_a_success_says_why(result):
    with pytest.raises(AllTrialsFailed, match=r"(?i)nan|fail"):
        search(lambda x: result)


def test_loss_threshold_is_strict_and_ignores_failed_trials():
    results = iter([{"status": STATUS_FAIL, "loss": -9}, 1.0, 0.5, 0.0])
    assert len(search(lambda x: next(results), max_evals=None, loss_threshold=1.0)) == 3


def test_timeout_is_tested_between_trials():
    trials = search(lambda x: time.sleep(0.6) or x, max_evals=None, timeout=0.5)
    assert trials.statuses() == [STATUS_OK]


@pytest.mark.parametrize(
    ("name", "value"), [("timeout", True), ("timeout", -1), ("loss_threshold", True), ("loss_threshold", "low")]
)
def test_a_bad_stop_rule_gives_hyperopts_message(name, value):
    with pytest.raises(Exception, match=name) as theirs:
        hyperopt.fmin(abs, hyperopt.hp.uniform("x", 0, 1), hyperopt.rand.suggest, 1, **{name: value})
    with pytest.raises(ValueError, match=name) as ours:
        search(abs, **{name: value})
    assert str(ours.value) == str(theirs.value)


def test_early_stop_fn_gets_its_state_back():
    def stop(trials, calls=0):
        assert len(trials) == calls + 1
        return calls == 3, [calls + 1]

    assert len(search(abs, max_evals=50, early_stop_fn=stop)) == 4


def test_no_progress_loss_counts_as_hyperopt_does_and_survives_failures():
    assert len(search(lambda x: 1.0, max_evals=50, early_stop_fn=no_progress_loss(5))) == 5
    results = iter([{"status": STATUS_FAIL}, 1.0, {"status": STATUS_FAIL}, *[1.0] * 50])
    assert len(search(lambda x: next(results), max_evals=50, early_stop_fn=no_progress_loss(3))) < 8


def test_the_progress_bar_can_be_hidden(capfd):
    search(abs, verbose=True)
    assert "5/5" in "".join(capfd.readouterr())
    search(abs, verbose=False)
    search(abs, verbose=True, show_progressbar=False)
    assert capfd.readouterr() == ("", "")


def test_a_progress_bar_of_the_users_own():
    class Bar:
        postfix = None

        def update(self, n):
            steps.append(n)

    @contextlib.contextmanager
    def factory(initial, total):
        steps.append((initial, total))
        yield bar

    steps, bar = [], Bar()
    search(abs, max_evals=7, trials=search(abs, max_evals=3), verbose=True, show_progressbar=factory)
    assert (steps[0], sum(steps[1:])) == ((3, 7), 4)
    assert "loss" in bar.postfix


def test_start_points_run_first_and_may_be_out_of_range_or_partial():
    seen = []
    points = [{"c": 0, "a": 7.0}, {"c": 1, "b": 0.5}]
    fmin(lambda p: seen.append(p) or 1.0, BRANCHES, tpe.suggest, 25, points_to_evaluate=points, rstate=0)
    assert (seen[:2], len(seen)) == ([{"a": 7.0}, {"b": 0.5}], 27)


@pytest.mark.parametrize(("point", "label"), [({"c": 5}, "c"), ({"c": 0}, "a"), ({"c": 0, "a": 0, "typo": 1}, "typo")])
def test_start_points_are_checked_before_any_runs(point, label):
    with pytest.raises(ValueError, match=f"'{label}'"):
        search(lambda p: pytest.fail("ran"), BRANCHES, points_to_evaluate=[{"c": 0, "a": 0.5}, point])


@pytest.mark.parametrize("is_refreshed", [False, True])
def test_generated_trials_run_on_top_whether_or_not_refreshed(is_refreshed):
    trials = generate_trials_to_calculate([{"x": 0.25}, {"x": 0.75}])
    if is_refreshed:
        trials.refresh()
    losses = search(abs, max_evals=3, trials=trials).losses()
    assert (losses[:2], len(losses)) == ([0.25, 0.75], 5)


def test_trials_save_file_resumes(tmp_path):
    path, seen = tmp_path / "trials.pkl", []
    for max_evals in (3, 5):
        fmin(lambda x: seen.append(x) or x, X, tpe.suggest, max_evals, rstate=0, trials_save_file=str(path))
    assert pickle.loads(path.read_bytes()).losses() == seen
    assert len(set(seen)) == len(seen) == 5
    assert list(tmp_path.iterdir()) == [path]


def test_trials_save_file_is_never_replaced_by_a_shorter_history(tmp_path):
    path = tmp_path / "trials.pkl"
    losses = search(abs, max_evals=6, trials_save_file=str(path)).losses()
    with contextlib.suppress(ValueError):
        search(abs, max_evals=2, rstate=1, trials_save_file=str(path))
    assert pickle.loads(path.read_bytes()).losses()[:6] == losses


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_trials_save_file_holds_every_result_after_an_interruption(tmp_path, error):
    path, seen = tmp_path / "trials.pkl", []

    def objective(x):
        if len(seen) == 30:
            raise error
        seen.append(x)
        return x

    with pytest.raises(error):
        search(objective, max_evals=99, trials_save_file=str(path))
    assert pickle.loads(path.read_bytes()).losses()[:30] == seen


def test_an_annotated_objective_may_annotate_its_result():
    def objective(x: hp.uniform("x", 0, 1), n: hp.choice("n", [3, 4])) -> float:
        return x + n

    assert fmin(objective, "annotated", rand.suggest, 10, rstate=0)["n"] == 0
