"""What each distribution's arguments mean, and which of them make sense."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from hpo_mongo.exceptions import BadSearchSpace
from hpo_mongo.pyll.stochastic import built_in_draw, generator
from hpo_mongo.space.scale import MAX_EXPONENT, REACH, TOLERANCE, Scale

Args = Mapping[str, Any]

ARGUMENTS = {
    "uniform": ("low", "high"),
    "quniform": ("low", "high", "q"),
    "loguniform": ("low", "high"),
    "qloguniform": ("low", "high", "q"),
    "normal": ("mu", "sigma"),
    "qnormal": ("mu", "sigma", "q"),
    "lognormal": ("mu", "sigma"),
    "qlognormal": ("mu", "sigma", "q"),
    "randint": ("low", "high"),
    "categorical": ("p",),
    "float_range": ("low", "high", "log", "step"),
    "int_range": ("low", "high", "log", "step"),
}
WHOLE = ("randint", "categorical", "int_range")
"""The distributions whose raw values are ints."""

_MAX_INT = 2**63  # MongoDB stores no larger ones.


@built_in_draw
def float_range(low: float, high: float, log: bool = False, step: float | None = None, rng: Any = None) -> Any:
    return _draw("float_range", {"low": low, "high": high, "log": log, "step": step}, rng)


@built_in_draw
def int_range(low: int, high: int, log: bool = False, step: int = 1, rng: Any = None) -> Any:
    return _draw("int_range", {"low": low, "high": high, "log": log, "step": step}, rng)


def _draw(kind: str, args: Args, rng: Any) -> Any:
    return scale_of(kind, kind, plain_args(kind, args), computed=True).value_at(generator(rng).random())


def plain_args(label: str, args: Args) -> dict[str, Any]:
    """Arguments as Python numbers, each checked on its own. Those that are None are left out."""
    plain: dict[str, Any] = {}
    for name, value in args.items():
        if name == "p":
            plain[name] = _odds(label, value)
        elif name == "log":
            plain[name] = bool(value)
        elif value is not None:
            plain[name] = _number(label, name, value)
            if name in ("q", "step", "sigma") and plain[name] <= 0:
                raise BadSearchSpace(f"{label!r}: {name} must be above 0, not {value}")
    return plain


def _number(label: str, name: str, value: Any) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, numbers.Real) or not -1e308 < float(value) < 1e308:
        raise BadSearchSpace(f"{label!r}: {name} must be a finite number, not {value!r}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _odds(label: str, weights: Any) -> list[float]:
    odds = [float(_number(label, "a probability", weight)) for weight in weights]
    total = math.fsum(odds)
    if total <= 0 or min(odds) < 0:
        raise BadSearchSpace(f"{label!r}: probabilities cannot be negative, and one must be above 0")
    return odds


def scale_of(label: str, kind: str, args: Args, computed: bool = False) -> Scale:
    """The scale of a distribution with plain arguments. Bounds `computed` from other parameters may be equal."""
    try:
        if kind == "categorical":
            return _range(0, len(args["p"]) - 1, False, 1)
        if kind == "randint":
            low, high = (args["low"], args["high"]) if "high" in args else (0, args["low"])
            _check_order(int(low), int(high), allow_equal=False)
            return _range(int(low), int(high) - 1, False, 1)
        if kind in ("float_range", "int_range"):
            return _natural(kind == "int_range", args, computed)
        return _hyperopt(kind, args, computed)
    except KeyError as error:
        raise BadSearchSpace(f"{label!r}: {error.args[0]} must be a finite number, not None") from None
    except (ValueError, OverflowError) as error:
        raise BadSearchSpace(f"{label!r}: {error}") from None


def _check_order(low: float, high: float, allow_equal: bool) -> None:
    if low > high or (low == high and not allow_equal):
        raise ValueError(f"low should be less than high, but {low} is not less than {high}")


def _natural(whole: bool, args: Args, computed: bool) -> Scale:
    low, high, log, step = args["low"], args["high"], args.get("log", False), args.get("step", int(whole))
    _check_order(low, high, allow_equal=computed or whole)
    if log and low <= 0:
        raise ValueError(f"with log=True, low must be above 0, not {low}")
    if not whole:
        return _range(float(low), float(high), log, float(step))
    if step % 1 or (not computed and (low % 1 or high % 1)):
        raise ValueError(f"low, high and step must be whole numbers, not {low}, {high} and {step}")
    return _range(math.ceil(low), max(math.floor(high), math.ceil(low)), log, int(step))


def _range(low: Any, high: Any, log: bool, step: Any) -> Scale:
    """From low to high in natural units. With a step, both end cells are as wide as the others."""
    start, end, last, digits = low, high, 0, None
    if isinstance(step, int):
        if low < -_MAX_INT or high >= _MAX_INT:
            raise ValueError("whole numbers must fit in 64 bits")
        last = (high - low) // step
        high = low + last * step
    elif step:
        last = math.floor((high - low) / step + TOLERANCE)
        digits = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (low, step))
        high = min(round(low + last * step, digits), high)
    if step:
        start, end = low - step / 2, high + step / 2
    if log:
        start, end = math.log(max(start, low / 2)), math.log(end)
    return Scale(start, _width(start, end), low, high, log, step=step, anchor=low, last=last, digits=digits)


def _width(start: float, end: float) -> float:
    return end - start or math.ulp(start or 1e-290)


def _hyperopt(kind: str, args: Args, computed: bool) -> Scale:
    log, normal = "log" in kind, "normal" in kind
    if normal:
        origin, width = float(args["mu"]), float(args["sigma"])
        low, high = origin - REACH * width, origin + REACH * width
    else:
        low, high = float(args["low"]), float(args["high"])
        _check_order(args["low"], args["high"], allow_equal=computed)
        origin, width = low, _width(low, high)
    if log:
        if high > MAX_EXPONENT and not normal:
            raise ValueError(f"exp({high:g}) overflows. The bounds are logarithms; hp.float(log=True) takes plain ones")
        low, high = math.exp(min(low, MAX_EXPONENT)), math.exp(min(high, MAX_EXPONENT))
    scale = Scale(origin, width, low, high, log, normal)
    if not kind.startswith("q"):
        return scale
    # A level that only an exact bound rounds to is never drawn.
    q = float(args["q"])
    first = math.floor(low / q + 0.5 + TOLERANCE)
    last = max(first, math.ceil(high / q - 0.5 - TOLERANCE))
    return dataclasses.replace(scale, low=first * q, high=last * q, step=q, anchor=0.0, first=first, last=last)
