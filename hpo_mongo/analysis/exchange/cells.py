"""Values as CSV cells, and back. A cell keeps its type, and text never reads as a formula."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from hpo_mongo.analysis.text import NON_FINITE
from hpo_mongo.exceptions import InvalidTable

_GUARD = "'"
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_SPECIAL = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_NUMERIC = re.compile(r"[+\-\u2212]?[.,]?[0-9][0-9.,'\u2019 \xa0\u202f]*([eE][+\-\u2212]?[0-9]+)?\s*%?")
_UNSAFE_START = re.compile(r"""[=+\-@'"\[{\x00-\x1f\uff1d\uff0b\uff0d\uff20]""")
# A spreadsheet that expects another delimiter ignores our quotes, and starts a new cell after any of these.
_AFTER_BREAK = re.compile(r"""([;\t\r\n])(?='*[ "]*[=+\-@])""")
_GUARDED_BREAK = re.compile(r"""([;\t\r\n])'(?='*[ "]*[=+\-@])""")
_GROUPED = r"[1-9][0-9]{{0,2}}(?:[{marks}'\u2019 \xa0\u202f][0-9]{{3}})+"
_FORMS = {
    mark: re.compile(
        rf"([+-]?)({_GROUPED.format(marks=other)}|[0-9]*)(?:[{mark}]([0-9]*))?(?:[eE]([+-]?[0-9]{{1,4}}))?\s*(%?)"
    )
    for mark, other in (".,", ",.")
}


def to_cell(value: Any) -> str:
    """`value` is in JSON's types. An apostrophe marks text that would be read as something else."""
    if isinstance(value, list | dict):
        return _AFTER_BREAK.sub(r"\1'", json.dumps(value))
    if not isinstance(value, str):
        return repr(value)
    if value in NON_FINITE:
        return repr(NON_FINITE[value])
    text = _AFTER_BREAK.sub(r"\1'", value.encode(errors="backslashreplace").decode())
    is_typed = text.casefold() in _WORDS or _SPECIAL.fullmatch(text) or _NUMERIC.fullmatch(text)
    return _GUARD + text if not text or text != text.strip() or is_typed or _UNSAFE_START.match(text) else text


def text_of(cell: str) -> str:
    """A cell read as text, whatever it looks like."""
    return _GUARDED_BREAK.sub(r"\1", cell[1:] if cell.startswith(_GUARD) else cell.strip())


def from_cell(cell: str, decimal: str) -> Any:
    text = text_of(cell)
    if cell.startswith(_GUARD):
        return text
    if (number := number_of(text, decimal)) is not None:
        return number
    if text[:1] in "[{":
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    return _WORDS.get(text.casefold(), text)


def number_of(text: str, decimal: str) -> int | float | None:
    """The number that `text` is with this decimal mark, or None."""
    text = text.strip().replace("\u2212", "-")
    if _SPECIAL.fullmatch(text):
        return float(text)
    match = _FORMS[decimal].fullmatch(text)
    if match is None or not (match[2] or match[3]) or len(text) > 400:
        return None
    sign, whole, fraction, exponent, percent = match.groups()
    digits = sign + (whole if whole.isdigit() else re.sub(r"\D", "", whole))
    if fraction is None and exponent is None and not percent:
        return int(digits)
    return float(f"{digits}.{fraction or 0}e{int(exponent or 0) - 2 * bool(percent)}")


def find_decimal(cells: Iterable[tuple[str, str]], delimiter: str) -> str:
    """The decimal mark of a table, from its numeric cells, each with its place. It never guesses at 1.234."""
    only: dict[str, str] = {}
    unclear: dict[str, str] = {}
    for place, cell in cells:
        point, comma = number_of(cell, "."), number_of(cell, ",")
        if (point is None) != (comma is None):
            only.setdefault("." if comma is None else ",", f"{cell.strip()!r} ({place})")
        elif point != comma and point == point:
            unclear.setdefault("." if "." in cell else ",", f"{cell.strip()!r} ({place})")
    if len(only) > 1:
        raise InvalidTable(f"Decimal points and commas are mixed: {only['.']} and {only[',']}. Use one of them.")
    usual = "," if delimiter == ";" else "."
    if not only and (doubt := unclear.get("." if usual == "," else ",")):
        raise InvalidTable(f"{doubt} may have a decimal mark or a thousands mark. Give --decimal=. or --decimal=,")
    return next(iter(only), usual)
