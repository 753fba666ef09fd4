"""The parts of hyperopt that frameworks use: `FMinIter`, `Domain`, `Ctrl`, `MongoJobs` and the plots."""

import pickle
import types
from importlib import import_module

import hyperopt
import matplotlib
import numpy as np
import pytest

import hpo_mongo
from hpo_mongo import Ctrl, Domain, FMinIter, MongoTrials, Trials, atpe, auto, fmin, hp, pyll, rand, rdists
from hpo_mongo.exceptions import InvalidAnnotatedParameter, InvalidUrl, NotProvided
from hpo_mongo.graph_viz import dot_hyperparameters
from hpo_mongo.ipy import IPythonTrials
from hpo_mongo.mongoexp import MongoCtrl, MongoJobs, MongoWorker, ReserveTimeout, main_worker_helper

X = hp.uniform("x", 0, 1)
BRANCHES = hp.choice("c", [hp.uniform("a", 0, 1), hp.loguniform("log_b", -3, 0)])


def steps(package, **options):
    domain = package.Domain(abs, package.hp.uniform("x", 0, 1))
    return package.FMinIter(package.rand.suggest, domain, package.Trials(), np.random.default_rng(0), **options)


@pytest.mark.parametrize(
    ("options", "use"),
    [
        ({"max_evals": 4}, lambda it: [len(trials) for trials in it]),
        ({"max_evals": 4}, lambda it: it.exhaust() is it),
        ({"max_evals": 4}, lambda it: [it.run(3), it.run(2, block_until_done=False)]),
        ({"max_evals": 9, "loss_threshold": 2}, lambda it: it.exhaust() is it),
        ({"early_stop_fn": lambda trials: (len(trials) == 3, [])}, lambda it: [len(trials) for trials in it]),
    ],
)
def test_fmin_iter_advances_as_in_hyperopt(options, use):
    ours, theirs = steps(hpo_mongo, **options), steps(hyperopt, **options)
    assert use(ours) == use(theirs)
    assert ours.trials.statuses() == theirs.trials.statuses()
    assert len(set(ours.trials.losses())) == len(ours.trials)


def test_fmin_iter_evaluates_part_of_a_queue():
    it = steps(hpo_mongo)
    it.trials.insert_trial_docs(rand.suggest(it.trials.new_trial_ids(3), it.domain, it.trials, 0))
    it.serial_evaluate(2)
    assert it.trials.statuses() == ["ok", "ok", "new"]
    it.block_until_done()
    assert it.trials.statuses() == ["ok"] * 3


def test_fmin_iter_queues_for_workers_without_waiting(mongo_url):
    trials = MongoTrials(mongo_url, exp_key="key")
    FMinIter(rand.suggest, Domain(abs, X), trials, 0).run(3, block_until_done=False)
    assert trials.statuses() == ["new"] * 3
    worker = MongoWorker(MongoJobs.new_from_connection_str(mongo_url), 0.01)
    for _ in range(3):
        worker.run_one("host", 60)
    with pytest.raises(ReserveTimeout):
        worker.run_one("host", 0.01)
    trials.refresh()
    assert trials.losses() == trials.vals["x"]


def test_a_launcher_written_for_hyperopt_runs_a_worker(mongo_url):
    trials = MongoTrials(mongo_url, exp_key="key")
    FMinIter(rand.suggest, Domain(abs, X), trials, 0).run(2, block_until_done=False)
    options = types.SimpleNamespace(
        mongo=mongo_url, max_jobs=1, exp_key=None, poll_interval=0.1, use_subprocesses=False
    )
    assert main_worker_helper(options, ()) == 0
    trials.refresh()
    assert trials.statuses() == ["ok", "new"]


@pytest.mark.parametrize("store", ["memory", "mongomock"])
def test_an_objective_with_expr_memo_and_ctrl(store, mock_url):
    @hpo_mongo.fmin_pass_expr_memo_ctrl
    def objective(expr, memo, ctrl):
        x = pyll.rec_eval(expr, memo=memo)
        ctrl.checkpoint({"status": "running"})
        ctrl.attachments["seen"] = ctrl.trials.attachments["given"] * 2
        [tid] = ctrl.trials.new_trial_ids(1)
        misc = {"idxs": {"x": [tid]}, "vals": {"x": [x / 2]}}
        ctrl.inject_results([None], [{"status": "ok", "loss": x / 2}], [misc], [tid])
        return x

    trials = Trials() if store == "memory" else MongoTrials(mock_url)
    trials.attachments["given"] = b"ab"
    fmin(objective, X, rand.suggest, 2, trials=trials, verbose=False)
    assert (trials.losses(), len(set(trials.tids))) == (trials.vals["x"], 4)
    assert trials.trial_attachments(trials.trials[0])["seen"] == b"abab"
    assert trials.best_trial["misc"]["from_tid"] in trials.tids


def test_a_domain_evaluates_raw_values():
    domain = Domain(lambda x: 2 * x, BRANCHES)
    assert domain.evaluate({"c": 0, "a": 0.25}, Ctrl(Trials())) == {"loss": 0.5, "status": "ok"}
    assert {label: node.name for label, node in domain.params.items()} == {
        "c": "randint",
        "a": "uniform",
        "log_b": "loguniform",
    }
    memo = {domain.s_new_ids: [4, 5, 6], domain.s_rng: np.random.default_rng(0)}
    idxs, _ = pyll.rec_eval(domain.s_idxs_vals, memo=memo)
    assert idxs["c"] == sorted(idxs["a"] + idxs["log_b"]) == [4, 5, 6]


def test_a_subclass_hears_of_each_trial_and_survives_a_pickle():
    trials = Counting()
    fmin(abs, X, rand.suggest, 3, trials=trials, verbose=False)
    assert pickle.loads(pickle.dumps(trials)).sizes == {1, 2, 3}


class Counting(Trials):
    def __init__(self):
        self.sizes = set()
        super().__init__()

    def refresh(self):
        super().refresh()
        self.sizes.add(len(self))


def test_an_annotation_that_is_no_parameter_is_refused():
    def objective(x: float): ...

    with pytest.raises(InvalidAnnotatedParameter, match="'x'"):
        fmin(objective, "annotated", rand.suggest, 1)


def test_mongo_jobs_reads_and_edits_the_collection(mongo_db):
    jobs = MongoJobs(mongo_db, mongo_db.mine, None, mongo_db.client, None, "spec")
    trials = MongoTrials(jobs, exp_key="key")
    FMinIter(rand.suggest, Domain(abs, X), trials, 0).run(3, block_until_done=False)
    first, second, third = jobs.jobs_queued()
    jobs.update(first, {"state": 2, "result": {"status": "ok", "loss": np.float32(0.5)}})
    jobs.set_attachment(first, b"text", "log")
    jobs.update(second, {"state": 3})
    MongoCtrl(trials, third).checkpoint({"status": "suspended"})
    jobs.delete_all_error_jobs()
    trials.refresh()
    assert (trials.statuses(), trials.losses()) == (["ok", "suspended"], [0.5, None])
    assert len(jobs) == mongo_db.mine.count_documents({}) == 2
    assert jobs.get_attachment(trials.best_trial, "log") == b"text"


@pytest.mark.parametrize(
    "call",
    [
        "criteria.EI_empirical(x, 1)",
        "criteria.EI_gaussian_empirical(1, 4, 2, rng, 9)",
        "criteria.EI_gaussian(x, 4, 1)",
        "criteria.logEI_gaussian(1, 4, 30)",
        "criteria.UCB(x, 4, 2)",
        "rdists.loguniform_gen(-1, 2).pdf(x)",
        "rdists.lognorm_gen(1, 2).cdf(x + 3)",
        "rdists.quniform_gen(1, 5, 2).pmf(x)",
        "rdists.qloguniform_gen(-1, 1.5, 2).pmf(x)",
        "rdists.qnormal_gen(1, 2, 2).logpmf(x)",
        "rdists.qlognormal_gen(0, 1, 2).pmf(x)",
    ],
)
def test_criteria_and_distributions_agree_with_hyperopt(call):
    name = call.partition(".")[0]
    ours, theirs = (
        eval(call, {name: import_module(f"{package}.{name}"), "x": np.arange(-2.0, 7), "rng": np.random.default_rng(0)})
        for package in ("hpo_mongo", "hyperopt")
    )
    np.testing.assert_allclose(ours, theirs)


def test_a_rounded_distribution_draws_its_levels():
    assert set(rdists.quniform_gen(1, 10, 5).rvs(99, random_state=0)) == {0, 5, 10}


def test_atpe_is_auto():
    assert atpe.suggest is auto.suggest


@pytest.mark.parametrize(
    ("call", "error", "remedy"),
    [
        (lambda: hpo_mongo.SparkTrials(parallelism=4), NotProvided, "n_workers"),
        (lambda: IPythonTrials(None), NotProvided, "n_workers"),
        (lambda: MongoTrials("mongo+ssh://localhost:1/db/jobs"), InvalidUrl, "ssh -"),
    ],
)
def test_other_back_ends_name_what_to_use(call, error, remedy):
    with pytest.raises(error, match=remedy):
        call()


def test_the_graph_of_conditions():
    assert '"c" -> "c=1";\n"c=1" -> "log_b";' in dot_hyperparameters(BRANCHES)


@pytest.fixture
def plotting():
    matplotlib.use("Agg")
    from hpo_mongo import plotting

    yield plotting
    plotting.plt.close("all")


@pytest.fixture
def trials():
    def objective(x):
        return {"status": "ok", "loss": x, "attachments": {"curve": [1, x]}} if x < 0.7 else {"status": "fail"}

    trials = Trials()
    fmin(objective, BRANCHES, rand.suggest, 12, trials=trials, rstate=0, verbose=False)
    assert None in trials.losses()
    return trials


def test_the_plots_of_losses_leave_out_failures(plotting, trials):
    losses = [loss for loss in trials.losses() if loss is not None]
    plotting.main_plot_history(trials, do_show=False)
    assert list(plotting.plt.gca().collections[0].get_offsets()[:, 1]) == losses
    plotting.plt.figure()
    plotting.main_plot_histogram(trials, do_show=False)
    assert sum(bar.get_height() for bar in plotting.plt.gca().patches) == len(losses)
    plotting.plt.figure()
    plotting.main_plot_1D_attachment(trials, "curve", do_show=False)
    assert [line.get_ydata()[1] for line in plotting.plt.gca().lines] == losses


def test_the_plot_of_values_has_a_panel_for_each_label(plotting, trials):
    plotting.main_plot_vars(trials, do_show=False, colorize_best=2)
    panels = {axes.get_title(): axes.collections[0].get_offsets().T.tolist() for axes in plotting.plt.gcf().axes}
    assert panels == {label: [trials.idxs[label], values] for label, values in trials.vals.items()}
