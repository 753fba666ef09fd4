"""Source lines for functions that are pickled by value, so that a worker's traceback can show them.

Only the functions' own text is taken. The rest of a script is the likeliest place for the database password.
"""

from __future__ import annotations

import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType

from hpo_mongo.execution.shipping.imports import nested_code

_PASSWORD = re.compile(r"(?<=://)([^\s:/@]+:)[^\s'\"]+(?=@)")


def excerpts(codes: Iterable[CodeType]) -> dict[str, str]:
    """By file name, a text that is blank but for the given functions."""
    by_file: dict[str, list[CodeType]] = {}
    for code in codes:
        by_file.setdefault(code.co_filename, []).append(code)
    return {filename: _excerpt(filename, group) for filename, group in by_file.items()}


def _excerpt(filename: str, codes: list[CodeType]) -> str:
    lines = linecache.getlines(filename)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile("".join(lines), filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return ""
    # After an edit, other text may stand where a function was.
    in_place = set(map(_extent, nested_code(compiled)))
    kept = [b""] * len(lines)
    for code in codes:
        for number, start, end in _stretches(code) if _extent(code) in in_place else ():
            text, old = lines[number - 1].rstrip("\n").encode()[start:end], kept[number - 1].ljust(start)
            kept[number - 1] = old[:start] + text + old[start + len(text) :]
    return _PASSWORD.sub(r"\1***", b"\n".join(kept).decode().rstrip()) + "\n"


def _extent(code: CodeType) -> tuple[str, int, int]:
    return code.co_qualname, code.co_firstlineno, max(end or 0 for _, end, _, _ in code.co_positions())


def _stretches(code: CodeType) -> Iterator[tuple[int, int, int | None]]:
    """The line, first byte and end of each piece of a function. A lambda shares its lines with other code."""
    if not code.co_name.startswith("<"):
        _, first, last = _extent(code)
        yield from ((number, 0, None) for number in range(first, last + 1))
        return
    for line, last_line, start, end in code.co_positions():
        if line and last_line and start is not None:
            for number in range(line, last_line + 1):
                yield number, start if number == line else 0, end if number == last_line else None


def show_in_tracebacks(texts: dict[str, str]) -> None:
    for filename, text in texts.items():
        # With no modification time, linecache never replaces an entry by the node's file of that name.
        linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
