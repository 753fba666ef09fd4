"""Scripts written for a cluster, tried out without a server."""

import cloudpickle
import mongomock
import pytest
from support.queueing import leave_queued

from hpo_mongo import JOB_STATE_DONE, Domain, MongoTrials, fmin, hp, rand, tpe
from hpo_mongo.exceptions import InvalidUrl, ReserveTimeout
from hpo_mongo.mongoexp import MongoWorker

X = hp.uniform("x", 0, 1)


def search(trials, fn, max_evals, **options):
    fmin(fn, X, tpe.suggest, max_evals, trials=trials, rstate=0, verbose=False, **options)
    return trials


def test_fmin_evaluates_by_itself_in_a_given_collection():
    jobs = mongomock.MongoClient().hpo.mine
    trials = search(MongoTrials(jobs, exp_key="key"), abs, 5)
    stored = list(jobs.find().sort("tid"))
    assert [(doc["state"], doc["exp_key"]) for doc in stored] == [(JOB_STATE_DONE, "key")] * 5
    assert [doc["result"]["loss"] for doc in stored] == trials.losses() == trials.vals["x"]


def test_one_name_is_one_database(mock_url):
    search(MongoTrials(mock_url), abs, 2)
    assert [len(MongoTrials(url)) for url in (mock_url, f"{mock_url}-other", f"{mock_url}/hyperopt/mine")] == [2, 0, 0]


def test_no_exp_key_is_an_experiment_of_its_own(mock_url):
    search(MongoTrials(mock_url, exp_key="named"), lambda x: -1.0, 3)
    assert min(search(MongoTrials(mock_url), abs, 2).losses()) >= 0
    assert (len(MongoTrials(mock_url)), len(MongoTrials(mock_url, exp_key="named"))) == (2, 3)
    MongoTrials(mock_url).delete_all()
    assert (len(MongoTrials(mock_url)), len(MongoTrials(mock_url, exp_key="named"))) == (0, 3)


def test_the_url_defaults_to_the_environment(mock_url, monkeypatch):
    with pytest.raises(InvalidUrl, match="HPO_MONGO_URL"):
        MongoTrials()
    monkeypatch.setenv("HPO_MONGO_URL", mock_url)
    search(MongoTrials(), abs, 2)
    assert len(MongoTrials(mock_url)) == 2


def test_a_worker_runs_one_trial_in_process(mock_url):
    trials = leave_queued(MongoTrials(mock_url, exp_key="key"), lambda x: x + 1, 1)
    worker = MongoWorker(trials.handle, poll_interval=0.01)
    worker.run_one(reserve_timeout=5)
    trials.refresh()
    assert trials.losses() == [trials.vals["x"][0] + 1]
    with pytest.raises(ReserveTimeout):
        worker.run_one(reserve_timeout=0.05)


def test_a_worker_runs_a_trial_that_was_queued_by_hand_with_its_domain_attached(mock_url):
    trials, domain = MongoTrials(mock_url), Domain(lambda x: x + 1, X)
    trials.attachments["FMinIter_Domain"] = cloudpickle.dumps(domain)
    trials.insert_trial_docs(rand.suggest(trials.new_trial_ids(1), domain, trials, 0))
    MongoWorker(trials.handle, poll_interval=0.01).run_one(reserve_timeout=1)
    trials.refresh()
    assert trials.losses() == [trials.vals["x"][0] + 1]


def test_an_exception_costs_one_trial_and_keeps_its_traceback(mock_url):
    def objective(x):
        return x if x < 0.5 else 1 / 0

    trials = search(MongoTrials(mock_url), objective, 12)
    assert 0 < len(trials.failed) == 12 - len(trials)
    failed = trials.failed[0]
    assert tuple(failed["error"]) == ("<class 'ZeroDivisionError'>", "division by zero")
    assert "else 1 / 0" in str(failed)


@pytest.mark.parametrize("max_evals", [3, 40])
def test_a_search_whose_first_trials_all_raise_is_given_up(mock_url, max_evals):
    trials = MongoTrials(mock_url)
    with pytest.raises(RuntimeError, match=r"(?s)Traceback.*ZeroDivisionError"):
        search(trials, lambda x: 1 / 0, max_evals)
    assert len(trials.failed) == min(max_evals, 10)


def test_nine_errors_are_not_enough_to_give_up(mock_url):
    def objective(x):
        from hpo_mongo import current_trial

        return x if current_trial().tid == 9 else 1 / 0

    trials = search(MongoTrials(mock_url), objective, 25)
    assert (trials.tids, len(trials.failed)) == ([9], 24)


def test_an_earlier_success_or_catch_eval_exceptions_keeps_the_search_going(mock_url):
    trials = search(search(MongoTrials(mock_url, exp_key="earlier"), abs, 1), lambda x: 1 / 0, 15)
    assert len(trials.failed) == 14

    def objective(x):
        from hpo_mongo import current_trial

        return x if current_trial().tid >= 12 else 1 / 0

    trials = search(MongoTrials(f"{mock_url}-caught"), objective, 15, catch_eval_exceptions=True)
    assert (len(trials), len(trials.failed)) == (3, 12)
