"""The algebra of a Gaussian process: covariance, evidence with its gradient, and posterior.

The covariance is `signal * kernel(coordinates / length scales) + basis diag(weights) basis' + noise * I`.
Its parameters are one vector of logarithms, `theta`: signal variance, noise variance, length scales, then
whatever the weights of the trend's basis depend on. See Rasmussen and Williams, 2006, chapters 2 and 5.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from hpo_mongo.models.kernels import Floats, Kernel, squared_distances

SIGNAL, NOISE, SCALES = 0, 1, 2
"""Positions in `theta`. The length scales start at SCALES."""


class Inputs(NamedTuple):
    coordinates: Floats  # [n, c], for the kernel
    basis: Floats  # [n, b], for the trend

    def joined(self, other: Inputs) -> Inputs:
        return Inputs(np.vstack([self.coordinates, other.coordinates]), np.vstack([self.basis, other.basis]))


@dataclass(frozen=True)
class Covariance:
    kernel: Kernel
    scale_of: NDArray[np.intp]
    """[c]: the position in theta of each coordinate's length scale."""
    log_weights: Floats
    """[b, len(theta)]: the linear map from theta to the log variances of the trend's coefficients."""

    def scaled(self, theta: Floats, inputs: Inputs) -> Inputs:
        return Inputs(
            inputs.coordinates * np.exp(-theta[self.scale_of]), inputs.basis * np.exp(0.5 * (self.log_weights @ theta))
        )

    def log_evidence(self, theta: Floats, inputs: Inputs, y: Floats) -> tuple[float, Floats]:
        """The log marginal likelihood of y, less a constant, and its gradient by theta."""
        coordinates, basis = self.scaled(theta, inputs)
        signal, noise = np.exp(theta[:SCALES])
        squared = squared_distances(coordinates, coordinates)
        correlation = self.kernel.value(squared)
        whitener = _whitener(signal * correlation + basis @ basis.T, noise)
        inverse = whitener.T @ whitener
        alpha = inverse @ y
        pull = np.outer(alpha, alpha) - inverse  # twice the gradient by each entry of the covariance

        gradient = 0.5 * np.einsum("ij,ij->j", pull @ basis, basis) @ self.log_weights
        gradient[SIGNAL] += 0.5 * signal * np.vdot(pull, correlation)
        gradient[NOISE] += 0.5 * noise * pull.trace()
        # sum_ij pull_ij (c_i - c_j)^2 is expanded, so that no [n, n, c] array is needed.
        pull *= self.kernel.slope(squared)
        spread = pull.sum(axis=0) @ coordinates**2 - np.einsum("ij,ij->j", pull @ coordinates, coordinates)
        gradient -= np.bincount(self.scale_of, 2 * signal * spread, len(theta))
        return float(np.log(whitener.diagonal()).sum() - 0.5 * alpha @ y), gradient


class Posterior:
    """A zero-mean process, given observations at `inputs`. The factorisation serves any number of target vectors."""

    def __init__(self, covariance: Covariance, theta: Floats, inputs: Inputs) -> None:
        self._covariance, self._theta = covariance, theta
        self._signal, self.noise = np.exp(theta[:SCALES])
        self._known = covariance.scaled(theta, inputs)
        self.whitener = _whitener(self._between(self._known, self._known), self.noise)

    def weights(self, y: Floats) -> Floats:
        """The inverse covariance times y."""
        return (self.whitener @ y) @ self.whitener

    def predict(self, inputs: Inputs, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and deviation of the function itself, without the noise."""
        scaled = self._covariance.scaled(self._theta, inputs)
        cross = self._between(scaled, self._known)
        mean = cross @ weights
        explained = blas.dtrmm(1.0, self.whitener, cross.T, lower=True, overwrite_b=True)
        variance = self._signal + np.einsum("ij,ij->i", scaled.basis, scaled.basis)
        variance -= np.einsum("ij,ij->j", explained, explained)
        return mean, np.sqrt(np.maximum(variance, 1e-12 * self._signal))

    def _between(self, a: Inputs, b: Inputs) -> Floats:
        matrix = self._covariance.kernel.value(squared_distances(a.coordinates, b.coordinates))
        matrix *= self._signal
        matrix += a.basis @ b.basis.T
        return matrix


def _whitener(matrix: Floats, noise: float) -> Floats:
    """The inverse of the Cholesky factor of `matrix + noise * I`. Changes `matrix`."""
    diagonal = np.einsum("ii->i", matrix)
    diagonal += noise
    # Rounding can leave near-duplicate points slightly indefinite; a little more noise mends that.
    for share in (1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            inverse: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            return inverse
        diagonal += share * diagonal.max()
    raise np.linalg.LinAlgError("the covariance is not positive definite")
