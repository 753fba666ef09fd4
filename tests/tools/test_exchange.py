"""`hpo export` and `hpo import`."""

import csv
import io
import json
import pickle
import re
import stat
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo_mongo import MongoTrials, Search, Trials, hp, rand
from hpo_mongo.analysis.exchange.cells import from_cell, to_cell
from hpo_mongo.analysis.text import NON_FINITE
from hpo_mongo.storage import mongo_reader

SPACE = {
    "lr": hp.float("lr", 1e-4, 1, log=True),
    "model": hp.choice("model", [{"type": "tree"}, {"type": "net", "width": hp.int("width", 8, 2048)}]),
}
CLEAN = "lr,model,width,loss,note\n0.001,tree,,0.25,café\n0.5,net,1024,1234.5,a b\n"
MEANT = [
    (0.25, {"lr": 0.001, "model": "tree"}, {"note": "café"}),
    (1234.5, {"lr": 0.5, "model": "net", "width": 1024}, {"note": "a b"}),
]
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands marks": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234").replace("1024", "1.024"),
    "tabs": CLEAN.replace(",", "\t"),
    "letter case": CLEAN.replace("lr,model,width,loss", "LR, Model ,Width,LOSS").replace("tree", "Tree"),
    "title and blank rows": "Results, March,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "data frame": ',lr,model,width,loss,note\n0,1E-03,tree,NaN,25%,café\n1,0.5,net,1024.0,"1,234.5",a b\n',
    "two exports joined": CLEAN.replace("café\n", "café\nlr,model,width,loss,note\n"),
    "JSON Lines": '{"loss": 0.25, "lr": 0.001, "model": "tree", "width": null, "note": "café"}\n\n'
    '{"loss": 1234.5, "params": {"lr": "0.5", "model": "net", "width": 1024}, "result": {"note": "a b"}}',
    "JSON array": json.dumps([{"loss": loss, "params": params, "result": extra} for loss, params, extra in MEANT]),
}
GOOD = "lr,model,loss\n0.1,tree,1\n"
REFUSED = [
    (GOOD + "0.1,forest,1\n", "Row 3: 'model' has no option 'forest'"),
    (GOOD + "0.1,net,1\n", "Row 3: there is no value for 'width'"),
    (GOOD + "\n0.1,tree,#DIV/0!\n", "Row 4: the loss is '#DIV/0!'"),
    (GOOD + "0.1,tree,\n", "Row 3: there is no loss"),
    (GOOD + "0.1,tree,0,5\n", "Row 3 has '5' in column 4"),
    (GOOD + '0.1,"tree,1\n', "Row 3 has a quotation mark"),
    ("lr;model;loss\n0,1;tree;0.5\n", "points and commas are mixed"),
    ("lr;model;loss\n1;tree;1.234\n", "'1.234' (row 2, loss) may have a decimal mark or a thousands mark"),
    ("lr,LR,model,loss\n1,1,tree,1\n", "2 columns for 'lr'"),
    ("lr,model,error rate\n0.1,tree,1\n", "names a column 'loss'"),
    ("", "It is empty"),
    (CLEAN.encode("cp1252"), "Line 2 is not utf-8 text"),
    ('{"lr": 0.1, "model": "tree", "loss": 1}\n{"lr": 0.1,\n', "Line 2, which should hold one whole trial"),
    ('{"lr": 0.1, "model": "tree", "loss": 1, "Loss": 2}', "Line 1 gives 'loss' twice"),
    ('{"lr": 0.1, "model": "tree", "loss": 1, "owner": "a", "tid": -1}', "Line 1: the tid is -1"),
    ('lr,model,loss,run\n0.1,tree,1,{"config": 1}\n0.2,tree,1,{"config": 1}\n', "Row 3: the run's config 1"),
]


@pytest.fixture(scope="module")
def spaced(mongod):
    """A database whose experiment "base" has the space and no trials."""
    url = mongod.url("spaced")
    Search(SPACE, rand.suggest, MongoTrials(url, exp_key="base"))
    return url


def outcomes(hpo, key):
    return [(row["loss"], row["params"], row["result"]) for row in hpo.json("trials", f"--exp-key={key}")]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_others_save_it_gives_the_same_trials(hpo_at, spaced, form):
    hpo = hpo_at(spaced)
    hpo("import", "-", f"--exp-key={form}", "--like=base", stdin=SAVED_AS[form].encode())
    assert outcomes(hpo, form) == MEANT


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_file_is_refused_whole(hpo_at, spaced, content, cause):
    hpo = hpo_at(spaced)
    message = hpo.refusal("import", "-", "--exp-key=base", stdin=content)
    assert "Nothing was imported" in message
    assert cause in message
    assert outcomes(hpo, "base") == []


def test_options_settle_what_a_file_leaves_open(hpo):
    hpo("import", "-", "--decimal=,", "--encoding=cp1252", stdin="é;loss\n1;1.234\n".encode("cp1252"))
    assert hpo.json("import", "-", "--dry-run", stdin="é,loss\n2,2\n")["imported"] == 1
    assert outcomes(hpo, None) == [(1234, {"é": 1}, {})]


def test_without_a_space_doubts_are_voiced(hpo):
    assert "Row 3: 'lr' is '#N/A', among numbers" in hpo.refusal("import", "-", stdin="lr,loss\n0.1,1\n#N/A,2\n")
    notes = hpo("import", "-", "--dry-run", stdin="lr,model,loss\n0.1,tree,1\nabout 0.2,Tree,2\n")
    assert "'lr' was taken as a choice, and not as a number, because 'about 0.2' is text" in notes
    assert "'tree' and 'Tree' were taken as two options" in notes


def test_results_imported_before_the_space_is_known_join_the_search(hpo, mongo_url):
    hpo("import", "-", "--exp-key=e", stdin="model,lr,width,loss\nnet,0.5,64,0.1\ntree,0.001,nan,0.2\n")
    assert MongoTrials(mongo_url, exp_key="e").best_params == {"lr": 0.5, "model": "net", "width": 64}
    search = Search(SPACE, rand.suggest, MongoTrials(mongo_url, exp_key="e"))
    assert search.trials.best_params == {"lr": 0.5, "model": {"type": "net", "width": 64}}
    assert search.ask().tid == 2


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("key", ["main", "race", "pareto"])
def test_export_and_import_agree(copy, tmp_path, key, form):
    path = tmp_path / f"trials.{form}"
    copy("export", f"--exp-key={key}", "-o", path)
    original = copy("export", f"--exp-key={key}", "--format=jsonl")
    for new, options in (("checked", [f"--like={key}"]), ("inferred", [])):
        copy("import", path, f"--exp-key={new}", *options)
        again = copy("export", f"--exp-key={new}", "--format=jsonl")
        assert list(map(json.loads, again.splitlines())) == list(map(json.loads, original.splitlines()))
    report = copy.json("import", path, f"--exp-key={key}")
    assert (report["imported"], report["duplicates"]) == (0, len(original.splitlines()))


def test_more_runs_of_a_configuration_join_its_others(copy):
    best = copy.json("best", "--exp-key=race")
    run = copy.json("show", best["tid"], "--exp-key=race")["run"] | {"instance": 3}
    copy("import", "-", "--exp-key=race", stdin=json.dumps({"loss": 0, "params": best["params"], "run": run}))
    assert copy.json("best", "--exp-key=race")["runs"] == best["runs"] + 1


def test_hyperopts_trials_go_out_and_in_as_raw_values(hyperopts):
    table = hyperopts("export", "--exp-key=exp1")
    report = hyperopts.json("import", "-", "--exp-key=None", stdin=table)
    assert (report["imported"], report["unfinished"]) == (10, 3)
    assert outcomes(hyperopts, None)[10:] == outcomes(hyperopts, "exp1")[:10]


def test_no_exported_cell_is_a_formula_under_any_delimiter(hpo_at, tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1", " =A1", "a;=A1", "a\n=A1", "a\t=A1", 'a;"=A1', ["a;=A1"]]
    search = Search({"x": hp.uniform("=x", 0, 1)}, rand.suggest, Trials())
    for text in texts:
        search.add({"x": 0.5}, {"loss": 1.0, "note": text})
    (tmp_path / "saved").write_bytes(pickle.dumps(search.trials))
    table = hpo_at(None)("export", "--file", tmp_path / "saved")
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(table, newline=""), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*[=+\-@]", cell)]
    assert [from_cell(row["result.note"], ".") for row in csv.DictReader(io.StringIO(table, newline=""))] == texts


@settings(max_examples=300, deadline=None, database=None)
@given(st.text("=+-@;,.'\"\t\n 1e%[]a") | st.text() | st.floats(allow_nan=False) | st.integers() | st.booleans())
def test_a_cell_keeps_its_value_and_type(value):
    again = from_cell(to_cell(value), ".")
    assert (type(again), again) == (type(value), value) or value in NON_FINITE


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_export_holds_only_a_batch_in_memory(hpo, mongo_db, tmp_path, monkeypatch, form):
    monkeypatch.setattr(mongo_reader, "_BATCH", 10)
    result = {"status": "ok", "loss": 1.0, "text": "x" * 20_000}
    docs = [{"tid": i, "exp_key": "e", "state": 2, "result": result, "misc": {"vals": {"x": [i]}}} for i in range(500)]
    mongo_db.jobs.insert_many(doc | ({"slot": doc["tid"]} if doc["tid"] < 255 else {}) for doc in docs)
    path = tmp_path / f"out.{form}"
    path.touch(0o600)
    hpo("export", "--state=error")  # imports what it needs
    tracemalloc.start()
    try:
        hpo("export", "-o", path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert re.findall(r'^(?:\{"tid": )?(\d+),', path.read_text(), re.MULTILINE) == list(map(str, range(500)))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
