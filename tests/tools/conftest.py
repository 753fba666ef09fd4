"""The `hpo` command in this process, and a database that a real worker has filled."""

import contextlib
import json

import pytest
from bson import json_util
from click.testing import CliRunner
from support.processes import Processes

from hpo_mongo.cli import main

SEARCHES = r"""
import pickle, sys
import numpy as np
from hpo_mongo import MongoTrials, Search, current_trial, fmin, hp, partial, rand, report, roar

url, saved = sys.argv[1:]
MARKUP = "<img src=x onerror=alert(1)></script>\x1b[2J"


def objective(point):
    kind, tid = point["model"]["type"], current_trial().tid
    print("working on", kind, MARKUP)
    if tid == 3:
        raise ValueError("diverged " + MARKUP)
    if tid == 5:
        return {"status": "fail"}
    loss = (np.log10(point["lr"]) + 2) ** 2 + point["x"]
    report(loss + 1, 1)
    if tid == 7:
        return {"status": "pruned", "loss": loss + 1, "step": 1}
    report(loss, 2)
    extra = {"accuracy": 1 / (1 + loss), "note": "=SUM(A1:A9)", "weights": np.arange(200_000.0 if tid == 0 else 100)}
    return {"status": "ok", "loss": loss, **extra, "tags": {kind}, "attachments": {"log": b"log of %d" % tid}}


space = {
    "lr": hp.float("lr", 1e-4, 1, log=True),
    "x": hp.uniform("x", 0, 1),
    "batch": hp.choice("batch", [256, 32, 128]),
    "model": hp.choice("model", [{"type": "tree"}, {"type": "net", "width": hp.int("width", 8, 64)}]),
    "odd": hp.choice("a.b <i>$x$</i>", [MARKUP, "=1+1"]),
}
trials = MongoTrials(url, exp_key="main")
fmin(objective, space, rand.suggest, 24, trials=trials, rstate=0, verbose=False)
trials.attachments["notes"] = b"first run"
with open(saved, "wb") as file:
    pickle.dump(trials, file)

line = {"x": hp.uniform("x", 0, 1)}
search = Search(line, partial(roar.suggest, instances=3), MongoTrials(url, exp_key="race"), rstate=0)
for _ in range(16):
    asked = search.ask()
    search.tell(asked, asked.params["x"] + asked.instance)

search = Search(line, rand.suggest, MongoTrials(url, exp_key="pareto"))
for x, losses, excess in [(0.1, [1, 4], 0), (0.2, [2, 2], 0), (0.3, [3, 3], 0), (0.4, [0, 0], 1)]:
    search.add({"x": x}, {"losses": losses, "constraints": [excess]})

for options, told in [(["a", "c", "d"], {"a": 1.0, "c": 3.0, "d": 2.0}), (["d", "c", "b"], {"b": 4.0, "c": 5.0})]:
    search = Search({"m": hp.choice("m", options)}, rand.suggest, MongoTrials(url, exp_key="edited"))
    for option, loss in told.items():
        search.add({"m": option}, loss)
"""


class Hpo:
    """`hpo("trials", "--sort=loss")` gives the output of a command that must succeed."""

    def __init__(self, url):
        self.url = url

    def run(self, *words, stdin=None):
        env = {"HPO_MONGO_URL": self.url}
        return CliRunner().invoke(main, list(map(str, words)), stdin, env, catch_exceptions=False, color=True)

    def __call__(self, *words, stdin=None):
        result = self.run(*words, stdin=stdin)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words, stdin=None):
        return json.loads(self(*words, "--json", stdin=stdin), parse_constant=pytest.fail)

    def refusal(self, *words, stdin=None):
        result = self.run(*words, stdin=stdin)
        assert result.exit_code != 0, result.output
        return result.output

    def status(self, exp_key):
        return self.json("status", f"--exp-key={exp_key}")["experiments"][0]


@pytest.fixture
def hpo_at():
    return Hpo


@pytest.fixture
def hpo(mongo_url):
    """On the test's own database."""
    return Hpo(mongo_url)


@pytest.fixture(scope="session")
def filled(mongod, tmp_path_factory):
    """`hpo` on a database that no test may change, with the experiment "main" also in the file `.saved`."""
    hpo = Hpo(mongod.url("filled"))
    with contextlib.closing(Processes(tmp_path_factory.mktemp("filling"))) as processes:
        hpo.saved = processes.project / "saved.pkl"
        processes.worker(hpo.url)
        processes.script(SEARCHES, hpo.url, hpo.saved).finish()
    return hpo


@pytest.fixture(scope="session")
def copy_filled(filled, mongo_client):
    def copy(database):
        for name in ("jobs", "jobs.experiments", "job_ids", "fs.files", "fs.chunks"):
            database[name].insert_many(mongo_client.filled[name].find())

    return copy


@pytest.fixture
def copy(hpo, mongo_db, copy_filled):
    """`hpo` on a copy of the filled database."""
    copy_filled(mongo_db)
    return hpo


@pytest.fixture
def hyperopts(hpo, mongo_db, request):
    """`hpo` on a database that hyperopt 0.2.7 wrote."""
    fixture = request.config.rootpath / "tests/compat/fixtures/database-0.2.7.json"
    for name, collection in json_util.loads(fixture.read_text()).items():
        if collection["documents"]:
            mongo_db[name].insert_many(collection["documents"])
    return hpo
