"""What each released format stored opens whole. `scripts/format_fixtures.py` says what the fixtures hold."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from bson import json_util
from click.testing import CliRunner

from hpo_mongo import MongoTrials, Search, fmin, hp, load_trials, tpe
from hpo_mongo.cli import main as hpo
from hpo_mongo.exceptions import UnsupportedFormat
from hpo_mongo.storage.store import FORMAT_VERSION

pytestmark = pytest.mark.skipif(np.__version__ < "2", reason="the fixtures hold arrays that numpy 2 pickled")

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = [{"kind": "tree", "depth": hp.int("depth", 1, 8)}, {"kind": "linear"}]
SPACE = {"rate": hp.float("rate", 1e-3, 1, log=True), "model": hp.choice("model", MODELS)}


def fill(database, folder):
    for name, docs in json_util.loads((folder / "database.json").read_text()).items():
        if docs:
            database[name].insert_many(docs)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format-{}".format)
def folder(request):
    return FIXTURES / f"format-{request.param}"


@pytest.fixture(params=["database", "dump", "file"])
def stored(request, folder):
    if request.param == "file":
        return load_trials(folder / "trials.pkl")
    url = request.getfixturevalue("mongo_url")
    if request.param == "database":
        fill(request.getfixturevalue("mongo_db"), folder)
    else:
        restored = CliRunner().invoke(hpo, ["restore", f"--mongo={url}", str(folder / "dump.zip")])
        assert restored.exit_code == 0, restored.output
    return MongoTrials(url, exp_key="kept")


def test_everything_is_there(stored):
    assert len(stored._dynamic_trials) == 9
    assert set(stored.statuses()) == {"ok", "pruned", "new"}
    (failed,) = stored.failed
    assert failed["tid"] == 3 and "ValueError: no data" in failed["traceback"]
    first = stored.trials[0]
    assert first["result"]["weights"].dtype == np.float32
    assert first["result"]["weights"].tolist() == list(range(5000))
    assert first["result"][7] == (1, 2)
    assert [step for step, _ in first["curve"]] == [1, 2, 3, 4, 5, 6]
    assert first["output"] == "trained\n"
    assert stored.trial_attachments(first)["note"] == b"of trial 0"
    assert stored.attachments["readme"] == b"of the experiment"
    assert stored.best_params["rate"] == stored.best_loss
    assert stored.best_params["model"]["kind"] in ("tree", "linear")


def test_the_search_goes_on(stored):
    before = stored.best_loss
    search = Search(SPACE, trials=stored)
    (asked,) = search.pending
    search.tell(asked.tid, 5.0)
    pool = {"n_workers": 1} if isinstance(stored, MongoTrials) else {}
    fmin(lambda point: 1 + point["rate"], SPACE, tpe.suggest, 12, trials=stored, verbose=False, **pool)
    assert len(set(stored.tids)) == 12  # the error is written off
    assert stored.best_loss == before


def test_a_newer_database_is_refused_and_left_alone(folder, mongo_db, mongo_url):
    fill(mongo_db, folder)
    mongo_db["jobs.experiments"].update_many({}, {"$set": {"format": FORMAT_VERSION + 1}})
    before = list(mongo_db.jobs.find())
    with pytest.raises(UnsupportedFormat, match=f"format {FORMAT_VERSION + 1}"):
        fmin(abs, SPACE, max_evals=12, trials=MongoTrials(mongo_url, exp_key="kept"), timeout=5)
    assert list(mongo_db.jobs.find()) == before


def test_a_newer_file_is_refused_and_left_alone(folder, tmp_path, monkeypatch):
    file = shutil.copy(folder / "trials.pkl", tmp_path / "trials.pkl")
    trials = load_trials(file)
    with monkeypatch.context() as patch:
        patch.setattr("hpo_mongo.storage.snapshot.FORMAT_VERSION", FORMAT_VERSION + 1)
        file.write_bytes(newer := pickle.dumps(trials))
    with pytest.raises(UnsupportedFormat, match=f"format {FORMAT_VERSION + 1}"):
        fmin(abs, SPACE, max_evals=12, trials_save_file=file)
    assert file.read_bytes() == newer
