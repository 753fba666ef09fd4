"""Looking is safe: nothing is unpickled or written, and stored text stays text."""

import pickle

import pymongo
import pytest

from hpo_mongo import MongoTrials, plots
from hpo_mongo.dashboard.app import create_app
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_reader import MongoReader


def look_at_everything(hpo, folder):
    """Every command and page that only reads. Returns what the commands printed for people."""
    option = "--exp-key=main"
    printed = [hpo(*words, option) for words in (["status"], ["trials", "--sort=loss"], ["show", 3], ["best"])]
    printed.append(hpo("show", 0, option))
    for words in (["export", "-o", folder / "out.csv"], ["dump", folder / "out.zip"], ["report", "-o", folder / "out"]):
        hpo(*words, option)
    client = create_app(MongoReader(MongoStore(hpo.url))).test_client()
    for page in ("", "workers", "experiment", "trials", "trial", "figures"):
        assert client.get(f"/{page}?key=main&tid=0").status_code == 200, page
    return "".join(printed)


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("This was unpickled.",)


def test_nothing_from_the_database_is_unpickled(copy, mongo_db, tmp_path):
    trap = pickle.dumps(Tripwire())
    mongo_db.jobs.update_many({"packed.0": {"$exists": True}}, {"$set": {"packed.$[].data": trap}})
    for file in mongo_db.fs.files.find({"filename": {"$not": {"$regex": "^space-"}}}):
        mongo_db.fs.chunks.update_one({"files_id": file["_id"]}, {"$set": {"data": trap}})
        mongo_db.fs.files.update_one({"_id": file["_id"]}, {"$set": {"length": len(trap)}})
    trials = MongoTrials(copy.url, exp_key="main")

    look_at_everything(copy, tmp_path)
    plots.history(trials), plots.parallel_coordinates(trials), plots.timeline(trials)
    copy("restore", tmp_path / "out.zip", "--exp-key=twin")
    copy("import", tmp_path / "out.csv", "--exp-key=twin")
    copy("import", tmp_path / "out.csv", "--exp-key=twin", "--allow-duplicates")
    copy("requeue", 0, "--state=done", "--exp-key=twin")
    copy("delete", "--exp-key=twin", "--yes")

    with pytest.raises(pytest.fail.Exception, match="unpickled"):
        _ = trials.best_params
    with pytest.raises(pytest.fail.Exception, match="unpickled"):
        trials.trials[1]["result"]["tags"]


def test_the_read_role_is_enough_to_look_and_text_cannot_steer_a_terminal(start_mongod, copy_filled, hpo_at, tmp_path):
    server = start_mongod(auth=True)
    with pymongo.MongoClient(server.url()) as client:
        copy_filled(client.hpo)
        client.hpo.command("createUser", "viewer", pwd="s3cret", roles=["read"])
    hpo = hpo_at(f"mongodb://viewer:s3cret@127.0.0.1:{server.port}/hpo")
    printed = look_at_everything(hpo, tmp_path)
    assert r"diverged <img src=x onerror=alert(1)></script>\x1b[2J" in printed
    assert "\x1b" not in printed
    assert "s3cret" not in printed + (tmp_path / "out").read_text() + hpo("status", "--json")
    assert plots.history(MongoTrials(hpo.url, exp_key="main")).data
    for words in (["pause"], ["requeue"], ["delete", "--yes"], ["import", tmp_path / "out.csv", "--allow-duplicates"]):
        assert "readWrite" in hpo.refusal(*words, "--exp-key=main")
