"""The parameters of a space. Each takes a label, under which its raw value is stored."""

from __future__ import annotations

import builtins
import itertools
import math
import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from hpo_mongo.exceptions import BadSearchSpace, SpaceWarning
from hpo_mongo.pyll import Apply, Literal, as_apply
from hpo_mongo.pyll.graph import Choice, apply
from hpo_mongo.space.compile import MAX_OPTIONS
from hpo_mongo.space.distributions import ARGUMENTS, WHOLE, plain_args, scale_of
from hpo_mongo.space.scale import Scale

Number = builtins.float | Apply
"""A bound is a number, or an expression over other parameters."""

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def choice(label: str, options: Iterable[Any]) -> Apply:
    """One of the options, with equal odds. Parameters inside the others are inactive."""
    branches = _listed(label, options)
    return Choice("switch", [_labelled(label, "randint", len(branches)), *as_apply(branches).pos_args], pure=True)


def pchoice(label: str, p_options: Iterable[tuple[builtins.float, Any]]) -> Apply:
    """One of the options of (probability, option) pairs."""
    pairs = _listed(label, p_options)
    if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise BadSearchSpace(f"{label!r}: pchoice takes (probability, option) pairs")
    odds, branches = zip(*pairs, strict=True)
    return Choice("switch", [_labelled(label, "categorical", odds), *as_apply(branches).pos_args], pure=True)


def randint(label: str, low: Number, high: Number | None = None) -> Apply:
    """An int from 0 to low - 1, or from low to high - 1. The values have no order; `hp.int` has one."""
    return _number(label, "randint", low) if high is None else _number(label, "randint", low, high)


def uniform(label: str, low: Number, high: Number) -> Apply:
    """A float between low and high."""
    return _number(label, "uniform", low, high)


def quniform(label: str, low: Number, high: Number, q: Number) -> Apply:
    """A uniform draw, rounded to a multiple of q, as a float."""
    return _number(label, "quniform", low, high, q)


def uniformint(label: str, low: Number, high: Number, q: Number = 1.0) -> Apply:
    """`quniform` as an int. Low and high have half the odds of the values between them."""
    return apply("int", _number(label, "quniform", low, high, q))


def loguniform(label: str, low: Number, high: Number) -> Apply:
    """A float between exp(low) and exp(high), whose logarithm is uniform."""
    return _number(label, "loguniform", low, high)


def qloguniform(label: str, low: Number, high: Number, q: Number) -> Apply:
    """`loguniform`, rounded to a multiple of q."""
    return _number(label, "qloguniform", low, high, q)


def normal(label: str, mu: Number, sigma: Number) -> Apply:
    """A normally distributed float."""
    return _number(label, "normal", mu, sigma)


def qnormal(label: str, mu: Number, sigma: Number, q: Number) -> Apply:
    """`normal`, rounded to a multiple of q."""
    return _number(label, "qnormal", mu, sigma, q)


def lognormal(label: str, mu: Number, sigma: Number) -> Apply:
    """A float whose logarithm is normally distributed."""
    return _number(label, "lognormal", mu, sigma)


def qlognormal(label: str, mu: Number, sigma: Number, q: Number) -> Apply:
    """`lognormal`, rounded to a multiple of q."""
    return _number(label, "qlognormal", mu, sigma, q)


def float(label: str, low: Number, high: Number, log: bool = False, step: Number | None = None) -> Apply:
    """A float from low to high, in natural units even with `log`. With a step: low, low + step, and so on."""
    return _number(label, "float_range", low, high, log, step)


def int(label: str, low: Number, high: Number, log: bool = False, step: Number | None = 1) -> Apply:
    """An ordered int from low to high, both included."""
    return _number(label, "int_range", low, high, log, step)


def _listed(label: str, options: Iterable[Any]) -> list[Any]:
    if not isinstance(options, Iterable) and not hasattr(options, "__getitem__"):
        raise TypeError(f"{label!r}: the options must be a list or the like, not {options!r}")
    listed = list(itertools.islice(options, MAX_OPTIONS + 1))
    if not listed:
        raise BadSearchSpace(f"{label!r}: a choice needs at least one option")
    if len(listed) > MAX_OPTIONS:
        raise BadSearchSpace(f"{label!r}: a choice has at most {MAX_OPTIONS:,} options; for a range, use hp.int")
    return listed


def _number(label: str, kind: str, *values: Any) -> Apply:
    return apply("int" if kind in WHOLE else "float", _labelled(label, kind, *values))


def _labelled(label: str | Literal, kind: str, *values: Any) -> Apply:
    name = label.obj if isinstance(label, Literal) else label
    if not isinstance(name, str):
        raise TypeError(f"a label must be a string, not {name!r}; it is the first argument")
    if _UNSTORABLE.search(name):
        raise BadSearchSpace(f"{name!r}: a label cannot hold a NUL or a lone surrogate, which MongoDB cannot store")
    given = dict(zip(ARGUMENTS[kind], values, strict=False))
    constants = {key: value for key, value in given.items() if not isinstance(value, Apply)}
    args = plain_args(name, constants)
    if len(constants) == len(given) and (doubt := _doubt(kind, args, scale_of(name, kind, args))):
        warnings.warn(f"{name!r}: {doubt}", SpaceWarning, stacklevel=3 if kind == "categorical" else 4)
    return apply("hyperopt_param", str(name), apply(kind, *values))


def _doubt(kind: str, args: dict[str, Any], scale: Scale) -> str | None:
    """Why a valid distribution is probably not the one that was meant."""
    if kind == "categorical" and not math.isclose(total := sum(args["p"]), 1, abs_tol=0.011):
        return f"the probabilities add up to {total:g}, so they are scaled to add up to 1"
    if kind in ("loguniform", "qloguniform") and args["low"] > 0 and (args["low"] <= 0.1 or args["high"] >= 50):
        return (
            f"the bounds of {kind} are logarithms, so this draws from {scale.low:.6g} to {scale.high:.6g}. "
            f"For {args['low']:g} to {args['high']:g}, use hp.float(..., log=True)"
        )
    if kind == "qloguniform" and scale.low == 0:
        return "rounding to a multiple of q can give 0; hp.int(..., log=True) and hp.float stay in their range"
    if kind == "quniform" and max(args["low"] - scale.low, scale.high - args["high"]) > scale.step * 1e-6:
        return (
            f"rounding to a multiple of q gives values from {scale.low:g} to {scale.high:g}, outside the bounds; "
            f"hp.float(..., step=) and hp.int count their steps from low"
        )
    return None
