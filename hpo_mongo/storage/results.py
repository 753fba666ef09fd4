"""Results on their way between processes and into MongoDB.

Each field travels alone, so no field can cost a trial its loss. A small value that BSON gives back
unchanged stays plain. Any other is pickled, and a plain preview stands in for it in the document.
"""

from __future__ import annotations

import contextlib
import logging
import pickle
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from hpo_mongo.documents import Result
from hpo_mongo.exceptions import BadSignature, DatabaseError
from hpo_mongo.storage.unpickling import loads

logger = logging.getLogger(__name__)

FIELD_BYTES = 16_000
PLAIN_BYTES = 64_000
MAX_FIELDS = 1000
_MAX_DEPTH = 20
_MAX_PREVIEW_ITEMS = 32
_ESSENTIAL = ("status", "loss", "losses", "constraints", "step")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Pickled:
    """A value that passes through a process which must not unpickle it."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Packed:
    plain: Result
    pickles: list[tuple[str | None, bytes]] = field(default_factory=list)
    """Pickled dicts, each with the one plain key that it replaces, or None if its keys have no preview."""


def pickled(value: Any) -> Pickled:
    """A value that cannot be pickled becomes a note that says so, since it must not cost a trial its loss."""
    if isinstance(value, Pickled):
        return value
    try:
        return Pickled(cloudpickle.dumps(value))
    except Exception as error:
        logger.warning("An attachment cannot be pickled and is left out: %r", error)
        return Pickled(pickle.dumps(_left_out(value)))


def _left_out(value: Any) -> str:
    return f"<{type(value).__name__} that could not be pickled>"


def unpickled(value: Any) -> Any:
    return loads(value.data) if isinstance(value, Pickled) else value


def clean_text(text: str, limit: int) -> str:
    """Text that BSON can hold. Too long a text loses its middle."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[...]\n{text[-(limit // 2) :]}"
    return text.encode(errors="backslashreplace").decode()


def pack(result: Mapping[Any, Any]) -> Packed:
    packed, nameless, room = Packed({}), {}, PLAIN_BYTES
    for key, value in result.items():
        essential = key in _ESSENTIAL
        if not _is_plain_key(key) or (len(packed.plain) >= MAX_FIELDS and not essential):
            nameless[key] = value
            continue
        size = _plain_size(value, PLAIN_BYTES if essential else min(room, FIELD_BYTES), _MAX_DEPTH)
        if size is not None:
            packed.plain[key], room = value, room - size
        elif (data := _try_pickle(key, value)) is not None:
            packed.plain[key] = _preview(value)
            packed.pickles.append((key, data))
        else:
            packed.plain[key] = _left_out(value)
    if nameless:
        kept = {key: value for key, value in nameless.items() if _try_pickle(key, value) is not None}
        packed.pickles.append((None, cloudpickle.dumps(kept)))
    return packed


def unpack(packed: Packed) -> Result:
    result = dict(packed.plain)
    for key, data in packed.pickles:
        with _or_its_preview(key):
            result.update(loads(data))
    return result


@contextlib.contextmanager
def _or_its_preview(key: str | None) -> Iterator[None]:
    try:
        yield
    except (BadSignature, DatabaseError):
        raise
    except Exception as error:
        logger.warning("The result's field %r cannot be unpickled here and is kept as text: %r", key, error)


def _try_pickle(key: Any, value: Any) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps({key: value}))
    except Exception as error:
        logger.warning("The result's field %r cannot be pickled and is left out: %r", key, error)
        return None


def _is_plain_key(key: Any) -> bool:
    return type(key) is str and len(key) < 500 and key.isprintable() and not key.startswith("$")


def _plain_size(value: Any, room: int, depth: int) -> int | None:
    """Roughly the value's size in BSON, or None if it would not come back unchanged or exceeds `room`."""
    kind, size = type(value), 16
    if kind is str or kind is bytes:
        size += len(value) * (1 if value.isascii() or kind is bytes else 4)
        if size <= room and kind is str and _SURROGATE.search(value):
            return None
    elif (kind is list or kind is dict) and depth:
        if kind is dict and not all(map(_is_plain_key, value)):
            return None
        for item in [*value, *value.values()] if kind is dict else value:
            inner = _plain_size(item, room - size, depth - 1)
            if inner is None:
                return None
            size += inner
    elif not (value is None or kind is float or kind is bool or (kind is int and -(2**31) <= value < 2**31)):
        return None
    return size if size <= room else None


def _preview(value: Any, depth: int = 3) -> Any:
    """What tools that never unpickle show in a value's place."""
    if type(value).__module__ == "numpy" and getattr(value, "size", 1e9) <= _MAX_PREVIEW_ITEMS:
        value = value.tolist()
    if isinstance(value, str):
        return clean_text(str(value), 200)
    if (type(value) is int and abs(value) < 2**63) or _plain_size(value, 1000, depth) is not None:
        return value
    if depth and isinstance(value, list | tuple | dict) and len(value) <= _MAX_PREVIEW_ITEMS:
        if isinstance(value, dict):
            items = {str(key): _preview(item, depth - 1) for key, item in value.items()}
            shown: Any = {key: item for key, item in items.items() if _is_plain_key(key)}
        else:
            shown = [_preview(item, depth - 1) for item in value]
        if _plain_size(shown, 2000, depth) is not None:
            return shown
    return f"<{type(value).__name__}>"


def _after_loading(name: str) -> Callable[..., Any]:
    def method(self: LazyResult, *args: Any, **kwargs: Any) -> Any:
        for operand in (self, *args):
            if isinstance(operand, LazyResult):
                operand.load_all()
        return getattr(dict, name)(self, *args, **kwargs)

    return method


class LazyResult(dict[Any, Any]):
    """A stored result, whose pickled fields are fetched when they are first read."""

    def __init__(self, plain: Result, parts: Sequence[tuple[str | None, Callable[[], bytes]]]) -> None:
        super().__init__(plain)
        self.plain = plain
        self._parts = dict(parts)

    def _load(self, key: str | None) -> None:
        if key in self._parts:
            dict.update(self, loads(self._parts[key]()))
            self._parts.pop(key, None)

    def _load_key(self, key: Any) -> None:
        if dict.__contains__(self, key):
            self._load(key)
        elif key not in _ESSENTIAL:
            self._load(None)

    def load_all(self) -> None:
        for key in list(self._parts):
            with _or_its_preview(key):
                self._load(key)

    def __getitem__(self, key: Any) -> Any:
        self._load_key(key)
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._load_key(key)
        super().__setitem__(key, value)

    def __contains__(self, key: object) -> bool:
        if not dict.__contains__(self, key):
            self._load_key(key)
        return super().__contains__(key)

    def __iter__(self) -> Iterator[Any]:
        # Overriding this also turns off the shortcut by which dict(result) would copy the previews.
        self._load(None)
        return super().__iter__()

    def __len__(self) -> int:
        self._load(None)
        return super().__len__()

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self.items()),)

    def get(self, key: Any, default: Any = None) -> Any:
        self._load_key(key)
        return super().get(key, default)

    def keys(self) -> Any:
        self._load(None)
        return super().keys()


for _name in (
    *("items", "values", "copy", "pop", "popitem", "setdefault", "update", "clear"),
    *("__eq__", "__ne__", "__repr__", "__or__", "__ror__", "__ior__", "__delitem__", "__reversed__"),
):
    setattr(LazyResult, _name, _after_loading(_name))
