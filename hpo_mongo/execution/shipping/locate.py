"""Where a module lives and whose it is, found without importing it."""

from __future__ import annotations

import functools
import importlib.util
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})


def lineage(name: str) -> Iterator[tuple[str, ModuleSpec]]:
    """The modules that `import name` loads, outermost first, as far as they exist."""
    parts = name.split(".")
    parent: ModuleSpec | None = None
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        parent = _find(prefix, parent) if parts[depth - 1] else None
        if parent is None:
            return
        yield prefix, parent


def _find(name: str, parent: ModuleSpec | None) -> ModuleSpec | None:
    if sys.modules.get(name) is not None:
        spec = getattr(sys.modules[name], "__spec__", None)
        # A loader of single files may put bare modules in place of the packages above them.
        return spec if isinstance(spec, ModuleSpec) else ModuleSpec(name, None, is_package=True)
    if parent is None:
        return importlib.util.find_spec(name)
    # importlib.util.find_spec would import the parent, and so run the user's code in the driver.
    finders = map(pkgutil.get_importer, parent.submodule_search_locations or ())
    specs = [spec for finder in finders if finder and (spec := finder.find_spec(name))]
    if regular := [spec for spec in specs if spec.loader]:
        return regular[0]
    for portion in specs[1:]:
        specs[0].submodule_search_locations = [*_locations(specs[0]), *_locations(portion)]
    return specs[0] if specs else None


def _locations(spec: ModuleSpec) -> list[str]:
    """The module's file, or the folders of a namespace package."""
    return [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or ())


def is_standard(spec: ModuleSpec) -> bool:
    return spec.origin in ("built-in", "frozen") or any(_is_standard_file(Path(path)) for path in _locations(spec))


def is_own(spec: ModuleSpec) -> bool:
    """Whether the module is the user's: in neither the standard library nor an installed distribution."""
    if not _locations(spec):
        return spec.origin is None and spec.submodule_search_locations is not None
    return any(is_own_file(path) for path in _locations(spec))


def is_own_file(path: str) -> bool:
    file = Path(os.path.abspath(path))
    return not (_is_standard_file(file) or _INSTALL_FOLDERS.intersection(file.parts) or _is_recorded(file))


def _is_standard_file(file: Path) -> bool:
    library = sysconfig.get_path("stdlib")
    return file.is_relative_to(library) and not _INSTALL_FOLDERS.intersection(file.relative_to(library).parts)


def _is_recorded(file: Path) -> bool:
    """Whether pip put the file there, as `pip install --target` does outside site-packages."""
    folders = {Path(os.path.abspath(entry)) for entry in sys.path}.intersection(file.parents)
    return any(file.relative_to(folder).as_posix() in _recorded_files(folder) for folder in folders)


@functools.cache
def _recorded_files(folder: Path) -> frozenset[str]:
    records = (record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for record in records for line in record.splitlines())


def place(name: str, spec: ModuleSpec) -> tuple[str, str]:
    """An own module's path, and the folder that holds its top-level package. Both are empty if it has no path."""
    paths = [Path(os.path.abspath(path)) for path in _locations(spec) if is_own_file(path)]
    if not paths:
        return "", ""
    depth = name.count(".") + (spec.has_location and spec.submodule_search_locations is not None)
    return str(paths[0]), str(paths[0].parents[min(depth, len(paths[0].parents) - 1)])
