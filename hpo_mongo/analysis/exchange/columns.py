"""What the columns of a table of trials are called."""

from __future__ import annotations

import re
from collections.abc import Collection

from hpo_mongo.tables import COLUMNS

OWN, PARAMS, RESULT = "", "params", "result"
OPTIONAL = ("run", "curve", "start_point", "written_off")
RANKED = ("losses", "constraints")

_OWN_NAMES = (*COLUMNS, *OPTIONAL)
_PREFIX = re.compile(rf"({PARAMS}|{RESULT})\.(.*)", re.IGNORECASE | re.DOTALL)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def header_of(group: str, name: str) -> str:
    """A parameter goes by its label, unless that could be taken for another column."""
    is_clear = group == PARAMS and name and meaning_of(name, None) == (PARAMS, name)
    return name if is_clear else f"{group}.{name}"


def meaning_of(header: str, labels: Collection[str] | None) -> tuple[str, str]:
    """A column's group and name. Without the space's `labels`, a column that is nothing else is a parameter."""
    if prefixed := _PREFIX.fullmatch(header):
        group, name = prefixed[1].lower(), prefixed[2]
        if group == RESULT:
            return (OWN, name) if name in ("loss", "status") else (RESULT, name)
        return PARAMS, _label(name, labels or ()) or name
    loose = _loosely(header)
    if header in (labels or ()) and header not in COLUMNS and header not in OPTIONAL:
        return PARAMS, header
    if loose in _OWN_NAMES:
        return OWN, loose
    if loose in RANKED:
        return RESULT, loose
    if labels is None:
        return PARAMS, header
    return (PARAMS, label) if (label := _label(header, labels)) else (RESULT, header)


def _label(name: str, labels: Collection[str]) -> str | None:
    if name in labels:
        return name
    near = [label for label in labels if _loosely(label) == _loosely(name)]
    return near[0] if len(near) == 1 else None
