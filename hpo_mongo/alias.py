"""Answering to the name `hyperopt`, for libraries that import it themselves."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType

from hpo_mongo.exceptions import AlreadyImported

ALIAS = "hyperopt"


def is_hyperopts(module: str) -> bool:
    return module.partition(".")[0] == ALIAS


def own_name(module: str) -> str:
    """This package's counterpart of a module of hyperopt. Any other name stays as it is."""
    return f"hpo_mongo{module.removeprefix(ALIAS)}" if is_hyperopts(module) else module


class _Importer:
    """Gives the very same modules under both names, so that there is one `scope` and one `Trials` class."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not is_hyperopts(name) or importlib.util.find_spec(own_name(name)) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The blank module that Python makes instead takes the alias's `__name__` and `__spec__`, not ours."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(own_name(module.__name__))


_IMPORTER = _Importer()


def is_active() -> bool:
    return _IMPORTER in sys.meta_path


def as_hyperopt() -> None:
    """Make `import hyperopt` and its submodules give this package, here and in the trials that this process queues.

    Call it before anything imports hyperopt.
    """
    if is_active():
        return
    # A None there is how a program pretends that a package is not installed.
    if sys.modules.get(ALIAS) is not None:
        raise AlreadyImported(
            "hyperopt has already been imported, and what imported it would go on using it. "
            "Call hpo_mongo.as_hyperopt() before importing hyperopt or any library that does."
        )
    sys.modules.pop(ALIAS, None)
    sys.meta_path.insert(0, _IMPORTER)


@contextlib.contextmanager
def temporarily() -> Iterator[None]:
    """The alias for one objective, in a process that serves others too."""
    if is_active():
        yield
        return
    hidden = _forget()
    as_hyperopt()
    try:
        yield
    finally:
        sys.meta_path.remove(_IMPORTER)
        _forget()
        sys.modules.update(hidden)


def _forget() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if is_hyperopts(name)}
