"""`Trials` as hyperopt's users read, edit and drive it."""

import copy
import datetime
import importlib
import math
import pickle

import hyperopt
import pytest

import hpo_mongo
from hpo_mongo import JOB_STATE_DONE, Domain, Trials, fmin, hp, rand, space_eval, tpe, trials_from_docs
from hpo_mongo.base import spec_from_misc
from hpo_mongo.exceptions import AllTrialsFailed, InvalidTrial

X = hp.uniform("x", 0, 1)
NAMES = {
    "": "fmin space_eval partial fmin_pass_expr_memo_ctrl Trials trials_from_docs Domain Ctrl hp tpe rand exceptions "
    "pyll base progress __version__ FMinIter SparkTrials anneal atpe mix",
    ".fmin": "fmin space_eval generate_trials_to_calculate generate_trial",
    ".base": "Trials Domain Ctrl STATUS_OK JOB_STATE_CANCEL TRIAL_KEYS TRIAL_MISC_KEYS SONify spec_from_misc "
    "miscs_to_idxs_vals miscs_update_idxs_vals AllTrialsFailed DuplicateLabel InvalidTrial InvalidLoss",
    ".mongoexp": "MongoTrials MongoWorker ReserveTimeout parse_url as_mongo_str MongoJobs MongoCtrl OperationFailure "
    "Shutdown WaitQuit main main_worker main_worker_helper",
    ".pyll": "scope Apply Literal as_apply rec_eval dfs toposort clone clone_merge stochastic",
    ".pyll_utils": "hp_choice hp_pchoice hp_uniformint hp_qlognormal expr_to_config EQ",
    ".exceptions": "BadSearchSpace DuplicateLabel AllTrialsFailed InvalidResultStatus InvalidAnnotatedParameter",
}


def search(trials, max_evals, fn=abs):
    fmin(fn, X, tpe.suggest, max_evals, trials=trials, rstate=0, verbose=False)
    return trials


def mixed_history(package):
    """The same five trials in either package: ok, raising, failed, and two that tie for best."""
    space = package.hp.choice("c", [package.hp.uniform("a", 0, 9), package.hp.uniform("b", 0, 9)])
    points = [{"c": [0], "a": [3.0], "b": []}, *({"c": [1], "a": [], "b": [b]} for b in (0.0, 8.0, 1.0, 1.0))]

    def algo(new_ids, domain, trials, seed):
        [tid] = new_ids
        idxs = {label: [tid] * len(values) for label, values in points[tid].items()}
        misc = {"tid": tid, "cmd": domain.cmd, "workdir": domain.workdir, "idxs": idxs, "vals": points[tid]}
        return trials.new_trial_docs([tid], [None], [domain.new_result()], [misc])

    trials = package.Trials(exp_key="key")
    objective = lambda x: {"status": "fail"} if x == 8 else x * x / x  # noqa: E731
    package.fmin(objective, space, algo, 5, trials=trials, catch_eval_exceptions=True, verbose=False)
    return trials


@pytest.mark.parametrize("module", NAMES)
def test_hyperopts_import_paths(module):
    loaded = importlib.import_module(f"hpo_mongo{module}")
    assert [name for name in NAMES[module].split() if not hasattr(loaded, name)] == []


def test_constants_have_hyperopts_values():
    for name in dir(hyperopt):
        if name.startswith(("STATUS_", "JOB_STATE")) and name != "STATUS_STRINGS":
            assert getattr(hpo_mongo, name) == getattr(hyperopt, name)
    assert set(hyperopt.STATUS_STRINGS) <= set(hpo_mongo.STATUS_STRINGS)


@pytest.mark.parametrize(
    "view",
    [
        *(f"t.{name}" for name in ("tids", "specs", "results", "idxs", "vals", "idxs_vals", "argmin")),
        *(f"t.{name}()" for name in ("losses", "statuses", "average_best_error")),
        "len(t), bool(t), len(t.trials), len(t.miscs), len(t._dynamic_trials)",
        "t.best_trial['tid']",
        "[(d['tid'], d['state'], d['exp_key'], d['owner'], d['spec'], d['misc']['cmd']) for d in t]",
        "t.count_by_state_synced(2), t.count_by_state_synced([0, 1]), t.count_by_state_unsynced(3)",
        "len(t.view(exp_key='key')), len(t.view(exp_key='other'))",
    ],
)
def test_views_agree_with_hyperopt(view):
    assert eval(view, {"t": mixed_history(hpo_mongo)}) == eval(view, {"t": mixed_history(hyperopt)})


def test_documents_have_hyperopts_fields():
    ours, theirs = mixed_history(hpo_mongo).trials[0], mixed_history(hyperopt).trials[0]
    assert set(theirs) <= set(ours)
    assert set(theirs["misc"]) <= set(ours["misc"])
    assert ours["book_time"] <= ours["refresh_time"]
    assert abs(ours["book_time"] - theirs["book_time"]) < datetime.timedelta(minutes=5)
    assert ours["book_time"].microsecond % 1000 == 0


def test_idxs_and_vals_unpack_into_miscs_as_in_hyperopt():
    arguments = {"a": [7, 1], "b": [1, 9]}, {"a": [0.1, 0.2], "b": [3, 4]}, False, {7: 0}
    ours, theirs = (p.base.miscs_update_idxs_vals([{"tid": 0}, {"tid": 1}], *arguments) for p in (hpo_mongo, hyperopt))
    assert ours == theirs


def test_an_empty_trials_is_falsy_and_has_no_best():
    assert not Trials()
    with pytest.raises(AllTrialsFailed, match=r"\w+"):
        _ = Trials().best_trial
    with pytest.raises(NotImplementedError):
        search(Trials(), 1)[0]


def test_a_nan_is_never_the_best():
    losses = iter([math.nan, 2.0, 1.0, math.nan])
    assert search(Trials(), 4, lambda x: next(losses)).best_trial["tid"] == 2


@pytest.mark.parametrize("clone", [lambda trials: pickle.loads(pickle.dumps(trials)), copy.deepcopy])
def test_a_copy_resumes_as_the_original_would(clone):
    original = search(Trials(), 22, lambda x: abs(x))
    cloned = clone(original)
    assert cloned.best_params == original.best_params
    search(cloned, 26)
    assert len(original) == 22
    assert cloned.vals == search(original, 26).vals


def test_the_method_fmin_runs_quietly(capfd):
    trials = Trials()
    assert trials.fmin(abs, X, rand.suggest, 4) == trials.argmin
    assert len(trials) == 4
    assert capfd.readouterr() == ("", "")


def test_driving_by_hand():
    trials, domain = Trials(), Domain(lambda x: 0, X)
    for seed in range(50):
        [doc] = tpe.suggest(trials.new_trial_ids(1), domain, trials, seed)
        trials.insert_trial_docs([doc])
        assert len(trials) == seed
        trials.refresh()
        doc = trials.trials[-1]
        x = space_eval(X, spec_from_misc(doc["misc"]))
        doc.update(state=JOB_STATE_DONE, result={"status": "ok", "loss": (x - 0.8) ** 2})
        trials.refresh()
    assert trials.argmin["x"] == pytest.approx(0.8, abs=0.03)
    assert len(search(trials, 52)) == 52


def test_a_batch_is_whole_and_diverse():
    trials = search(Trials(), 25, lambda x: (x - 0.5) ** 2)
    docs = tpe.suggest([100, 101, 102], Domain(abs, X), trials, 0)
    assert [doc["tid"] for doc in docs] == [100, 101, 102]
    low, middle, high = sorted(doc["misc"]["vals"]["x"][0] for doc in docs)
    assert min(middle - low, high - middle) > 1e-4


def test_a_loss_edited_by_hand_is_believed():
    trials = search(Trials(), 5)
    assert trials.best_trial["result"]["loss"] > 0
    trials.trials[3]["result"]["loss"] = -1.0
    assert trials.best_trial["tid"] == 3
    assert fmin(abs, X, tpe.suggest, 6, trials=trials) == {"x": trials.vals["x"][3]}


def test_values_that_a_script_has_unwrapped_in_place_are_still_read():
    trials = search(Trials(), 8)
    best, before = trials.argmin, trials.vals
    vals = trials.best_trial["misc"]["vals"]
    vals["x"] = vals["x"][0]
    assert (trials.argmin, trials.vals) == (best, before)
    assert len(search(trials, 10)) == 10


def test_trials_from_a_subset_of_documents_repeat_no_tid():
    trials = search(trials_from_docs(search(Trials(), 6).trials[3:]), 8)
    assert len(set(trials.tids)) == len(trials) == 8


def test_merged_runs_may_repeat_tids():
    merged = trials_from_docs(search(Trials(), 15).trials + search(Trials(), 15, lambda x: -x).trials)
    assert len(search(merged, 33)) == 33
    assert merged.best_trial["result"]["loss"] == min(merged.losses()) < 0


def test_a_malformed_document_is_refused():
    doc = copy.deepcopy(search(Trials(), 1).trials[0])
    del doc["state"]
    with pytest.raises(InvalidTrial, match="state"):
        Trials().insert_trial_doc(doc)


@pytest.mark.parametrize("n", [-1, 10**12])
def test_a_senseless_number_of_tids_is_refused_and_uses_none(n):
    trials = search(Trials(), 2)
    with pytest.raises(ValueError, match=str(n)):
        trials.new_trial_ids(n)
    assert trials.new_trial_ids(1) == [2]


def test_delete_all_starts_afresh():
    trials = search(Trials(), 3, lambda x: -1.0)
    trials.attachments["note"] = b"text"
    trials.delete_all()
    assert (len(trials), "note" in trials.attachments) == (0, False)
    assert min(search(trials, 2).losses()) >= 0


def test_the_table_is_aligned_and_names_the_options():
    space = hp.choice("model", ["linear", {"depth": hp.int("depth", 1, 9)}])
    trials = Trials()
    fmin(lambda p: 0.0 if p == "linear" else p["depth"], space, rand.suggest, 9, trials=trials, rstate=0)
    table = trials.to_dataframe()
    assert list(table["loss"]) == trials.losses()
    assert list(table["depth"].fillna(0)) == trials.losses()
    assert list(table["model"] == "linear") == [loss == 0 for loss in trials.losses()]
