import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from hpo_mongo import hp
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.gp import GaussianProcess
from hpo_mongo.models.gp_features import Features
from hpo_mongo.models.gp_fitting import draws
from hpo_mongo.models.gp_posterior import Covariance, Inputs
from hpo_mongo.models.kernels import KERNELS
from hpo_mongo.space import Space

SCALES = np.array([0.4, 1.5, 3.0])
THEIRS = {
    "matern32": kernels.Matern(SCALES, nu=1.5),
    "matern52": kernels.Matern(SCALES, nu=2.5),
    "rbf": kernels.RBF(SCALES),
}


def data(n=30, noise=0.1):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (n, 3))
    return x, np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] + rng.normal(0, noise, n)


@pytest.mark.parametrize("kernel", KERNELS)
def test_posterior_and_evidence_match_scikit_learn(kernel):
    x, y = data()
    at = np.random.default_rng(1).uniform(-3, 3, (50, 3))
    theirs = GaussianProcessRegressor(1.3**2 * THEIRS[kernel], alpha=0.2**2, optimizer=None).fit(x, y)
    ours = GaussianProcess(kernel, length_scale=SCALES, amplitude=1.3, noise=0.2, mean=0).fit(x, y)
    np.testing.assert_allclose(ours.predict(at), theirs.predict(at, return_std=True), atol=1e-8)

    covariance = Covariance(KERNELS[kernel], np.arange(2, 5), np.zeros((0, 5)))
    evidence, _ = covariance.log_evidence(np.log([1.3**2, 0.2**2, *SCALES]), Inputs(x, x[:, :0]), y)
    assert evidence - len(y) / 2 * np.log(2 * np.pi) == pytest.approx(theirs.log_marginal_likelihood_value_)


@pytest.mark.parametrize("kernel", KERNELS)
def test_gradient_matches_finite_differences(kernel):
    branches = [hp.uniform("a", 0, 1), [hp.int("b", 1, 5), hp.choice("c", list(range(30)))]]
    space = Space([hp.choice("branch", branches), hp.loguniform("rate", -5, 0), hp.choice("flag", [0, 1])])
    rng = np.random.default_rng(0)
    features = Features(space, KERNELS[kernel])
    density = features.prior.log_posterior(features.covariance, features(space.sample(rng, 25)), rng.normal(size=25))
    u = rng.normal(size=features.prior.factor.shape[1])
    np.testing.assert_allclose(density(u)[1], approx_fprime(u, lambda v: density(v)[0], 1e-6), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_learns_the_noise_and_which_inputs_matter_in_any_units(unit):
    x, y = data(n=120)
    model = GaussianProcess().fit(unit * (x + 1e4), unit * (y + 5))
    assert model.noise_ / unit == pytest.approx(0.1, rel=0.25)
    assert model.length_scale_[0] < model.length_scale_[1] < model.length_scale_[2]
    mean, deviation = model.predict(unit * (np.array([[0.5, 1.0, 0.0], [40.0, 0.0, 0.0]]) + 1e4))
    assert mean[0] / unit == pytest.approx(5 + np.sin(1) + 0.3, abs=0.1)
    assert deviation[1] > 5 * deviation[0]


def test_predicts_the_prior_before_fitting():
    np.testing.assert_array_equal(GaussianProcess(amplitude=0.4, mean=2).predict([0, 1]), [[2, 2], [0.4, 0.4]])


def test_noiseless_model_interpolates_repeated_points():
    mean, deviation = GaussianProcess("rbf", noise=0).fit([0, 0, 1, 2], [1, 1, 3, 2]).predict([0, 1, 2])
    np.testing.assert_allclose(mean, [1, 3, 2], atol=1e-3)
    assert deviation.max() < 1e-2


def test_slice_sampling_draws_from_its_density():
    centre, width = np.array([1.0, -0.5]), np.array([0.3, 0.8])

    def density(u):
        return -0.5 * np.sum(((u - centre) / width) ** 2), None

    chain = np.array(draws(density, np.zeros(2), 1500, 3, np.random.default_rng(0)))
    np.testing.assert_allclose(chain.mean(axis=0), centre, atol=0.1)
    np.testing.assert_allclose(chain.std(axis=0), width, rtol=0.12)


def test_integrating_parameters_out_admits_that_a_few_points_may_be_noise():
    x, y = np.linspace(0, 6, 4), [0.0, 1.0, -0.7, -0.3]
    plain, sampled = GaussianProcess().fit(x, y), GaussianProcess(n_samples=100, seed=0).fit(x, y)
    assert sampled.predict(x)[1].mean() > 1.5 * plain.predict(x)[1].mean()


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: GaussianProcess("cubic"), "kernel"),
        (lambda: GaussianProcess(amplitude=0), "amplitude"),
        (lambda: GaussianProcess(noise=-1), "noise"),
        (lambda: GaussianProcess(length_scale=[1, 2]).fit([0, 1], [0, 1]), "length_scale"),
        (lambda: GaussianProcess().fit([0, 1], [0, np.nan]), "y must"),
        (lambda: GaussianProcess().fit([0, np.inf], [0, 1]), "x must"),
        (lambda: GaussianProcess().fit([0, 1], [0, 1]).predict([[0, 1]]), "2 inputs"),
    ],
)
def test_bad_arguments_are_named(call, named):
    with pytest.raises(InvalidArgument, match=named):
        call()
