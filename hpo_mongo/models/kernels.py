"""Stationary correlation functions of the squared, scaled distance between two points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpo_mongo.exceptions import InvalidArgument

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Kernel:
    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    """The derivative of `value` by the squared distance."""


def _matern32(squared: Floats) -> Floats:
    root = np.sqrt(3 * squared)
    value: Floats = (1 + root) * np.exp(-root)
    return value


def _matern32_slope(squared: Floats) -> Floats:
    return -1.5 * np.exp(-np.sqrt(3 * squared))


def _matern52(squared: Floats) -> Floats:
    root = np.sqrt(5 * squared)
    value: Floats = (1 + root + 5 / 3 * squared) * np.exp(-root)
    return value


def _matern52_slope(squared: Floats) -> Floats:
    root = np.sqrt(5 * squared)
    slope: Floats = -5 / 6 * (1 + root) * np.exp(-root)
    return slope


def _rbf(squared: Floats) -> Floats:
    return np.exp(-0.5 * squared)


def _rbf_slope(squared: Floats) -> Floats:
    return -0.5 * np.exp(-0.5 * squared)


KERNELS = {
    "matern32": Kernel(_matern32, _matern32_slope),
    "matern52": Kernel(_matern52, _matern52_slope),
    "rbf": Kernel(_rbf, _rbf_slope),
}


def kernel_named(name: str) -> Kernel:
    if name not in KERNELS:
        raise InvalidArgument(f"kernel must be one of {', '.join(KERNELS)}, not {name!r}")
    return KERNELS[name]


def squared_distances(a: Floats, b: Floats) -> Floats:
    """Between each row of a[m, d] and each row of b[n, d], by one matrix product."""
    squared = (-2 * a) @ b.T
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return np.maximum(squared, 0, out=squared)
