"""`hpo_mongo.plots`, and importance on functions whose answer is known."""

import math

import numpy as np
import pytest

from hpo_mongo import MongoTrials, Search, Trials, fmin, hp, plots, pruners, rand, report, tpe
from hpo_mongo.exceptions import InvalidArgument

FIGURES = [
    *(plots.history, plots.parameters_over_time, plots.parameters_against_loss, plots.parallel_coordinates),
    *(plots.contour, plots.importance, plots.learning_curves, plots.pareto_front, plots.timeline),
]
CUBE = {name: hp.uniform(name, -1, 1) for name in "abcd"}


def searched(fn, space=CUBE, n=300, algo=rand.suggest, **options):
    trials = Trials()
    fmin(fn, space, algo, n, trials=trials, rstate=0, verbose=False, **options)
    return trials


def ishigami(p):
    a, b, c = (math.pi * p[name] for name in "abc")
    return math.sin(a) + 7 * math.sin(b) ** 2 + 0.1 * c**4 * math.sin(a)


def named(figure):
    return {trace.name: trace for trace in figure.data}


@pytest.fixture(scope="module")
def main(filled):
    return MongoTrials(filled.url, exp_key="main")


# Total effects, worked out from the formulas and scaled to add up to 1.
@pytest.mark.parametrize(
    ("fn", "n", "shares"),
    [
        (lambda p: 3 * p["a"] + 2 * p["b"] + p["c"], 300, [9 / 14, 4 / 14, 1 / 14, 0]),
        (lambda p: p["a"] * p["b"], 300, [0.5, 0.5, 0, 0]),
        (lambda p: 1e-9 * (2 * p["c"] ** 2 + p["d"] ** 2), 300, [0, 0, 0.8, 0.2]),
        (ishigami, 1000, [0.448, 0.356, 0.196, 0]),
    ],
)
def test_importance_matches_the_known_answer(fn, n, shares):
    found = plots.importances(searched(fn, n=n))
    assert [found[name] for name in "abcd"] == pytest.approx(shares, abs=0.08)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_importance_credits_a_branch_and_not_its_idle_child():
    space = {"a": CUBE["a"], "m": hp.choice("m", [{"cost": 0}, {"cost": 5, "idle": hp.uniform("idle", 0, 1)}])}
    found = plots.importances(searched(lambda p: p["m"]["cost"] + p["a"], space, 150))
    assert found["m"] > 0.85 and found["idle"] < 0.02


def test_importance_survives_a_diverged_trial_and_an_optimizers_clustering():
    found = plots.importances(searched(lambda p: 1e12 if p["d"] > 0.99 else p["a"]))
    assert found["a"] > 0.6
    assert plots.importances(searched(lambda p: 4 * p["a"] ** 2 + p["b"] ** 2, n=120, algo=tpe.suggest))["a"] > 0.7


def test_pruned_trials_count_at_the_loss_that_they_were_heading_for(mock_url):
    def train(p):
        for step in range(1, 6):
            report(loss := 3 * p["a"] + p["b"] + 50 / step, step)
        return loss

    trials = searched(train, n=150, pruner=pruners.Median(n_warmup_steps=2))
    assert trials.statuses().count("pruned") > 50
    assert plots.importances(trials)["a"] == pytest.approx(0.9, abs=0.06)
    dots = plots.parameters_against_loss(trials, ["a"]).data[0]
    final = np.array([3 * doc["misc"]["vals"]["a"][0] + doc["misc"]["vals"]["b"][0] + 10 for doc in trials])
    assert dots.y == pytest.approx(final)
    stored = MongoTrials(mock_url)
    stored.insert_trial_docs(trials.trials)
    assert plots.parameters_against_loss(stored, ["a"]).data[0].y == pytest.approx(final)
    assert [symbol == "circle-open" for symbol in dots.marker.symbol] == [it == "pruned" for it in trials.statuses()]


@pytest.mark.parametrize("draw", FIGURES)
def test_a_figure_with_nothing_to_show_says_why(draw):
    figure = draw(Trials())
    assert not figure.data and figure.layout.annotations[0].text.endswith(".")


@pytest.mark.parametrize("losses", [[1.0], [2.0] * 12, [1.0, math.inf, -1e308, 1e308, math.nan, *range(9)]])
def test_odd_histories_draw(losses):
    search = Search(CUBE | {"fixed": hp.choice("fixed", [None])}, rand.suggest, rstate=0)
    for loss in losses:
        search.tell(search.ask(), loss)
    assert all(draw(search.trials).to_json() for draw in FIGURES)
    assert plots.history(search.trials).data


def test_history_follows_the_best_finished_trial(main):
    traces = named(plots.history(main))
    finished = [doc["result"]["loss"] for doc in main.trials if doc["result"]["status"] == "ok"]
    assert list(traces["finished"].y) == finished
    assert sorted(set(traces["best so far"].y)) == sorted(set(np.minimum.accumulate(finished)))
    assert traces["pruned"].customdata == (7,)


def test_log_axes_names_of_choices_and_inactive_parameters(main):
    figure = plots.parameters_against_loss(main, ["lr", "model", "width", "x"])
    layout = figure.layout
    assert (layout.xaxis.type, layout.xaxis2.ticktext, layout.xaxis4.type) == ("log", ("tree", "net"), "linear")
    nets = [doc for doc in main.trials if doc["misc"]["vals"]["width"] and "loss" in doc["result"]]
    assert list(figure.data[2].customdata) == [doc["tid"] for doc in nets]
    assert plots.parameters_over_time(main, ["lr"]).layout.yaxis.type == "log"
    lines = plots.parallel_coordinates(main, ["width", "lr"]).data
    assert sum(y is not None for trace in lines for y in trace.y[::4]) == len(nets)
    with pytest.raises(InvalidArgument, match="'rate'"):
        plots.contour(main, "lr", "rate")


def test_the_contour_is_lowest_at_the_minimum():
    figure = plots.contour(searched(lambda p: 2 * (p["c"] - 0.5) ** 2 + (p["a"] + 0.4) ** 2))
    surface = figure.data[0]
    row, column = np.unravel_index(np.argmin(surface.z), np.shape(surface.z))
    assert (figure.layout.xaxis.title.text, figure.layout.yaxis.title.text) == ("c", "a")
    assert (surface.x[column], surface.y[row]) == pytest.approx((0.5, -0.4), abs=0.15)


def test_a_crowd_at_the_optimum_does_not_colour_the_far_corners():
    search, rng = Search({"a": CUBE["a"], "b": CUBE["b"]}, rand.suggest), np.random.default_rng(0)
    for a, b in [*rng.normal(0, 0.05, (150, 2)), (-1, -1), (-1, 1), (1, -1), (1, 1)]:
        search.add({"a": a, "b": b}, a**2 + b**2)
    assert min(plots.contour(search.trials, "a", "b").data[0].z[i][j] for i in (0, -1) for j in (0, -1)) > 0.95


def test_curves_and_the_pareto_front(main, filled):
    curves = named(plots.learning_curves(main))
    assert (curves["pruned"].x, curves["best"].y[1]) == ((1, None), main.best_trial["result"]["loss"])
    points = named(plots.pareto_front(MongoTrials(filled.url, exp_key="pareto")))
    assert {name: trace.x for name, trace in points.items()} == {"front": (1, 2), "dominated": (3,), "infeasible": (0,)}


def test_the_timeline_shows_a_retry(copy, tmp_path):
    copy("requeue", "--exp-key=main")
    figure = plots.timeline(MongoTrials(copy.url, exp_key="main"))
    assert named(figure)["retried"].customdata == (3,)
    assert len(named(figure)["ok"].x) == 21
    assert len(figure.layout.yaxis.ticktext) == 1
    figure.write_html(tmp_path / "timeline.html")
    assert "diverged \\u0026lt;img" in (tmp_path / "timeline.html").read_text().replace("&", "\\u0026")
