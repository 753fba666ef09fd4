"""Random draws as nodes, and `sample`. Without a label from `hp`, a draw is sampled but not optimized."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from hpo_mongo.pyll.evaluate import Program
from hpo_mongo.pyll.functions import Function
from hpo_mongo.pyll.graph import Apply, as_apply, dfs
from hpo_mongo.pyll.symbols import F, scope

implicit_stochastic_symbols: set[str] = set()


def implicit_stochastic(f: F) -> F:
    """Mark a function of the scope as one that takes `rng=`, which `sample` then supplies."""
    implicit_stochastic_symbols.add(f.__name__)
    return f


def built_in_draw(f: F) -> F:
    return implicit_stochastic(scope.define_built_in(f))


def generator(rng: Any) -> np.random.Generator:
    """A Generator from a Generator, a RandomState, a seed or None."""
    if isinstance(rng, np.random.RandomState):
        rng = rng.randint(2**31 - 1, size=4)
    return np.random.default_rng(rng)


def _shape(size: Any) -> Any:
    return None if size == () else size


def _rounded(draw: Any, q: float) -> Any:
    return np.round(draw / q) * q


@scope.define
def rng_from_seed(seed: int) -> np.random.Generator:
    return generator(seed)


@built_in_draw
def uniform(low: float, high: float, rng: Any = None, size: Any = ()) -> Any:
    return generator(rng).uniform(low, high, _shape(size))


@built_in_draw
def quniform(low: float, high: float, q: float, rng: Any = None, size: Any = ()) -> Any:
    return _rounded(uniform(low, high, rng, size), q)


@built_in_draw
def loguniform(low: float, high: float, rng: Any = None, size: Any = ()) -> Any:
    return np.exp(uniform(low, high, rng, size))


@built_in_draw
def qloguniform(low: float, high: float, q: float, rng: Any = None, size: Any = ()) -> Any:
    return _rounded(loguniform(low, high, rng, size), q)


@built_in_draw
def normal(mu: float, sigma: float, rng: Any = None, size: Any = ()) -> Any:
    return generator(rng).normal(mu, sigma, _shape(size))


@built_in_draw
def qnormal(mu: float, sigma: float, q: float, rng: Any = None, size: Any = ()) -> Any:
    return _rounded(normal(mu, sigma, rng, size), q)


@built_in_draw
def lognormal(mu: float, sigma: float, rng: Any = None, size: Any = ()) -> Any:
    return np.exp(normal(mu, sigma, rng, size))


@built_in_draw
def qlognormal(mu: float, sigma: float, q: float, rng: Any = None, size: Any = ()) -> Any:
    return _rounded(lognormal(mu, sigma, rng, size), q)


@built_in_draw
def randint(low: int, high: int | None = None, rng: Any = None, size: Any = ()) -> Any:
    return generator(rng).integers(low, high, _shape(size))


@built_in_draw
def categorical(p: Any, rng: Any = None, size: Any = ()) -> Any:
    """An index, drawn with odds in proportion to `p`."""
    weights = np.asarray(p, dtype=float)
    return generator(rng).multinomial(1, weights / weights.sum(), _shape(size)).argmax(axis=-1)


def recursive_set_rng_kwarg(expr: Apply, rng: Any = None) -> Apply:
    """Make every draw in a graph use `rng`, in place."""
    source = rng if isinstance(rng, Apply) else as_apply(generator(rng))
    for node in dfs(expr):
        if node.name in implicit_stochastic_symbols:
            node.set_kwarg("rng", source)
    return expr


def sample(expr: Any, rng: Any = None, *, memo: dict[Apply, Any] | None = None, **ignored: Any) -> Any:
    """One random point of a space, as the objective would get it. hyperopt's debugging options are ignored."""
    source = generator(rng)

    def draw(function: Function, /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **{**kwargs, "rng": source})

    def function_of(node: Apply) -> Function:
        return functools.partial(draw, node.function) if node.name in implicit_stochastic_symbols else node.function

    return Program(as_apply(expr), memo or (), function_of).run(dict(memo or {}))
