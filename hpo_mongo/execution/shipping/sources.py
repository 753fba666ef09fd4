"""The version of a module that the driver is running, which is not its file if that was edited after the import."""

from __future__ import annotations

import dis
import importlib.util
import inspect
import itertools
import logging
import marshal
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from hpo_mongo.exceptions import CannotShip
from hpo_mongo.execution.shipping.archive import BYTECODE, EXTENSION, SOURCE, compile_module
from hpo_mongo.execution.shipping.imports import Import, imports_of, nested_code

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    form: str
    content: bytes
    code: CodeType | None
    imports: list[Import]


# The spec tells one import of a name from the next: a reload makes a new one.
_shipped: dict[str, tuple[ModuleSpec, Version]] = {}


def running_version(name: str, spec: ModuleSpec) -> Version:
    earlier = _shipped[name][1] if name in _shipped and _shipped[name][0] is spec else None
    content = _read(spec, spec.origin)
    if earlier and earlier.content == content:
        return earlier
    form = EXTENSION if isinstance(spec.loader, ExtensionFileLoader) else SOURCE
    form = BYTECODE if str(spec.origin).endswith(".pyc") else form
    version = None if content is None else _version(name, spec, form, content)
    module = sys.modules.get(name)
    if module and (earlier or _may_have_changed(spec)):
        version = _closest(module, spec, earlier or _cached_bytecode(name, spec), version)
    if version is None:
        raise CannotShip(f"The objective needs the module {name!r}, but its file {spec.origin} cannot be read.")
    _shipped[name] = spec, version
    return version


def _read(spec: ModuleSpec, path: str | None) -> bytes | None:
    try:
        # The loader can also read from a zip file.
        content: bytes = getattr(spec.loader, "get_data", lambda path: Path(path).read_bytes())(path)
    except OSError:
        return None
    return content


def _version(name: str, spec: ModuleSpec, form: str, content: bytes) -> Version:
    try:
        with warnings.catch_warnings(action="ignore"):
            code = None if form == EXTENSION else compile_module(form, content, str(spec.origin))
    except (SyntaxError, ValueError, EOFError):
        # The objective may never import it. If it does, the worker reports the error as the driver would.
        code = None
    package = name if spec.submodule_search_locations is not None else name.rpartition(".")[0]
    return Version(form, content, code, imports_of(code, name, package) if code else [])


def _may_have_changed(spec: ModuleSpec) -> bool:
    import psutil

    # Other loaders rewrite the code that they load, so it cannot be compared with the file.
    if type(spec.loader) is not SourceFileLoader:
        return False
    clock_slack = 2.0
    path = Path(str(spec.origin))
    return not path.exists() or path.stat().st_ctime > psutil.Process().create_time() - clock_slack


def _cached_bytecode(name: str, spec: ModuleSpec) -> Version | None:
    """What the import left in __pycache__, provided that it could write there."""
    if sys.dont_write_bytecode or not spec.cached or not os.access(os.path.dirname(spec.cached), os.W_OK):
        return None
    content = _read(spec, spec.cached)
    is_usable = content and content.startswith(importlib.util.MAGIC_NUMBER)
    return _version(name, spec, BYTECODE, content) if content and is_usable else None


def _closest(module: ModuleType, spec: ModuleSpec, old: Version | None, new: Version | None) -> Version | None:
    """Whichever is more like the loaded module. The new one can win, because IPython patches modules in place."""
    if old and old.code and not (new and new.code and _meaning(new.code) == _meaning(old.code)):
        if not (new and new.code) or _agreement(module, old.code) >= _agreement(module, new.code):
            logger.warning(
                "%s has changed since it was imported. Workers get the version that this process is running; "
                "reload the module or restart to use the new one.",
                spec.origin,
            )
            return old
    elif new and new.code and _has_other_functions(module, new.code):
        logger.warning(
            "%s has changed since it was imported, and the old version is gone. Workers get the file as it is now.",
            spec.origin,
        )
    return new


def _meaning(code: CodeType) -> bytes:
    """Equal for code that differs only in comments and layout."""
    constants = [_meaning(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    # Version 2 writes no back-references, which depend on reference counts, and no slices.
    constants = [(value.start, value.stop, value.step) if type(value) is slice else value for value in constants]
    return marshal.dumps((code.co_code, code.co_names, code.co_varnames, constants), 2)


def _loaded_functions(module: ModuleType) -> Iterator[CodeType]:
    values = list(vars(module).values())
    classes = [value for value in values if issubclass(type(value), type) and value.__module__ == module.__name__]
    for value in itertools.chain(values, *(vars(cls).values() for cls in classes)):
        if type(value) is FunctionType and type(function := inspect.unwrap(value)) is FunctionType:
            yield function.__code__


def _agreement(module: ModuleType, code: CodeType) -> int:
    """How many of the loaded functions and constants are as `code` defines them."""
    defined = set(map(_meaning, nested_code(code)))
    constants = {
        store.argval: load.argval
        for load, store in itertools.pairwise(dis.get_instructions(code))
        if store.opname == "STORE_NAME" and load.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
    }
    loaded = vars(module)
    same = sum(type(loaded.get(name)) is type(value) and loaded.get(name) == value for name, value in constants.items())
    return same + sum(_meaning(function) in defined for function in _loaded_functions(module))


def _has_other_functions(module: ModuleType, code: CodeType) -> bool:
    defined = set(map(_meaning, nested_code(code)))
    own = (function for function in _loaded_functions(module) if function.co_filename == code.co_filename)
    return any(_meaning(function) not in defined for function in own)
