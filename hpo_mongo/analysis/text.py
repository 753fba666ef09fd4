"""Stored values as text for people and as strict JSON for programs."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
"""JSON has no such numbers, so they are written as these strings."""

_MAX_DEPTH = 30
_MAX_ARRAY = 32
# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def printable(text: str, keep: str = "") -> str:
    """Text that cannot steer a terminal: what is unprintable, and not in `keep`, is spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def block(text: Any) -> str:
    """Output or a traceback, with its lines."""
    return printable(str(text).replace("\r\n", "\n"), keep="\n\t")


def plain(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """A value in the types of strict JSON. Any other object stands as its type's name."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(float(value))
    if isinstance(value, datetime):
        return f"{naive_utc(value).isoformat(timespec='milliseconds')}Z"
    if depth and isinstance(value, Mapping):
        return {str(key): plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if depth and type(value).__module__ == "numpy" and getattr(value, "size", math.inf) <= _MAX_ARRAY:
        return plain(value.tolist(), depth - 1)
    return f"<{type(value).__name__}>"


def naive_utc(time: datetime) -> datetime:
    return time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), indent=indent, allow_nan=False)


def error(message: str) -> str:
    """A stored error, whose type is kept in hyperopt's form: <class 'ValueError'>."""
    return re.sub(r"^<class '([^']*)'>", r"\1", message)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def brief(value: Any, limit: int = 60) -> str:
    """A value on one short line. None is blank."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list | tuple):
        return shorten(f"[{', '.join(brief(item, limit) or str(item) for item in value[:limit])}]", limit)
    text = str(value) if isinstance(value, str | int) else json.dumps(plain(value), ensure_ascii=False).strip('"')
    return shorten(printable(text[: limit + 1]), limit)


def span(seconds: float | None) -> str:
    """A length of time in at most two units."""
    if not isinstance(seconds, int | float) or not math.isfinite(seconds):
        return ""
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{1000 * seconds:.0f} ms"
    if seconds < 60:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    place = next(i for i, (_, size) in enumerate(_UNITS) if seconds >= size)
    (unit, size), (lesser_unit, lesser) = _UNITS[place : place + 2]
    rest = int(seconds % size // lesser)
    return f"{int(seconds // size)} {unit}" + (f" {rest} {lesser_unit}" if rest else "")


def pace(per_second: float | None) -> str:
    if not per_second:
        return ""
    unit, size = next((pair for pair in reversed(_UNITS) if per_second * pair[1] >= 1), _UNITS[0])
    return f"{per_second * size:.{0 if per_second * size >= 10 else 1}f}/{unit}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def cell(values: Mapping[str, Any], name: str, limit: int = 60) -> str:
    """Blank for a parameter that is inactive, which an option None is not."""
    return "" if name not in values else "None" if values[name] is None else brief(values[name], limit)


def exact(value: Any, limit: int = 500) -> str:
    """A value with all its digits."""
    return str(value) if value is None or isinstance(value, float) else brief(value, limit)
