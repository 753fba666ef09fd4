"""Histories move between `Trials` and `MongoTrials`, both ways."""

import itertools

import numpy as np
import pytest

from hpo_mongo import Domain, MongoTrials, Trials, copy_trials, fmin, hp, rand, trials_from_docs

SPACE = {"x": hp.uniform("x", 0, 1), "kind": hp.choice("kind", ["good", "bad"])}
KINDS = ["memory", "mongomock"]


@pytest.fixture
def new(mock_url):
    names = itertools.count()
    return lambda kind: Trials() if kind == "memory" else MongoTrials(mock_url, exp_key=f"key{next(names)}")


def objective(point):
    if point["x"] > 0.7:
        raise ValueError("too far")
    loss = point["x"] + (point["kind"] == "bad")
    return {"status": "ok", "loss": loss, "weights": np.full(3, loss), "attachments": {"x": point["x"]}}


def search(trials, max_evals, space=SPACE, fn=objective, seed=0):
    fmin(fn, space, rand.suggest, max_evals, trials=trials, rstate=seed, catch_eval_exceptions=True, verbose=False)
    return trials


def rows(trials):
    return [(doc["misc"]["vals"], list(doc["result"]["weights"]), trials.trial_attachments(doc)["x"]) for doc in trials]


@pytest.mark.parametrize(("origin", "destination"), list(itertools.product(KINDS, KINDS)))
def test_a_copy_has_everything_and_is_independent(new, origin, destination):
    source = search(new(origin), 10)
    source.attachments["note"] = {"any": "object"}
    before = rows(source)
    target = copy_trials(source, new(destination))
    assert (rows(target), target.tids, target.best_params) == (before, source.tids, source.best_params)
    assert [doc["traceback"] for doc in target.failed] == [doc["traceback"] for doc in source.failed] != []
    assert target.attachments["note"] == {"any": "object"}

    reordered = {**SPACE, "kind": hp.choice("kind", ["bad", "good"])}
    search(target, 14, reordered, lambda point: 9.0)
    assert (len(set(target.tids)), target.best_params) == (14, source.best_params)
    target.delete_all()
    source.refresh()
    assert rows(source) == before


@pytest.mark.parametrize("destination", KINDS)
def test_merged_histories_are_numbered_anew_and_keep_their_attachments(new, destination):
    first, second = search(Trials(), 6), search(Trials(), 6, seed=1)
    merged = copy_trials(second, copy_trials(first, new(destination)))
    assert rows(merged) == rows(first) + rows(second)
    assert len(set(merged.tids)) == len(merged)
    assert merged.idxs["x"] == merged.tids


@pytest.mark.parametrize(("origin", "destination"), list(itertools.permutations(KINDS)))
def test_documents_move_by_hyperopts_own_means(new, origin, destination):
    source, target = search(new(origin), 6), new(destination)
    target.insert_trial_docs(source.trials)
    target.refresh()
    for moved in (target, trials_from_docs(source.trials)):
        assert (moved.losses(), moved.best_params) == (source.losses(), source.best_params)
        assert len(set(search(moved, 9, fn=lambda point: 9.0).tids)) == 9
    assert {doc["exp_key"] for doc in source} == {source.exp_key}


@pytest.mark.parametrize(("origin", "destination"), list(itertools.permutations(KINDS)))
def test_unfinished_trials_run_in_their_new_home(new, origin, destination):
    source = new(origin)
    queued, running = rand.suggest(source.new_trial_ids(2), Domain(abs, SPACE), source, 0)
    source.insert_trial_docs([queued, running | {"state": 1}])
    target = search(copy_trials(source, new(destination)), 2, fn=lambda point: point["x"])
    assert target.losses() == source.vals["x"]
    assert source.losses() == [None, None]


@pytest.mark.parametrize("destination", KINDS)
def test_copying_again_adds_only_what_is_new(new, destination):
    source = search(Trials(), 4)
    target = copy_trials(source, new(destination))
    copy_trials(search(source, 8), target)
    copy_trials(target, target)
    assert (rows(target), len(target.failed)) == (rows(source), len(source.failed))
