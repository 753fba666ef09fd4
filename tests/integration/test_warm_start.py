import statistics

import pytest

import hpo_mongo
from hpo_mongo import MongoTrials, Trials, current_trial, fmin, hp, partial, rand, smac, tpe
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.warmstart.sources import distances

SPACE = {name: hp.uniform(name, -5, 5) for name in "abc"} | {"kind": hp.choice("kind", ["p", "q", "r"])}


def bowl(centre, offset=0.0):
    return lambda p: offset + sum((p[name] - centre) ** 2 for name in "abc" if name in p) + 10 * (p["kind"] != "q")


def search(objective, n, trials=None, space=SPACE, algo=tpe.suggest, seed=0, **options):
    trials = Trials() if trials is None else trials
    fmin(objective, space, algo, n, trials=trials, rstate=seed, verbose=False, **options)
    return trials


@pytest.fixture(scope="module")
def past():
    return search(bowl(3, offset=-1000), 80)


@pytest.mark.parametrize("name", ["rand", "tpe", "gp", "auto", "smac", "roar", "anneal", "qmc", "grid"])
def test_every_optimizer_starts_near_the_past_optimum_within_its_budget(past, name):
    trials = search(bowl(3.2), 8, algo=getattr(hpo_mongo, name).suggest, warm_start=[past])
    assert len(trials) == 8
    assert 0 <= trials.best_loss < 3
    assert len({str(doc["misc"]["vals"]) for doc in trials}) == 8


def test_racing_runs_the_borrowed_points_on_its_instances(past):
    def objective(point):
        return bowl(3.2)(point) + 0.01 * current_trial().instance

    trials = search(objective, 12, algo=partial(smac.suggest, instances=[0, 1, 2]), warm_start=past)
    assert trials.best_loss < 3


def test_a_space_that_only_overlaps_is_matched_by_label_and_option(past):
    space = {"a": SPACE["a"], "kind": hp.choice("kind", ["s", "r", "q"]), "new": hp.uniform("new", 0, 1)}
    first = search(bowl(3), 1, space=space, warm_start=[past]).best_params
    assert first["kind"] == "q"
    assert abs(first["a"] - 3) < 1


def test_a_misleading_past_is_soon_dropped():
    wrong = search(lambda point: -bowl(3)(point), 60)
    runs = [search(bowl(3), 50, seed=seed, warm_start=[wrong]) for seed in range(3)]
    assert statistics.median(sum("warm_start" in doc["misc"] for doc in trials) for trials in runs) <= 4


@pytest.mark.parametrize("url", ["mock_url", "mongo_url"])
def test_nearest_learns_from_the_database(url, request, monkeypatch):
    url = request.getfixturevalue(url)
    monkeypatch.setattr("hpo_mongo.warmstart.sources.NEAREST", 1)
    for key, centre, rows in [("small", -3, 100), ("large", 3, 1e6)]:
        search(bowl(centre), 40, MongoTrials(url, exp_key=key), meta_features={"n.rows": rows}, n_workers=1)
    options = {"warm_start": "nearest", "meta_features": {"n.rows": 5e5}, "n_workers": 1}
    assert search(bowl(3), 1, MongoTrials(url, exp_key="new"), **options).argmin["a"] > 0
    by_key = search(bowl(3), 1, MongoTrials(url, exp_key="other"), warm_start=["small"], n_workers=1)
    assert by_key.argmin["a"] < 0


def test_a_resumed_search_does_not_start_over(past):
    whole, pieces = search(bowl(3.2), 4, algo=rand.suggest, warm_start=[past]), Trials()
    for n in range(1, 5):
        search(bowl(3.2), n, pieces, algo=rand.suggest, warm_start=[past])
    assert pieces.vals == whole.vals


def test_distance_compares_sizes_by_factor_and_counts_what_is_missing():
    ours, others = {"rows": 1e4, "task": "a"}, [{"rows": 1e2, "task": "a"}, {"rows": 1e6, "task": "b"}, {"task": "a"}]
    assert distances(ours, others) == pytest.approx([0.5, 1.5, 1.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warm_start": ["typo"]}, "'typo', which is not in this database"),
        ({"warm_start": "nearest"}, "needs meta_features"),
        ({"warm_start": [0.5]}, "list of Trials"),
        ({"meta_features": {"rows": float("nan")}}, "'rows'"),
    ],
)
def test_bad_options_are_named_before_any_trial(mock_url, options, message):
    trials = MongoTrials(mock_url)
    with pytest.raises(InvalidArgument, match=message):
        search(bowl(0), 1, trials, **options)
    assert len(trials) == 0
