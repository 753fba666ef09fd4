"""HPO_SECRET, authentication, TLS, and passwords that must show nowhere."""

import os
import pickle
import traceback
from urllib.parse import quote

import bson
import pymongo
import pytest
from faults.pool import X, causes, pid_of
from support.certificates import self_signed
from support.waiting import wait_until

from hpo_mongo import JOB_STATE_DONE, JOB_STATE_NEW, MongoTrials, current_trial, fmin, rand
from hpo_mongo.exceptions import BadSignature, DatabaseError

SECRET = {"HPO_SECRET": "open sesame"}


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "unpickled"


@pytest.fixture
def telltale(marker):
    """An objective that leaves a folder behind when it is unpickled."""

    class Telltale:
        def __call__(self, x):
            return x

        def __reduce__(self):
            return os.mkdir, (str(marker),)

    return Telltale()


def test_a_worker_loads_only_objectives_signed_with_its_secret(pool, monkeypatch, telltale, marker):
    pool.queue(telltale, exp_key="unsigned")
    monkeypatch.setenv("HPO_SECRET", "another")
    pool.queue(telltale, exp_key="foreign")
    monkeypatch.setenv("HPO_SECRET", SECRET["HPO_SECRET"])
    pool.queue(lambda x: "genuine", exp_key="altered")
    [chunk] = [chunk for chunk in pool.db.fs.chunks.find() if b"genuine" in chunk["data"]]
    forged = pickle.dumps(telltale).ljust(len(chunk["data"]))
    pool.db.fs.chunks.update_one({"_id": chunk["_id"]}, {"$set": {"data": forged}})
    pool.queue(lambda x: float("HPO_SECRET" in os.environ), exp_key="signed")

    without = pool.worker("--exp-key=signed")
    without.wait_for_output("HPO_SECRET is set for the driver but not here")
    worker = pool.worker(env=SECRET)
    for key, reason in {"unsigned": "is not signed", "foreign": "another secret", "altered": "was altered"}.items():
        worker.wait_for_output(f"declines the experiment '{key}'")
        assert reason in next(line for line in worker.output.splitlines() if f"experiment '{key}'" in line)
    [doc] = pool.wait_for()
    assert (doc["exp_key"], pid_of(doc), doc["result"]["loss"]) == ("signed", worker.pid, 0)
    assert [causes(doc) for doc in pool.wait_for(3, JOB_STATE_NEW)] == [[]] * 3
    assert not marker.exists()


def test_a_driver_unpickles_nothing_that_was_altered(pool, monkeypatch, telltale, marker):
    forged = pickle.dumps(telltale)

    def objective(x):
        attachments = {"object": {1: 2}, "download": forged}
        return {"status": "ok", "loss": x, "small": {1}, "large": {1: bytes(100_000)}, "attachments": attachments}

    monkeypatch.setenv("HPO_SECRET", SECRET["HPO_SECRET"])
    pool.worker(env=SECRET)
    trials = pool.search(objective, 1).result()
    assert (trials.results[0]["small"], trials.trial_attachments(trials.trials[0])["object"]) == ({1}, {1: 2})

    pool.db.jobs.update_one({}, {"$set": {"packed.0.data": forged}})
    pool.db.fs.files.update_many({"role": "attachment"}, {"$set": {"pickled": True}})
    for file in list(pool.db.fs.files.find({"filename": {"$regex": "^(result|graph|attachment)"}})):
        if pool.db.fs.chunks.update_one({"files_id": file["_id"]}, {"$set": {"data": forged}}).modified_count:
            pool.db.fs.files.update_one({"_id": file["_id"]}, {"$set": {"length": len(forged)}})
    trials = pool.trials()
    result, attachments = trials.results[0], trials.trial_attachments(trials.trials[0])
    reads = [lambda: result["small"], lambda: result["large"], lambda: attachments["object"]]
    for read in [*reads, lambda: attachments["download"], lambda: trials.best_params, lambda: pickle.dumps(trials)]:
        with pytest.raises(BadSignature):
            read()
    assert trials.losses() == [result["loss"]]
    assert not marker.exists()


def test_a_readwrite_user_searches_over_tls_and_the_password_shows_nowhere(
    start_mongod, pool_at, processes, tmp_path, caplog
):
    server, password = start_mongod(auth=True, tls=self_signed(tmp_path)), "Zq7x@/:+%Zq7x"
    with pymongo.MongoClient(server.url()) as root:
        root.hpo.command("createUser", "ann", pwd=password, roles=["readWrite"])
    anonymous = f"mongodb://127.0.0.1:{server.port}/hpo?tls=true&tlsCAFile={tmp_path / 'authority.pem'}"
    url = anonymous.replace("//", f"//ann:{quote(password, safe='')}@")
    caplog.set_level("DEBUG", logger="hpo_mongo")

    texts = []
    mistakes = {"Authentication failed": url.replace("Zq7x@", "Zq7x0@"), "Not authorized": anonymous}
    for reason, wrong in mistakes.items():
        refused = processes.worker(wrong)
        with pytest.raises(DatabaseError, match=reason) as raised:
            MongoTrials(wrong)
        assert refused.wait() == 1
        assert reason in refused.output
        texts += [refused.output, *traceback.format_exception(raised.value)]

    def objective(x):
        print(os.environ)
        current_trial().checkpoint({"model": bytes(100_000)})
        return {"status": "ok", "loss": 1 / (current_trial().tid - 1), "attachments": {"notes": b"text"}}

    pool = pool_at(url)
    search = pool.search(objective, 3)
    wait_until(lambda: "hpo-worker --mongo" in caplog.text, "the command that starts a worker")
    worker = processes.worker(None, env={"HPO_MONGO_URL": url})
    trials = search.result()
    assert (len(pool.docs(state=JOB_STATE_DONE)), len(trials.failed)) == (2, 1)
    server.kill()
    worker.wait_for_output("Lost the connection")
    server.start()

    texts += [worker.output, caplog.text, repr(trials), repr(trials.handle), repr(vars(trials))]
    stored = [bson.encode(doc) for name in pool.db.list_collection_names() for doc in pool.db[name].find()]
    assert not any(b"Zq7x" in data for data in [*stored, pickle.dumps(trials), *map(str.encode, texts)])
    trials.delete_all()
    assert pool.docs() == []


def test_a_call_with_a_mistyped_secret_does_not_spoil_the_next(mock_url, monkeypatch):
    trials = MongoTrials(mock_url)
    for n, secret in enumerate(["right", "wrong", "right"], 1):
        monkeypatch.setenv("HPO_SECRET", secret)
        fmin(abs, X, rand.suggest, n, trials=trials, verbose=False)
    assert MongoTrials(mock_url).best_params == trials.best_params


def test_a_plot_does_not_unpickle_an_attachment_of_plain_bytes(mock_url, monkeypatch, telltale, marker):
    from hpo_mongo.plotting import main_plot_1D_attachment

    monkeypatch.setenv("HPO_SECRET", SECRET["HPO_SECRET"])
    trials = MongoTrials(mock_url)
    fmin(abs, X, rand.suggest, 1, trials=trials, verbose=False)
    trials.trial_attachments(trials.trials[0])["curve"] = pickle.dumps(telltale)
    with pytest.raises(BadSignature):
        main_plot_1D_attachment(trials, "curve", do_show=False)
    assert not marker.exists()
