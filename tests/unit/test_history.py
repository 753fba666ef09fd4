"""Trials as columns, their ranking, and dominance."""

import itertools
import math

import numpy as np
import pytest
from support.histories import history_of, random_history

from hpo_mongo import JOB_STATE_CANCEL, JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATE_RUNNING, hp
from hpo_mongo.history import History, Outcomes, pareto, ranking
from hpo_mongo.space import Space


def doc(state=JOB_STATE_DONE, config=None, **result):
    misc = {} if config is None else {"run": {"config": config}}
    return {"state": state, "misc": misc, "result": {"status": "ok", **result}}


def outcomes_of(*docs):
    outcomes = Outcomes()
    outcomes.sync(docs)
    return outcomes


@pytest.mark.parametrize(
    ("trial", "kind"),
    [
        (doc(loss=1), "ok"),
        (doc(loss=math.inf), "ok"),
        (doc(losses=[1, 2]), "ok"),
        (doc(loss=math.nan), "failed"),
        (doc(losses=[1, math.nan]), "failed"),
        (doc(loss=0, status="fail"), "failed"),
        (doc(JOB_STATE_ERROR), "failed"),
        (doc(loss=1, status="pruned", step=3), "pruned"),
        (doc(JOB_STATE_RUNNING, loss=1), "pending"),
        (doc(JOB_STATE_CANCEL, loss=1), None),
        (doc(JOB_STATE_ERROR) | {"written_off": True}, None),
    ],
)
def test_each_trial_is_of_one_kind(trial, kind):
    outcomes = outcomes_of(trial)
    kinds = [name for name in ("ok", "failed", "pruned", "pending") if getattr(outcomes, name)[0]]
    assert kinds == ([kind] if kind else [])
    assert np.isnan(outcomes.loss[0]) == (kind not in ("ok", "pruned"))


def test_following_the_documents_gives_what_reading_them_at_once_does():
    rng, docs, followed = np.random.default_rng(0), [], Outcomes()
    for turn in range(200):
        docs.append(doc(JOB_STATE_RUNNING))
        if (chosen := docs[rng.integers(max(turn - 5, 0), turn + 1)])["state"] == JOB_STATE_RUNNING:
            extra = {"losses": list(rng.random(2)), "constraints": [rng.normal()]} if turn > 80 else {"loss": turn}
            chosen.update(doc(**extra))
        followed.sync(docs)
    at_once = outcomes_of(*docs)
    for column in ("losses", "loss", "violation", "ok", "pending"):
        np.testing.assert_array_equal(getattr(followed, column)[..., :], getattr(at_once, column))


@pytest.mark.parametrize(
    "edit",
    [lambda docs: docs[1]["result"].update(loss=-1), lambda docs: docs.pop(0), lambda docs: docs.reverse()],
    ids=["changed", "removed", "reordered"],
)
def test_an_audit_notices_edits_and_empties_the_cache(edit):
    docs = [doc(loss=loss) for loss in (1, 2, 3)]
    outcomes = outcomes_of(*docs)
    outcomes.cache["model"] = object()
    outcomes.sync(docs, audit=True)
    assert outcomes.cache
    edit(docs)
    outcomes.sync(docs, audit=True)
    assert outcomes.loss.tolist() == [each["result"]["loss"] for each in docs] and not outcomes.cache


def test_an_audit_notices_an_edited_point():
    history = random_history(3)
    assert history.x[1, 0] != 0.25
    history.docs[1]["misc"]["vals"]["x0"] = [0.25]
    history.sync(list(history.docs), audit=True)
    assert history.x[1, 0] == 0.25


def test_a_cancelled_point_is_unseen_again():
    space = Space([hp.int("n", 0, 3)])
    x = space.encode([{"n": n} for n in range(4)])
    docs = history_of(space, x[[0, 1, 1]], [0, 0, 0], state=JOB_STATE_RUNNING).docs
    history = History(space)
    history.sync(docs)
    assert history.is_seen(x).tolist() == [True, True, False, False]
    docs[0]["state"] = docs[1]["state"] = JOB_STATE_CANCEL
    history.sync(docs)
    assert history.is_seen(x).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("result", "objectives"),
    [
        ({"losses": [3, 1, 2]}, 3),
        ({"loss": 2, "losses": [3, 1, 2]}, 1),
        ({"loss": 1, "losses": list(range(1, 20))}, 1),
        ({"loss": 1, "losses": "unrelated"}, 1),
    ],
    ids=["objectives", "folds", "epochs", "text"],
)
def test_a_log_of_losses_is_not_taken_for_objectives(result, objectives):
    assert outcomes_of(doc(**result)).n_objectives == objectives


def test_order_is_feasible_first_then_furthest_step_then_loss():
    outcomes = outcomes_of(
        doc(loss=-9, constraints=[2, -5]),
        doc(loss=0, status="pruned", step=1),
        doc(loss=5),
        doc(loss=-9, status="fail"),
        doc(loss=1, status="pruned", step=2),
        doc(loss=4, constraints=[0, -1]),
        doc(loss=-8, constraints=[1]),
    )
    assert ranking.order(outcomes).tolist() == [5, 2, 4, 1, 6, 0]
    assert sorted([0, 1, 2, 4, 5, 6], key=lambda row: ranking.sort_key(outcomes.records[row])) == [5, 2, 4, 1, 6, 0]
    assert ranking.best(outcomes) == 5
    assert ranking.best(outcomes, lambda trial: trial is not outcomes.docs[5]) == 2


def test_a_pruned_trial_is_never_the_best():
    assert ranking.best(outcomes_of(doc(loss=0, status="pruned", step=1))) is None


def test_replicates_count_once_and_a_lucky_run_does_not_lead():
    outcomes = outcomes_of(*(doc(config=c, loss=loss) for c, loss in [(7, 1), (8, 0), (9, 2), (7, 5), (9, 3)]))
    rows, means = ranking.mean_losses(outcomes)
    assert (rows.tolist(), means[:, 0].tolist()) == ([0, 1, 2], [3, 0, 2.5])
    assert ranking.best(outcomes) == ranking.order(outcomes)[0] == 2


def test_the_front_holds_feasible_undominated_trials_by_their_first_loss():
    outcomes = outcomes_of(
        doc(losses=[3, 1]), doc(losses=[0, 0], constraints=[1]), doc(losses=[1, 3]), doc(losses=[3, 2]), doc(loss=2)
    )
    assert ranking.pareto_front(outcomes).tolist() == [2, 0]
    assert set(ranking.order(outcomes)[:2]) == {0, 2} and ranking.order(outcomes)[-1] == 1


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_dominance_and_hypervolume_match_brute_force(k):
    rng = np.random.default_rng(k)
    cells = np.array(list(itertools.product(range(4), repeat=k)))
    for _ in range(20):
        losses = rng.integers(0, 6, (12, k)).astype(float)
        beaten = [((losses <= row).all(axis=1) & (losses < row).any(axis=1)).any() for row in losses]
        assert (~pareto.non_dominated(losses)).tolist() == beaten
        assert pareto.hypervolume(losses, np.full(k, 4.0)) == (losses[:, None] <= cells).all(axis=2).any(axis=0).sum()


def test_order_goes_front_by_front_with_the_least_crowded_first():
    losses = np.array([[5, 9], [0, 10], [1, 8], [1.1, 7.9], [6, 3], [10, 0], [20, 20]])
    order = pareto.order(losses).tolist()
    assert order == [1, 5, 4, 3, 2, 0, 6]
    assert pareto.order(losses, 3).tolist() == order[:3]
