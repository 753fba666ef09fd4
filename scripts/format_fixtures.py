"""Record a small experiment in today's stored format, as fixtures that every later release must open.

    python scripts/format_fixtures.py

Run it once for each new format, with a mongod on PATH. The fixtures of a format that was released are never remade.
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from bson import json_util

from hpo_mongo import MongoTrials, Search, fmin, hp, pruners, rand
from hpo_mongo.storage.server import LocalMongod
from hpo_mongo.storage.store import FORMAT_VERSION

# Compiled under a bare name, so that no path of this machine is stored.
OBJECTIVE = """
def objective(point):
    import numpy
    from hpo_mongo import current_trial, report

    trial = current_trial()
    if trial.tid == 3:
        raise ValueError("no data")
    for step in range(1, 7):
        report(point["rate"] + 1 / step, step)
    print("trained")
    trial.attachments["note"] = b"of trial %d" % trial.tid
    weights = numpy.arange(5000 if trial.tid == 0 else 3, dtype="float32")
    return {"status": "ok", "loss": point["rate"], "weights": weights, 7: (1, 2)}
"""


def record(url: str, save_file: Path) -> MongoTrials:
    names = {"__name__": "__main__"}
    exec(compile(OBJECTIVE, "search.py", "exec"), names)
    models = [{"kind": "tree", "depth": hp.int("depth", 1, 8)}, {"kind": "linear"}]
    space = {"rate": hp.float("rate", 1e-3, 1, log=True), "model": hp.choice("model", models)}
    trials = MongoTrials(url, exp_key="kept")
    trials.attachments["readme"] = b"of the experiment"
    search = Search(space, rand.suggest, trials, rstate=0)
    options = {"n_workers": 1, "rstate": 0, "pruner": pruners.ASHA(1, 2), "meta_features": {"rows": 100}}
    fmin(names["objective"], space, rand.suggest, 8, trials=trials, verbose=False, **options)
    search.ask()
    fmin(names["objective"], space, rand.suggest, 8, trials=trials, verbose=False, trials_save_file=save_file)
    return trials


def main() -> None:
    folder = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    socket.gethostname = lambda: "node"
    del sys.modules["__main__"].__file__  # an objective records its script's folder
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), LocalMongod(scratch) as server:
        database = record(server.url(), folder / "trials.pkl").handle.db
        stored = {name: list(database[name].find()) for name in sorted(database.list_collection_names())}
        (folder / "database.json").write_text(json_util.dumps(stored, json_options=json_util.CANONICAL_JSON_OPTIONS))
        hpo = Path(sys.executable).with_name("hpo")
        subprocess.run([hpo, "dump", f"--mongo={server.url()}", "--exp-key=kept", folder / "dump.zip"], check=True)


if __name__ == "__main__":
    main()
