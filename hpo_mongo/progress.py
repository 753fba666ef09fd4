"""Progress bars. Each is a context manager of `(initial, total)` that gives an object with `update` and `postfix`."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any


@contextlib.contextmanager
def tqdm_progress_callback(initial: int, total: int) -> Iterator[Any]:
    """A bar on standard output, which what the objective prints scrolls above."""
    from tqdm import TqdmWarning, tqdm

    # In a notebook, this import asks for ipywidgets, which a bar of text does not need.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from tqdm.contrib import DummyTqdmFile

    known_total = None if total >= sys.maxsize else total
    with (
        tqdm(initial=initial, total=known_total, file=sys.stdout, dynamic_ncols=True, unit="trial") as bar,
        contextlib.redirect_stdout(DummyTqdmFile(sys.stdout)),  # type: ignore[type-var]
        contextlib.redirect_stderr(DummyTqdmFile(sys.stderr)),  # type: ignore[type-var]
    ):
        yield bar


@contextlib.contextmanager
def no_progress_callback(initial: int, total: int) -> Iterator[Any]:
    yield SimpleNamespace(update=lambda n: None, postfix=None)


default_callback = tqdm_progress_callback


def chosen(verbose: bool, show_progressbar: Any) -> Any:
    """The bar that these arguments of `fmin` ask for, or None."""
    bar = default_callback if show_progressbar is True else show_progressbar
    return bar if verbose and bar else None
