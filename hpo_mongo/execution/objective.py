"""An objective in the store: published once by a driver under its content hash, and fetched once by each worker."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import platform
import shutil
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo_mongo import alias
from hpo_mongo.exceptions import BadSignature, UnsupportedFormat
from hpo_mongo.execution.lifeline import Lifeline
from hpo_mongo.execution.outcome import Declined
from hpo_mongo.storage import signing
from hpo_mongo.storage.store import FORMAT_VERSION, Store, check_format

logger = logging.getLogger(__name__)

_NOTABLE_BYTES = 20_000_000
_OBJECTIVES_KEPT = 16


def _python() -> str:
    return "{} {}.{}".format(platform.python_implementation(), *platform.python_version_tuple())


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    memory: int | None = None

    def __bool__(self) -> bool:
        return self.seconds is not None or self.memory is not None


@dataclass(frozen=True)
class Manifest:
    """What a worker must know before it unpickles anything. Plain data."""

    format: int
    python: str
    signed: bool
    payload: str
    code: str
    modules: list[str]
    packages: list[str]
    workdir: str | None
    seconds: float | None
    memory: int | None
    as_hyperopt: bool = False
    """The driver has called `as_hyperopt()`."""
    log_level: int = logging.WARNING
    """Of the driver's root logger."""

    @property
    def limits(self) -> Limits:
        return Limits(self.seconds, self.memory)


def _save(store: Store, exp_key: str | None, data: bytes) -> str:
    digest = hashlib.sha256(data).hexdigest()
    store.blobs.save(exp_key, f"objective-{digest}", data)
    return digest


def publish(store: Store, exp_key: str | None, domain: Any, limits: Limits, exclude: Sequence[str] = ()) -> str:
    """Store a domain with the user's modules that it needs. Returns the name that its trials carry."""
    from hpo_mongo.execution import shipping

    shipment = shipping.dumps(domain, exclude, local=not store.shared)
    if shipment.modules and store.shared:
        logger.warning("Sending these modules to the workers: %s.", ", ".join(sorted(shipment.modules)))
    if len(shipment.payload) > _NOTABLE_BYTES:
        size = len(shipment.payload) / 1e6
        logger.warning("The objective with the data that it captures is %.0f MB. Each worker fetches it once.", size)
    manifest = Manifest(
        format=FORMAT_VERSION,
        python=_python(),
        signed=signing.has_secret(),
        payload=_save(store, exp_key, shipment.payload),
        code=_save(store, exp_key, shipment.archive()),
        modules=sorted(shipment.modules),
        packages=sorted(shipment.packages),
        workdir=domain.workdir,
        seconds=limits.seconds,
        memory=limits.memory,
        as_hyperopt=alias.is_active(),
        log_level=logging.getLogger().level,
    )
    return _save(store, exp_key, json.dumps(dataclasses.asdict(manifest)).encode())


@dataclass(frozen=True)
class Objective:
    """An objective that has been checked and copied to this node."""

    name: str
    manifest: Manifest
    folder: Path

    @property
    def payload_file(self) -> Path:
        return self.folder / "payload"

    @property
    def code_file(self) -> Path:
        return self.folder / "code"


class Objectives:
    """A worker's copies of objectives. They are kept on disk, so that a new child needs no download."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Objective] = {}
        self._lock = threading.Lock()
        self._folder: tuple[str, Lifeline] | None = None

    def scratch(self) -> Path:
        """A new private folder, which goes when the worker does."""
        if self._folder is None:
            path = tempfile.mkdtemp(prefix="hpo-worker-")
            self._folder = path, Lifeline.removing(path)
        Path(self._folder[0]).mkdir(mode=0o700, exist_ok=True)  # nodes clean their temporary folders
        return Path(tempfile.mkdtemp(dir=self._folder[0]))

    def get(self, exp_key: str | None, name: str, *, on_disk: bool = False) -> Objective:
        """`on_disk` makes sure that the files are still there."""
        known = self._known.get(name)
        if known is not None and not on_disk:
            return known
        with self._lock:
            known = self._known.pop(name, None)
            if known is None or not known.payload_file.exists():
                try:
                    known = self._fetch(exp_key, name)
                except (BadSignature, UnsupportedFormat) as error:
                    raise Declined(str(error)) from None
            self._known[name] = known
            if len(self._known) > _OBJECTIVES_KEPT:
                shutil.rmtree(self._known.pop(next(iter(self._known))).folder, ignore_errors=True)
            return known

    def _load(self, exp_key: str | None, digest: str) -> bytes:
        data = self._store.blobs.load(exp_key, f"objective-{digest}", runnable=True)
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise Declined("its stored objective is missing or was altered")
        return data

    def _fetch(self, exp_key: str | None, name: str) -> Objective:
        fields = json.loads(self._load(exp_key, name))
        check_format(fields, "The objective")
        manifest = Manifest(**{f.name: fields[f.name] for f in dataclasses.fields(Manifest) if f.name in fields})
        if manifest.python != _python():
            raise Declined(f"it runs {_python()}, and the objective was pickled by {manifest.python}")
        if manifest.signed and not signing.has_secret():
            raise Declined(f"{signing.SECRET_VARIABLE} is set for the driver but not here")
        payload = self._load(exp_key, manifest.payload)
        code = self._load(exp_key, manifest.code)
        try:
            objective = Objective(name, manifest, self.scratch())
            objective.code_file.write_bytes(code)
            objective.payload_file.write_bytes(payload)
        except OSError as error:
            raise Declined(f"it cannot write to its temporary folder: {error}") from None
        return objective

    def close(self) -> None:
        if self._folder is not None:
            self._folder[1].cut()
        self._known, self._folder = {}, None
