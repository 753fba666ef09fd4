import pickle

import pytest

from hpo_mongo import MongoTrials, Search, Trials, fmin, grid, hp, rand, tpe
from hpo_mongo.exceptions import InvalidLoss, InvalidTrial, SearchExhausted

SPACE = {"solvent": hp.choice("solvent", ["water", "ethanol"]), "heat": hp.float("heat", 20, 90)}


@pytest.fixture(params=["memory", "mock_url", "mongo_url"])
def trials(request):
    return Trials() if request.param == "memory" else MongoTrials(request.getfixturevalue(request.param), exp_key="lab")


def loss(params):
    return abs(params["heat"] - 60) + 20 * (params["solvent"] == "water")


def test_a_search_by_ask_and_tell_finds_the_optimum(trials):
    search = Search(SPACE, tpe.suggest, trials, rstate=0)
    for _ in range(10):
        batch = [search.ask() for _ in range(4)]
        assert len({trial.params["heat"] for trial in batch}) == 4
        for trial in reversed(batch):
            search.tell(trial.tid, loss(trial.params))
    assert len(trials) == 40
    assert loss(trials.best_params) < 3


def test_a_wrong_tell_is_refused_and_changes_nothing(trials):
    search = Search(SPACE, rand.suggest, trials)
    first, second = search.ask(), search.ask()
    search.tell(first.tid, {"loss": 1.0, "note": "cloudy", "attachments": {"photo": b"png"}})
    with pytest.raises(InvalidTrial, match="already has a result"):
        search.tell(first.tid, 0.0)
    with pytest.raises(InvalidTrial, match="no trial 99"):
        search.tell(99, 0.0)
    with pytest.raises(InvalidLoss):
        search.tell(second.tid, "spilled")
    assert trials.losses() == [1.0, None]
    assert trials.trial_attachments(trials.best_trial)["photo"] == b"png"
    assert search.pending == [second]


def test_known_results_are_added_by_their_decoded_values(trials):
    search = Search(SPACE, trials=trials)
    search.add({"solvent": "ethanol", "heat": 61}, 1.0)
    with pytest.raises(InvalidTrial, match="solvent"):
        search.add({"solvent": "acid", "heat": 61}, 0.0)
    assert trials.argmin == {"solvent": 1, "heat": 61}
    assert search.ask().tid == 1


def test_fmin_neither_runs_nor_waits_for_an_asked_trial(trials):
    search = Search(SPACE, rand.suggest, trials)
    asked = search.ask()
    fmin(lambda p: p["heat"], SPACE, rand.suggest, 4, trials=trials, verbose=False, n_workers=1)
    assert trials.statuses() == ["new", "ok", "ok", "ok"]
    search.tell(asked, -1.0)
    assert trials.best_params == asked.params


def test_another_process_tells(mongo_url, processes):
    search = Search(SPACE, rand.suggest, MongoTrials(mongo_url))
    asked = search.ask()
    processes.script(f"""
        from hpo_mongo import MongoTrials, Search, hp
        space = {{"solvent": hp.choice("solvent", ["water", "ethanol"]), "heat": hp.float("heat", 20, 90)}}
        Search(space, trials=MongoTrials({mongo_url!r})).tell({asked.tid}, 0.5)
    """).finish()
    assert search.pending == []
    assert search.trials.losses() == [0.5]


def test_a_pickled_search_goes_on():
    search = Search(SPACE, rand.suggest, rstate=0)
    asked = search.ask()
    later = pickle.loads(pickle.dumps(search))
    assert later.ask() == search.ask()
    later.tell(asked.tid, 2.0)
    assert later.trials.best_params == asked.params


def test_an_exhausted_grid_says_so():
    search = Search(hp.choice("c", "ab"), grid.suggest)
    assert {search.ask().params, search.ask().params} == {"a", "b"}
    with pytest.raises(SearchExhausted):
        search.ask()


def test_a_search_follows_its_trials_when_they_are_emptied(trials):
    search = Search(SPACE, rand.suggest, trials)
    search.add({"solvent": "water", "heat": 30}, 0.0)
    trials.delete_all()
    asked = search.ask()
    search.tell(asked, 2.0)
    assert (trials.losses(), trials.best_params) == ([2.0], asked.params)


def test_a_search_in_a_database_is_not_pickled_into_a_copy_that_would_swallow_results(mock_url):
    with pytest.raises(TypeError, match="Open it in the other process"):
        pickle.dumps(Search(SPACE, trials=MongoTrials(mock_url)))


def test_a_lone_constraint_counts_and_an_unreadable_one_is_voiced():
    search = Search(hp.uniform("x", 0, 1))
    for x in (0.2, 0.7):
        search.add(x, {"status": "ok", "loss": x, "constraints": 0.5 - x})
    assert search.trials.best_params == 0.7
    with pytest.warns(UserWarning, match="constrains nothing"):
        search.add(0.9, {"status": "ok", "loss": 0.9, "constraints": {"size": 1}})
