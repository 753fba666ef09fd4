"""What real hyperopt has left on disk and in MongoDB. scripts/hyperopt_fixtures/make writes the fixtures."""

import pickle
import shutil
from pathlib import Path

import hyperopt
import pytest
from bson import json_util

from hpo_mongo import JOB_STATE_DONE, MongoTrials, Trials, copy_trials, fmin, hp, load_trials, space_eval, tpe
from hpo_mongo.exceptions import InvalidArgument, NotFound

FIXTURES = Path(__file__).parent / "fixtures"
SPACE = {
    "x": hp.uniform("x", -5, 5),
    "model": hp.choice("model", [{"kind": "linear"}, {"kind": "tree", "depth": hp.quniform("depth", 1, 8, 1)}]),
}
STATUSES = ["ok"] * 4 + ["fail"] + ["ok"] * 4
"""Of the ten finished trials of each search. The fourth raised, and is hidden."""


@pytest.fixture(params=["0.2.7", "0.3.0"])
def release(request):
    return request.param


@pytest.fixture
def saved(release, tmp_path):
    return Path(shutil.copy(FIXTURES / f"trials-{release}.pkl", tmp_path))


@pytest.fixture
def old_url(release, mongo_db, mongo_url):
    for name, collection in json_util.loads((FIXTURES / f"database-{release}.json").read_text()).items():
        for index in collection["indexes"][1:]:
            mongo_db[name].create_index(list(index["key"].items()), unique=index.get("unique", False))
        if collection["documents"]:
            mongo_db[name].insert_many(collection["documents"])
    return mongo_url


def contents(database):
    names = database.list_collection_names()
    return {name: (list(database[name].list_indexes()), list(database[name].find())) for name in names}


def search(trials, max_evals, space=SPACE, **options):
    def objective(point):
        return (point["x"] - 1) ** 2 + point["model"].get("depth", 4)

    best = fmin(objective, space, tpe.suggest, max_evals, trials=trials, rstate=0, verbose=False, **options)
    return objective(space_eval(space, best))


def assert_whole(trials):
    assert trials.statuses()[:9] == STATUSES
    assert len(trials.failed) == 1
    loss = trials.trials[0]["result"]["loss"]
    assert pickle.loads(trials.trial_attachments(trials.trials[0])["curve"]) == [loss + 2, loss + 1, loss]
    assert trials.attachments["notes"] == b"first run"
    assert trials.best_trial["result"]["loss"] == min(filter(None, trials.losses()))


def test_a_saved_file_is_read(saved):
    trials = load_trials(saved)
    assert type(trials) is Trials
    assert_whole(trials)
    assert space_eval(trials.attachments["space"], trials.argmin) == space_eval(SPACE, trials.argmin)
    assert trials.to_dataframe()["x"].notna().sum() == 10


def test_a_saved_file_is_continued_as_trials_save_file(saved):
    before = load_trials(saved).losses()
    best = search(None, 15, trials_save_file=saved)
    trials = pickle.loads(saved.read_bytes())
    assert_whole(trials)
    assert (trials.losses()[:9], len(set(trials.tids))) == (before, 15)
    assert best == min(filter(None, trials.losses()))


@pytest.mark.parametrize("store", ["memory", "mongomock"])
def test_old_trials_keep_their_meaning_when_options_are_reordered_later(saved, store, mock_url, caplog):
    trials = copy_trials(load_trials(saved), Trials() if store == "memory" else MongoTrials(mock_url))
    best = search(trials, 9)
    options = SPACE["model"].pos_args[1:]
    assert search(trials, 9, {**SPACE, "model": hp.choice("model", options[::-1])}) == best
    assert trials.best_trial["result"]["loss"] == best
    assert "earlier results" not in caplog.text


def test_old_trials_that_lack_a_label_are_not_the_best_and_the_user_is_told(saved, caplog):
    trials = load_trials(saved)
    search(trials, 10, {**SPACE, "new": hp.uniform("new", 0, 1)})
    assert trials.best_trial is trials.trials[-1]
    assert "9 of the 9 earlier results" in caplog.text


def test_a_saved_file_needs_no_hyperopt(processes):
    source = """
        import pickle, sys
        sys.modules["hyperopt"] = None
        import hpo_mongo
        print([len(hpo_mongo.load_trials(path)) for path in sys.argv[1:]])
        hpo_mongo.as_hyperopt()
        print([type(pickle.load(open(path, "rb"))).__module__ for path in sys.argv[1:]])
    """
    output = processes.script(source, *sorted(FIXTURES.glob("*.pkl"))).finish()
    assert output.splitlines() == [str([9, 9]), str(["hpo_mongo.base"] * 2)]


def test_trials_that_real_hyperopt_has_unpickled_are_continued_in_place(saved):
    trials = pickle.loads(saved.read_bytes())
    assert type(trials) is hyperopt.Trials
    assert_whole(copy_trials(trials))
    search(trials, 12)
    assert (type(trials), len(trials)) == (Trials, 12)
    assert_whole(trials)


def test_a_subclass_of_hyperopts_trials_is_refused_with_the_remedy():
    with pytest.raises(InvalidArgument, match="copy_trials"):
        search(type("Mine", (hyperopt.Trials,), {})(), 1)


def test_a_file_that_holds_no_trials_is_refused_and_kept(tmp_path):
    path = tmp_path / "trials.pkl"
    with pytest.raises(NotFound):
        load_trials(path)
    for content in ((FIXTURES / "trials-0.3.0.pkl").read_bytes()[:900], pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(InvalidArgument, match="left as it is"):
            search(None, 1, trials_save_file=path)
        assert path.read_bytes() == content


def test_reading_a_database_changes_nothing(old_url, mongo_db):
    before = contents(mongo_db)
    trials = MongoTrials(old_url, exp_key="exp1")
    assert [doc["state"] for doc in trials.trials[9:]] == [1, 0, 0]
    for view in (trials, pickle.loads(pickle.dumps(trials)), copy_trials(trials)):
        assert_whole(view)
        assert len(view.to_dataframe()) == 13
    assert set(trials.attachments) == {"notes", "FMinIter_Domain"}
    keyless = MongoTrials(old_url)
    assert (keyless.statuses(), list(keyless.attachments)) == (STATUSES, ["FMinIter_Domain"])
    trials.refresh()
    assert contents(mongo_db) == before


def test_a_database_is_continued_and_its_stranded_trial_recovered(old_url, mongo_db, processes):
    trials, others = MongoTrials(old_url, exp_key="exp1"), list(mongo_db.jobs.find({"exp_key": None}))
    results, unfinished = trials.losses()[:9], trials.vals["x"][9:]
    processes.worker(old_url)
    best = search(trials, 16, timeout=120)
    trials = MongoTrials(old_url, exp_key="exp1")
    assert_whole(trials)
    assert [doc["state"] for doc in trials] == [JOB_STATE_DONE] * 16
    assert (trials.losses()[:9], trials.vals["x"][9:12]) == (results, unfinished)
    assert best == min(filter(None, trials.losses()))
    assert trials.best_params == space_eval(SPACE, trials.argmin)
    assert len(mongo_db.jobs.distinct("tid")) == mongo_db.jobs.count_documents({})
    assert list(mongo_db.jobs.find({"exp_key": None})) == others


def test_a_history_goes_back_to_hyperopt(mock_url):
    ours = MongoTrials(mock_url, exp_key="key")
    fmin(abs, hp.uniform("x", 0, 1), tpe.suggest, 3, trials=ours, verbose=False)
    theirs = hyperopt.trials_from_docs(copy_trials(ours).trials)
    algo = hyperopt.partial(hyperopt.tpe.suggest, n_startup_jobs=2)
    hyperopt.fmin(abs, hyperopt.hp.uniform("x", 0, 1), algo, 5, trials=theirs, verbose=False)
    assert (theirs.losses()[:3], theirs.tids) == (ours.losses(), [0, 1, 2, 3, 4])


def test_deleting_one_old_experiment_spares_the_other(old_url, mongo_db):
    MongoTrials(old_url).delete_all()
    assert_whole(MongoTrials(old_url, exp_key="exp1"))
    MongoTrials(old_url, exp_key="exp1").delete_all()
    assert [mongo_db[name].count_documents({}) for name in ("jobs", "fs.files", "fs.chunks")] == [0, 0, 0]


def test_a_saved_file_moves_into_a_database(saved, mongo_url):
    copy_trials(load_trials(saved), MongoTrials(mongo_url, exp_key="moved"))
    assert_whole(MongoTrials(mongo_url, exp_key="moved"))
