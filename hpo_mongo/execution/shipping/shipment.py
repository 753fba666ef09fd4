"""Pickle an objective, and find the code that a worker needs in order to run it."""

from __future__ import annotations

import functools
import io
import marshal
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from hpo_mongo import alias
from hpo_mongo.exceptions import CannotShip, InvalidArgument
from hpo_mongo.execution.shipping import archive, blame, locate, sources
from hpo_mongo.execution.shipping.archive import Module
from hpo_mongo.execution.shipping.excerpts import excerpts
from hpo_mongo.execution.shipping.imports import Import, imports_of

EXCLUDE_VARIABLE = "HPO_SHIP_EXCLUDE"
LIMIT_VARIABLE = "HPO_SHIP_MAX_MB"
DEFAULT_LIMIT_MB = 20.0

# Version 2 gives the same bytes for the same code, but cannot hold the constant slices that Python 3.14 compiles.
_MARSHAL_VERSION = 2 if sys.version_info < (3, 14) else marshal.version
# Every worker has these already, and what `__main__` defines is pickled by value.
_PROVIDED = frozenset({"__main__", "__mp_main__", "cloudpickle", "hpo_mongo", "hpo_mongo_workers"})

# A worker uses its own of these. After `from os import environ`, a copy would put the driver's secrets into the
# database, and after `from random import random`, it would give every worker the same numbers.
_PER_PROCESS = {"os": "environ", "random": "random.__self__", "numpy.random": "random.__self__"}


@dataclass(frozen=True)
class Shipment:
    payload: bytes = field(repr=False)
    modules: dict[str, Module]
    """The user's own modules, by dotted name."""
    packages: list[str]
    """Top-level names of the installed packages that a worker must have."""
    roots: list[str]
    """The folders that the driver imports the user's code from."""
    excerpts: dict[str, str] = field(repr=False)
    """The source of the user's functions inside the payload, by file name."""

    def archive(self) -> bytes:
        """The modules as bytes for `install`. The same code in the same place gives the same bytes."""
        return archive.pack(self.modules, self.roots, self.excerpts)


def dumps(obj: object, exclude: Iterable[str] = (), *, local: bool = False) -> Shipment:
    """Pickle `obj` and collect the modules that it reaches.

    `exclude` and HPO_SHIP_EXCLUDE hold module names or globs. A match, and everything inside it, is neither shipped
    nor required of a worker. `local` workers have this process's files and packages, so they get only a copy of the
    Python code, of any size, which keeps later edits out of the search.
    """
    # It brings numpy, which `install` must not load ahead of the objective's own modules.
    from hpo_mongo.execution.shipping import definitions

    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    patterns += os.environ.get(EXCLUDE_VARIABLE, "").replace(",", " ").split()
    payload, pickler = _pickle(obj)
    if entries := definitions.called_by(pickler.callables):
        payload, pickler = _pickle(definitions.WithDefinitions(obj, entries))
    reach = _Reach(patterns)
    reach.follow(pickler.imports())
    modules, packages = dict(sorted(reach.modules.items())), sorted(reach.packages)
    if local:
        modules, packages = {name: module for name, module in modules.items() if module.form != archive.EXTENSION}, []
    else:
        _check_size(modules)
    return Shipment(payload, modules, packages, sorted(reach.roots), excerpts(pickler.own_code))


def _pickle(obj: object) -> tuple[bytes, _RecordingPickler]:
    buffer = io.BytesIO()
    pickler = _RecordingPickler(buffer)
    try:
        pickler.dump(obj)
    except Exception as error:
        raise CannotShip(blame.explain(error, obj, pickler.latest, pickler.by_value)) from error
    return buffer.getvalue(), pickler


class _RecordingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what loading the pickle, and running the functions inside it, will import."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.latest: object = None
        self.by_value: dict[int, object] = {}
        self.own_code: list[CodeType] = []
        self.callables: list[object] = []
        self._referenced: set[str] = set()
        getters = [(attrgetter(path), sys.modules[name]) for name, path in _PER_PROCESS.items() if name in sys.modules]
        self._per_process = {id(get(module)): (get, (module,)) for get, module in getters}

    def reducer_override(self, obj: object) -> Any:
        self.latest = obj
        if type(obj) is CodeType and locate.is_own_file(obj.co_filename):
            # cloudpickle would drop the file name.
            self.own_code.append(obj)
            return marshal.loads, (marshal.dumps(obj, _MARSHAL_VERSION),)
        if issubclass(type(obj), FunctionType | type | ModuleType):
            self.callables.append(obj)
            _take_scripts_by_value(obj if isinstance(obj, ModuleType) else sys.modules.get(str(obj.__module__)))
        reduced = self._per_process.get(id(obj)) or _reduce_cache(obj) or super().reducer_override(obj)
        if reduced is not NotImplemented:
            self.by_value[id(obj)] = obj
        else:
            name = getattr(obj, "__name__" if isinstance(obj, ModuleType) else "__module__", None)
            if isinstance(name, str):
                self._referenced.add(name)
        return reduced

    def imports(self) -> list[Import]:
        found = [Import(name) for name in self._referenced]
        functions = {obj.__code__: obj for obj in self.by_value.values() if isinstance(obj, FunctionType)}
        for code, function in functions.items():
            namespace = function.__globals__
            found += imports_of(code, namespace.get("__name__") or "", namespace.get("__package__") or "")
        return found


def _reduce_cache(obj: Any) -> tuple[Any, ...] | None:
    """functools' caches, which travel empty. pickle would look one kind up by name, and fail at the other's lock."""
    if type(obj) is functools.cached_property:
        return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
    if type(obj) is functools._lru_cache_wrapper and not _is_importable(obj):
        state = {name: value for name, value in vars(obj).items() if name != "cache_parameters"}
        return _cached, (obj.__wrapped__, obj.cache_parameters()), state
    return None


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_importable(obj: Any) -> bool:
    found: object = sys.modules.get(obj.__module__)
    _take_scripts_by_value(sys.modules.get(obj.__module__))
    for name in getattr(obj, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is obj and obj.__module__ not in {"__main__", *cloudpickle.list_registry_pickle_by_value()}


def _take_scripts_by_value(module: ModuleType | None) -> None:
    """A script that runpy or multiprocessing runs under another name than `__main__` cannot be imported either."""
    namespace = getattr(module, "__dict__", {})
    name = namespace.get("__name__", "")
    is_script = name == "__mp_main__" or (namespace.get("__spec__") is None and "__builtins__" in namespace)
    if is_script and name != "__main__" and "." not in name and sys.modules.get(name) is module:
        cloudpickle.register_pickle_by_value(module)


class _Reach:
    """Follows imports through the user's own modules, and stops at installed ones."""

    def __init__(self, excluded: list[str]) -> None:
        self.modules: dict[str, Module] = {}
        self.packages: set[str] = set()
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        self.roots = {os.path.dirname(os.path.abspath(script))} if script and locate.is_own_file(script) else set()
        self._excluded = excluded

    def follow(self, imports: list[Import]) -> None:
        seen: set[Import] = set()
        provided = _PROVIDED | {alias.ALIAS} if alias.is_active() else _PROVIDED
        while imports:
            item = imports.pop()
            top = item.name.partition(".")[0]
            if item not in seen and top not in provided:
                seen.add(item)
                imports += self._visit(item, top)

    def _visit(self, item: Import, top: str) -> list[Import]:
        """Take in a module and the packages around it, and return what they import."""
        further: list[Import] = []
        for name, spec in locate.lineage(item.name):
            if not locate.is_own(spec):
                if not (item.optional or locate.is_standard(spec) or self._is_excluded(name)):
                    self.packages.add(top)
                break
            path, root = locate.place(name, spec)
            self.roots.update([root] if root else [])
            if self._is_excluded(name):
                break
            further += self._take(name, spec, path, root)
        # What only an optional module needs is optional too.
        return [Import(found.name, True) for found in further] if item.optional else further

    def _take(self, name: str, spec: ModuleSpec, path: str, root: str) -> list[Import]:
        is_package = spec.submodule_search_locations is not None
        if not spec.has_location:
            self.modules[name] = Module(archive.NAMESPACE, b"", is_package, path, root)
            return []
        version = sources.running_version(name, spec)
        self.modules[name] = Module(version.form, version.content, is_package, path, root)
        return version.imports

    def _is_excluded(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._excluded)


def _check_size(modules: dict[str, Module]) -> None:
    try:
        limit = float(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_MB)
    except ValueError:
        raise InvalidArgument(f"{LIMIT_VARIABLE} must be a number, not {os.environ[LIMIT_VARIABLE]!r}.") from None
    sizes = {name: len(module.content) / 1e6 for name, module in modules.items()}
    if sum(sizes.values()) > limit:
        largest = ", ".join(f"{name} ({sizes[name]:.1f} MB)" for name in sorted(sizes, key=lambda n: -sizes[n])[:3])
        raise CannotShip(
            f"The objective reaches {sum(sizes.values()):.1f} MB of your own modules, over the limit of {limit:g} MB. "
            f"The largest: {largest}. Put some on the workers and name them in {EXCLUDE_VARIABLE}, "
            f"or raise {LIMIT_VARIABLE}."
        )
