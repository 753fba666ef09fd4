"""What a piece of code imports. It is read from bytecode, because a notebook's functions have no source file."""

from __future__ import annotations

import dis
import importlib.util
import sys
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_DYNAMIC_IMPORTS = ("import_module", "__import__")
_PADDING = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PUSH_NULL", "TO_BOOL")


class Import(NamedTuple):
    name: str
    """Absolute and dotted. For `from a import b` the last part may turn out not to be a module."""
    optional: bool = False
    """The code catches ImportError around it."""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the code of every function and class inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def imports_of(code: CodeType, module: str, package: str) -> list[Import]:
    """Every import in `code`, at any depth. `module` and `package` are its `__name__` and `__package__`."""
    found = []
    for block in nested_code(code):
        bytecode = dis.Bytecode(block)
        steps = [step for step in bytecode if step.opname not in _PADDING]
        catches = "ImportError" in block.co_names or "ModuleNotFoundError" in block.co_names
        guarded = [range(entry.start, entry.end) for entry in bytecode.exception_entries if catches]  # type: ignore[attr-defined]
        unreachable = _never_run_on_workers(steps) if block.co_name == "<module>" else []
        for index, step in enumerate(steps):
            names = _names_imported_at(steps, index, module, package)
            if names and not any(step.offset in span for span in unreachable):
                found += [Import(name, any(step.offset in span for span in guarded)) for name in names]
    return found


def _names_imported_at(steps: list[dis.Instruction], index: int, module: str, package: str) -> list[str]:
    step = steps[index]
    if step.opname == "IMPORT_NAME":
        level, members = steps[index - 2].argval, steps[index - 1].argval or ()
        base = _absolute("." * level + step.argval, package)
        if members == ("*",):
            members = getattr(sys.modules.get(base), "__all__", ())
        return [base, *(f"{base}.{member}" for member in members)] if base else []
    if step.opname.startswith("LOAD_") and step.argval in _DYNAMIC_IMPORTS and _is_text(steps[index + 1]):
        anchor = steps[index + 2]
        package = anchor.argval if _is_text(anchor) else module if anchor.argval == "__name__" else package
        name = _absolute(steps[index + 1].argval, package)
        return [name] if name else []
    return []


def _is_text(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_CONST" and isinstance(step.argval, str)


def _absolute(name: str, package: str) -> str:
    """Empty for a relative name that leads outside its package."""
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


def _never_run_on_workers(steps: list[dis.Instruction]) -> list[range]:
    """The offsets under a top-level `if TYPE_CHECKING:` or `if __name__ == "__main__":`."""
    spans = []
    for index, step in enumerate(steps):
        if step.opname.startswith("POP_JUMP") and step.opname.endswith("IF_FALSE"):
            test = steps[max(index - 3, 0) : index]
            is_main_guard = [part.argval for part in test] == ["__name__", "__main__", "=="]
            # Under another statement, the jump could also pass over that statement's `else`.
            is_top_level = test[-1].positions is not None and test[-1].positions.col_offset == len("if ")
            if is_top_level and (is_main_guard or test[-1].argval == "TYPE_CHECKING"):
                spans.append(range(step.offset, step.argval))
    return spans
