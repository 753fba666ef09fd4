"""The commands that show trials, and those that steer them."""

import json
import signal
import stat
from pathlib import Path

import pytest
from support.processes import is_alive
from support.queueing import leave_queued
from support.waiting import wait_until

from hpo_mongo import MongoTrials

MAIN = "--exp-key=main"


@pytest.fixture(params=["database", "saved file"])
def where(request, filled):
    return MAIN if request.param == "database" else f"--file={filled.saved}"


def tids(hpo, *words):
    return [trial["tid"] for trial in hpo.json("trials", *words)]


def test_best_is_decoded_and_is_what_the_library_gives(filled, where):
    trials, best = MongoTrials(filled.url, exp_key="main"), filled.json("best", where)
    assert (best["tid"], best["loss"]) == (trials.best_trial["tid"], trials.best_trial["result"]["loss"])
    assert best["params"] == trials.best_params
    assert f"loss: {best['loss']!r}" in filled("best", where)


def test_best_follows_replicates_constraints_and_an_edited_space(filled):
    raced = filled.json("best", "--exp-key=race")
    assert raced["tid"] == MongoTrials(filled.url, exp_key="race").best_trial["tid"]
    assert (raced["runs"], raced["loss"]) == (3, pytest.approx(raced["params"]["x"] + 1))
    assert filled.json("best", "--exp-key=pareto")["losses"] == [1, 4]
    assert filled.json("best", "--exp-key=edited")["params"] == {"m": "d"}


def test_trials_are_filtered(filled, where):
    assert tids(filled, where, "--state=error", "--state=fail", "--state=pruned") == [3, 5, 7]
    assert tids(filled, where, "--where=state=pruned") == [7]
    everything = filled.json("trials", where)
    wanted = [it["tid"] for it in everything if it["params"]["model"] == "net" and it["params"]["lr"] < 0.01]
    assert 0 < len(wanted) < len(everything)
    assert tids(filled, where, "--where=model=net", "--where", "lr < 0.01") == wanted
    assert all(("width" in it["params"]) == (it["params"]["model"] == "net") for it in everything)


@pytest.mark.parametrize("column", ["loss", "lr", "width", "batch", "model", "accuracy", "a.b <i>$x$</i>"])
def test_trials_sort_by_what_is_shown_with_blanks_last(filled, where, column):
    for sign in ("", "-"):
        rows = filled.json("trials", where, f"--sort={sign}{column}")
        values = [{**row, **row["params"], **row["result"]}.get(column) for row in rows]
        known = sorted((value for value in values if value is not None), reverse=bool(sign))
        assert values == known + [None] * (24 - len(known))


def test_trials_of_an_edited_space_keep_their_own_options(filled):
    rows = filled.json("trials", "--exp-key=edited", "--sort=m")
    assert [(row["params"]["m"], row["loss"]) for row in rows] == [("a", 1), ("b", 4), ("c", 3), ("c", 5), ("d", 2)]


def test_the_table_is_aligned_where_parameters_are_inactive(filled):
    header, *lines = filled("trials", MAIN, "--limit=12").splitlines()
    cells = [line[header.index("width") :].partition(" ")[0] for line in lines]
    assert cells == [str(row["params"].get("width", "")) for row in filled.json("trials", MAIN, "--limit=12")]


def test_show_has_the_traceback_and_the_output(filled, where):
    shown = filled("show", 3, where)
    assert all(part in shown for part in ("ValueError: diverged", "in objective", "working on", "Parameters"))
    assert filled.json("show", 0, where)["curve"][0][0] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["best"], "name one with --exp-key: 'edited', 'main', 'pareto', 'race'"),
        (["best", "--exp-key=mian"], "no experiment 'mian'"),
        (["show", "999", MAIN], "no trial 999"),
        (["trials", MAIN, "--sort=speed"], "no column 'speed'"),
        (["trials", MAIN, "--where=lr<small"], "not a number"),
        (["best", "--file", __file__], "cannot be read as saved trials"),
        (["export", MAIN, "-o", "/no/such/folder/out.csv"], "no writable folder"),
        (["cancel", MAIN], "Name the trials"),
        (["cancel", "0", MAIN], "Trial 0 is done"),
        (["requeue", "0", "3", MAIN], "Nothing was changed"),
        (["requeue", "--state=done", MAIN], "name each of them"),
    ],
)
def test_a_mistake_is_named(filled, words, cause):
    assert cause in filled.refusal(*words)


def test_what_hyperopt_wrote_is_shown_by_experiment(hyperopts, request):
    rows = {row["exp_key"]: row for row in hyperopts.json("status")["experiments"]}
    assert {key: row["trials"] for key, row in rows.items()} == {None: 10, "exp1": 13}
    assert "no_lease" in [problem["code"] for problem in rows["exp1"]["problems"]]
    losses = [row["loss"] for row in hyperopts.json("trials", "--exp-key=None", "--sort=loss", "--state=ok")]
    assert hyperopts.json("best", "--exp-key=None")["loss"] == losses[0] == min(losses)
    assert "ValueError: diverged" in hyperopts("trials", "--exp-key=exp1", "--state=error")
    saved = request.config.rootpath / "tests/compat/fixtures/trials-0.2.7.pkl"
    assert tids(hyperopts, f"--file={saved}", "--state=error") == [3]


def test_requeue_keeps_the_error_on_record(copy):
    assert copy.json("requeue", MAIN)["tids"] == [3]
    trial = copy.json("show", 3, MAIN)
    assert (trial["state"], trial["error"]) == ("queued", None)
    assert "diverged" in trial["attempts"][0]["detail"]
    assert copy.json("requeue", MAIN, "--state=fail")["tids"] == [5]
    assert copy.json("cancel", MAIN, "--all")["cancelled"] == 2
    assert copy.json("requeue", MAIN, 5)["tids"] == [5]


def test_delete_asks_and_frees_only_its_own_files(copy, mongo_db):
    others = {"exp_key": {"$ne": "main"}}
    trials, files = list(mongo_db.jobs.find(others)), list(mongo_db.fs.files.find(others))
    assert "with its 24 trials" in copy.refusal("delete", MAIN, stdin="n\n")
    assert copy.status("main")["trials"] == 24
    copy("delete", MAIN, stdin="y\n")
    assert (list(mongo_db.jobs.find()), list(mongo_db.fs.files.find())) == (trials, files)
    assert set(mongo_db.fs.chunks.distinct("files_id")) == {file["_id"] for file in files}
    assert [row["exp_key"] for row in copy.json("status")["experiments"]] == ["edited", "pareto", "race"]


def test_pause_resume_and_cancel_steer_a_real_worker(hpo, mongo_url, processes, tmp_path):
    marker = str(tmp_path / "pid")

    def hang(x):
        import os
        import time

        with open(marker + ".new", "w") as file:
            file.write(str(os.getpid()))
        os.rename(marker + ".new", marker)
        time.sleep(600)

    leave_queued(MongoTrials(mongo_url, exp_key="held"), hang, 1)
    leave_queued(MongoTrials(mongo_url, exp_key="other"), abs, 2)
    hpo("pause", "--exp-key=held")
    worker = processes.worker(mongo_url)
    wait_until(lambda: hpo.status("other")["state"] == "finished", "the other experiment to be served")
    assert (hpo.status("held")["state"], hpo.status("held")["counts"]["queued"]) == ("paused", 1)

    hpo("resume", "--exp-key=held")
    wait_until(Path(marker).exists, "the trial to start")
    [listed] = hpo.json("status")["workers"]
    assert (listed["state"], listed["owner"]) == ("busy", f"{listed['node']}:{worker.pid}")
    assert [(trial["exp_key"], trial["tid"]) for trial in listed["trials"]] == [("held", 0)]

    hpo("cancel", 0, "--exp-key=held")
    wait_until(lambda: not is_alive(int(Path(marker).read_text())), "the trial's process to end")
    assert hpo.json("show", 0, "--exp-key=held")["state"] == "cancelled"
    assert worker.returncode is None


def test_mongod_serves_until_it_is_told_to_stop(require_mongod, processes, hpo_at):
    command = processes.start(["hpo", "mongod", "data", "--json", "--cache-gb=0.25"])
    command.wait_for_output("hpo-worker")
    command.descendants()
    facts = json.loads(command.output)
    url_file = Path(facts["url_file"])
    url = url_file.read_text().strip()
    assert stat.S_IMODE(url_file.stat().st_mode) == 0o600
    assert url.split(":")[2].partition("@")[0] not in command.output
    assert "no experiments" in hpo_at(url)("status")
    assert "Not authorized" in hpo_at(f"127.0.0.1:{facts['port']}/hpo").refusal("status")
    command.send(signal.SIGTERM)
    assert command.wait() == 0
    assert not is_alive(facts["pid"])


def test_without_a_mongod_the_command_says_how_to_get_one(hpo_at, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "conda-forge" in hpo_at(None).refusal("mongod", tmp_path / "data")
    assert not (tmp_path / "data").exists()
