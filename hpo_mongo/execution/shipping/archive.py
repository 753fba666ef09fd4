"""The user's modules as bytes, and how a child process makes them importable.

Each module is installed as a small stub in a folder on `sys.path`, and the stub runs the shipped code. An import hook
would be simpler, but the processes that an objective starts inherit a path and not a hook.
"""

from __future__ import annotations

import importlib
import importlib.util
import io
import json
import marshal
import os
import pkgutil
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from hpo_mongo.execution.shipping.excerpts import show_in_tracebacks

SOURCE, BYTECODE, EXTENSION, NAMESPACE = "source", "bytecode", "extension", "namespace"

_MANIFEST = "manifest.json"
_BYTECODE_HEADER = 16
_STUB = "__import__({runner!r}, fromlist=['run_module']).run_module(globals(), {form!r}, {shipped!r}, {home!r})\n"


@dataclass(frozen=True)
class Module:
    form: str
    content: bytes = field(repr=False)
    is_package: bool
    path: str
    """Its file on the driver, or the folder of a namespace package."""
    root: str
    """The folder on the driver that holds its top-level package."""


def pack(modules: Mapping[str, Module], roots: list[str], excerpts: Mapping[str, str]) -> bytes:
    manifest = {
        "excerpts": excerpts,
        "roots": {root: os.path.relpath(root) for root in roots},
        "modules": {
            name: [module.form, module.is_package, module.path, module.root] for name, module in modules.items()
        },
    }
    entries = {f"modules/{name}": module.content for name, module in modules.items()}
    entries[_MANIFEST] = json.dumps(manifest, sort_keys=True).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, content in sorted(entries.items()):
            # A bare ZipInfo has a fixed date.
            file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def install(archive: bytes, folder: str) -> None:
    """Make the archive's modules importable, ahead of the node's own, here and in the processes started from here.

    Call it once, in a fresh process that is already in its working directory. `folder` must outlive the process.
    """
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        manifest = json.loads(file.read(_MANIFEST))
        modules = {
            name: Module(form, file.read(f"modules/{name}"), is_package, path, root)
            for name, (form, is_package, path, root) in manifest["modules"].items()
        }
    homes = {root: _home(root, relative, modules) for root, relative in manifest["roots"].items()}
    base = Path(folder).absolute()
    for name, module in modules.items():
        _write(name, module, base, homes.get(module.root, Path.cwd()) / _inside_root(module))
    stubs = str(base / "import")
    sys.path.insert(0, stubs)
    sys.path.extend(home for home in dict.fromkeys(map(str, homes.values())) if home not in sys.path)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [stubs, os.environ.get("PYTHONPATH")]))
    importlib.invalidate_caches()
    show_in_tracebacks(manifest["excerpts"])


def _inside_root(module: Module) -> Path:
    return Path(module.path).relative_to(module.root)


def _home(root: str, relative: str, modules: Mapping[str, Module]) -> Path:
    """This node's counterpart of one of the driver's folders: the same path, or a copy at the working directory."""
    here = Path.cwd()
    candidates = [Path(root), Path(os.path.normpath(here / relative)), here, here / Path(root).name]
    files = [_inside_root(module) for module in modules.values() if module.root == root]
    with_code = (folder for folder in candidates if any(os.path.exists(folder / file) for file in files))
    return next(with_code, None) or next(filter(os.path.isdir, candidates))


def _write(name: str, module: Module, base: Path, home: Path) -> None:
    relative = Path(*name.split("."), *["__init__"] * module.is_package)
    stub, shipped = (base / part / f"{relative}.py" for part in ("import", "shipped"))
    if module.form == EXTENSION:
        files = {stub.with_name(home.name): module.content}
    else:
        shipped = shipped.with_suffix(".pyc") if module.form == BYTECODE else shipped
        call = _STUB.format(runner=__name__, form=module.form, shipped=str(shipped), home=str(home))
        files = {shipped: module.content, stub: call.encode()}
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def compile_module(form: str, content: bytes, filename: str) -> CodeType:
    if form == BYTECODE:
        code: CodeType = marshal.loads(content[_BYTECODE_HEADER:])
        return code
    return compile(content, filename, "exec", dont_inherit=True)


class _ShippedLoader(SourceFileLoader):
    """Finds resources beside the node's copy of a module, and source in the shipped one."""

    def __init__(self, name: str, home: str, source: bytes | None) -> None:
        super().__init__(name, home)
        self._source = source

    def get_source(self, fullname: str) -> str | None:
        return None if self._source is None else importlib.util.decode_source(self._source)


def run_module(namespace: dict[str, Any], form: str, shipped: str, home: str) -> None:
    """Run shipped code as the module whose stub is being imported.

    `__file__` and `__path__` lead to `home`, where the node keeps the module's data files and unshipped siblings.
    """
    spec = namespace["__spec__"]
    if form == NAMESPACE:
        namespace["__path__"][:] = dict.fromkeys([*pkgutil.extend_path(namespace["__path__"], spec.name), home])
        namespace["__file__"] = None
        return
    content = Path(shipped).read_bytes()
    spec.origin = namespace["__file__"] = home
    spec.loader = namespace["__loader__"] = _ShippedLoader(spec.name, home, content if form == SOURCE else None)
    if "__path__" in namespace:
        namespace["__path__"].append(os.path.dirname(home))
    exec(compile_module(form, content, shipped), namespace)
