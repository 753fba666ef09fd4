"""`trials_save_file`."""

from __future__ import annotations

import contextlib
import copy
import io
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from hpo_mongo import alias
from hpo_mongo.documents import TrialDoc
from hpo_mongo.exceptions import HpoError, InvalidArgument
from hpo_mongo.storage.bulk import collector_paused
from hpo_mongo.storage.results import pack, unpack
from hpo_mongo.storage.unpickling import Unpickler

logger = logging.getLogger(__name__)

_SHARE_OF_RUN = 0.02


class _Unpickler(Unpickler):
    """Reads hyperopt's classes as ours, whether or not it is installed."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(alias.own_name(module), name)


def load_trials(path: str | os.PathLike[str]) -> Any:
    """The trials in a saved file, or None if there is no file or it is empty."""
    file = Path(path).expanduser()
    if not file.exists() or not file.stat().st_size:
        return None
    try:
        with file.open("rb") as stream, collector_paused():
            trials = _Unpickler(stream).load()
    except HpoError:
        raise
    except Exception as error:
        raise InvalidArgument(f"{file} cannot be read as saved trials, and is left as it is: {error!r}") from error
    if not hasattr(trials, "_dynamic_trials"):
        raise InvalidArgument(f"{file} holds a {type(trials).__name__}, not trials, and is left as it is.")
    return trials


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, BaseException):
            try:
                copy.copy(obj)
            except TypeError:  # one with arguments of its own can be written but never read, nor then the file
                return str, (repr(obj),)
        return super().reducer_override(obj)


def _pickle(trials: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(trials)
    return buffer.getvalue()


def _dumps(trials: Any) -> bytes:
    try:
        return _pickle(trials)
    except HpoError:
        raise
    except Exception:
        # One result that cannot be pickled must not cost the whole history.
        state = trials.__getstate__()
        docs = state["_dynamic_trials"]
        state["_dynamic_trials"] = [{**doc, "result": unpack(pack(doc["result"]))} for doc in docs]
        state["attachments"] = unpack(pack(state["attachments"]))
        mended = object.__new__(type(trials))
        mended.__setstate__(state)
        return _pickle(mended)


class Saver:
    """Saves what has ended as soon as the run has paid for the last save, and at the end."""

    def __init__(self, trials: Any, path: str | os.PathLike[str]) -> None:
        self._trials, self._path = trials, Path(path).expanduser().resolve()
        self._due, self._behind = 0.0, False
        if not os.access(self._path.parent, os.W_OK):
            raise InvalidArgument(f"trials_save_file cannot be written: {self._path.parent} is no writable folder.")

    def __call__(self, ended: Sequence[TrialDoc]) -> None:
        self._behind |= bool(ended)
        if self._behind and time.monotonic() >= self._due:
            self._behind = False
            try:
                self.save()
            except OSError as error:
                logger.warning("Could not write %s, and will try again: %s", self._path, error)

    def save(self) -> None:
        started = time.monotonic()
        scratch = self._path.with_name(f".{self._path.name}.{os.getpid()}.tmp")
        try:
            with scratch.open("wb") as stream:
                with contextlib.suppress(FileNotFoundError):
                    scratch.chmod(self._path.stat().st_mode)
                stream.write(_dumps(self._trials))
                stream.flush()
                os.fsync(stream.fileno())
            scratch.replace(self._path)
        finally:
            scratch.unlink(missing_ok=True)
            self._due = started + (time.monotonic() - started) / _SHARE_OF_RUN
