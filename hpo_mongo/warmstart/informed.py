"""A Gaussian process that knows past tasks: their predictions join its trend, and their length scales its prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hpo_mongo.models.gp_features import Features
from hpo_mongo.models.gp_fitting import Prior
from hpo_mongo.models.gp_posterior import NOISE, SCALES, Inputs
from hpo_mongo.models.gp_surrogate import GpSurrogate
from hpo_mongo.models.kernels import Floats, kernel_named

if TYPE_CHECKING:
    from hpo_mongo.space import Space

_LIKENESS, _DOUBT = 0.4, 0.3  # the mean and deviation of the weight that the past's average gets


def predictions(past: Sequence[GpSurrogate], x: Floats) -> Floats:
    """[tasks, n]"""
    return np.array([model.predict(x)[0] for model in past])


class _InformedFeatures(Features):
    """The basis gains the past's average, and each task's difference from that, all with fixed variances."""

    def __init__(self, space: Space, past: Sequence[GpSurrogate]) -> None:
        super().__init__(space, kernel_named("matern52"))
        self._past = past
        fixed = np.zeros((1 + len(past), len(self.prior.centre)))
        self.covariance = replace(self.covariance, log_weights=np.vstack([fixed, self.covariance.log_weights]))
        self.expected_trend = np.concatenate(
            [[_LIKENESS / _DOUBT], np.zeros(len(past)), (1 - _LIKENESS) * self.expected_trend]
        )
        centre, factor = self.prior.centre.copy(), self.prior.factor.copy()
        centre[NOISE:] = np.mean([model.theta[NOISE:] for model in past], axis=0)
        factor[SCALES : SCALES + space.dim] *= 0.7
        self.prior = Prior(centre, factor)

    def __call__(self, x: Floats) -> Inputs:
        own, each = super().__call__(x), predictions(self._past, x)
        average = each.mean(axis=0)
        terms = _DOUBT * np.vstack([average, (each - average) / np.sqrt(len(each))])
        return Inputs(own.coordinates, np.hstack([terms.T, own.basis]))


class InformedSurrogate(GpSurrogate):
    def __init__(self, space: Space, past: Sequence[GpSurrogate]) -> None:
        super().__init__(space)
        self._features = _InformedFeatures(space, past)
