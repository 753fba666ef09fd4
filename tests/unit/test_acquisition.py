import numpy as np
import pytest
from scipy.integrate import quad

from hpo_mongo.history.pareto import hypervolume
from hpo_mongo.models.acquisition import log_expected_improvement
from hpo_mongo.models.hypervolume import log_hypervolume_improvement, open_boxes
from hpo_mongo.models.warping import bounded, warp


@pytest.mark.parametrize("mean", [-3.0, 0.0, 0.5, 4.0])
def test_expected_improvement_is_the_integral(mean):
    exact, _ = quad(lambda y: (0.5 - y) * np.exp(-0.5 * ((y - mean) / 0.7) ** 2) / (0.7 * np.sqrt(2 * np.pi)), -12, 0.5)
    assert np.exp(log_expected_improvement(np.array([mean]), np.array([0.7]), 0.5)) == pytest.approx(exact, rel=1e-4)


def test_expected_improvement_still_ranks_hopeless_points():
    scores = log_expected_improvement(np.geomspace(1, 1e9, 200), np.ones(200), 0.0)
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


@pytest.mark.parametrize("k", [2, 3, 4])
def test_hypervolume_improvement_of_a_sure_point_is_exact(k):
    rng = np.random.default_rng(k)
    known, new, reference = rng.random((6, k)), rng.random((40, k)) - 0.2, np.full(k, 1.1)
    exact = [hypervolume(np.vstack([known, y]), reference) - hypervolume(known, reference) for y in new]
    scores = log_hypervolume_improvement(new.T, np.zeros((k, 40)), *open_boxes(known, reference))
    np.testing.assert_allclose(np.exp(scores), exact, atol=1e-7)


def test_a_large_front_never_makes_a_dominated_point_look_good():
    front = np.random.default_rng(0).dirichlet(np.ones(5), 150)
    low, high = open_boxes(front, np.ones(5))
    assert len(low) <= 100
    assert np.exp(log_hypervolume_improvement(front.T + 0.01, np.zeros((5, 150)), low, high)).max() < 1e-12


@pytest.mark.parametrize(
    "losses", [[-np.inf, -1.0, 2.0, np.inf], [1e-300, 2e-300, 3e-300], [-1e308, 0.0, 1e308], [1, 2, 3, 4, 1e200]]
)
def test_warping_keeps_the_order_of_extreme_losses(losses):
    y = warp(bounded(np.array(losses, dtype=float)))
    assert (np.diff(y) > 0).all()
    assert y.std() == pytest.approx(1)
