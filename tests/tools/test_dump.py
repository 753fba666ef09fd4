"""`hpo dump` and `hpo restore`."""

import numpy as np
import pytest
from support.waiting import wait_until

from hpo_mongo import MongoTrials, Search, hp, rand
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.storage import archive


@pytest.fixture(scope="module")
def dumped(filled, tmp_path_factory):
    path = tmp_path_factory.mktemp("dump") / "main.zip"
    filled("dump", path, "--exp-key=main")
    return path


def contents(database, key):
    mine = {"exp_key": key}
    files = list(database.fs.files.find(mine).sort("_id"))
    chunks = [list(database.fs.chunks.find({"files_id": file["_id"]}, {"_id": 0}).sort("n")) for file in files]
    return list(database.jobs.find(mine).sort("_id")), list(database.jobs.experiments.find(mine)), files, chunks


def test_every_document_and_byte_comes_back_and_still_runs(dumped, hpo, mongo_db, mongo_client, processes):
    hpo("restore", "-", stdin=dumped.read_bytes())
    assert contents(mongo_db, "main") == contents(mongo_client.filled, "main")
    assert mongo_db.jobs.distinct("exp_key") == mongo_db.fs.files.distinct("exp_key") == ["main"]
    assert Search(hp.uniform("x", 0, 1), rand.suggest, MongoTrials(hpo.url, exp_key="new")).ask().tid == 24

    before = hpo.json("show", 0, "--exp-key=main")
    hpo("requeue", 0, "--state=done", "--exp-key=main")
    processes.worker(hpo.url)
    wait_until(lambda: hpo.json("show", 0, "--exp-key=main")["loss"] == before["loss"], "the dumped code to run")


def test_a_copy_beside_the_original_outlives_it(dumped, copy):
    assert "exists already" in copy.refusal("restore", dumped)
    copy("restore", dumped, "--exp-key=twin")
    before = copy("export", "--exp-key=main")
    copy("delete", "--exp-key=main", "--yes")
    assert copy("export", "--exp-key=twin") == before
    twin = MongoTrials(copy.url, exp_key="twin")
    assert np.array_equal(twin.trials[0]["result"]["weights"], np.arange(200_000.0))
    assert twin.trial_attachments(twin.trials[0])["log"] == b"log of 0"
    assert dict(twin.attachments) == {"notes": b"first run"}


@pytest.mark.parametrize("key", ["exp1", None])
def test_hyperopts_attachments_stay_with_their_owners(hyperopts, tmp_path, key):
    def attachments(key):
        trials = MongoTrials(hyperopts.url, exp_key=key)
        return sorted(trials.attachments), [dict(trials.trial_attachments(doc)) for doc in trials.trials]

    before = attachments(key)
    assert any(before[1])
    hyperopts("dump", tmp_path / "old.zip", f"--exp-key={key}")
    hyperopts("restore", tmp_path / "old.zip", "--exp-key=moved")
    hyperopts("delete", f"--exp-key={key}", "--yes")
    assert attachments("moved") == before


def test_a_damaged_dump_or_a_broken_off_restore_leaves_nothing(dumped, hpo, mongo_db, monkeypatch):
    data = dumped.read_bytes()
    middle = len(data) // 2
    for damaged in (data[:middle], data[:middle] + bytes(8) + data[middle + 8 :], b"tid,loss\n"):
        assert "is not a whole dump" in hpo.refusal("restore", "-", stdin=damaged)

    def lose_the_server(*arguments):
        raise DatabaseError("gone")

    monkeypatch.setattr(archive, "_restore_trials", lose_the_server)
    assert "gone" in hpo.refusal("restore", dumped)
    assert contents(mongo_db, "main") == ([], [], [], [])
    assert mongo_db.fs.chunks.count_documents({}) == 0
