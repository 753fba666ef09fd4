"""Opening a MongoDB collection, and riding out outages."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import pymongo
from bson import DEFAULT_CODEC_OPTIONS
from pymongo import errors
from pymongo.collection import Collection
from pymongo.read_concern import ReadConcern

from hpo_mongo.exceptions import DatabaseError, InvalidUrl
from hpo_mongo.storage.url import Address

logger = logging.getLogger(__name__)
T = TypeVar("T")

START_SECONDS = 4.0
PATIENCE_SECONDS = 30.0
# Short, so that a frozen server is noticed and the call moves to the next primary. The URL's own values win.
_TIMEOUTS_MS = {"serverSelectionTimeoutMS": 2000, "connectTimeoutMS": 5000, "socketTimeoutMS": 10_000}
_AUTHENTICATION_FAILED, _UNAUTHORIZED = 18, 13
# The server is shutting down, stepping down or out of time, or lost a cursor in doing so.
_PASSING_CODES = {6, 7, 24, 43, 50, 64, 89, 91, 112, 133, 134, 175, 189, 202, 211, 237, 262, 276}
_PASSING_CODES |= {9001, 10107, 11600, 11601, 11602, 13435, 13436}
_TRY_SECONDS = 5.0

_mock_clients: dict[str, Any] = {}
_mock_lock = threading.RLock()  # mongomock is not atomic across threads


def _is_passing(error: errors.PyMongoError) -> bool:
    if isinstance(error, errors.BulkWriteError):
        codes = {fault["code"] for fault in error.details.get("writeErrors", ())}
        return bool(error.details.get("writeConcernErrors") or codes & _PASSING_CODES)
    passing_code = isinstance(error, errors.OperationFailure) and error.code in _PASSING_CODES
    labelled = any(map(error.has_error_label, ("RetryableError", "RetryableWriteError")))
    return passing_code or labelled or isinstance(error, errors.ConnectionFailure) or error.timeout


def _open(address: Address) -> Collection[Any]:
    if address.mock is not None:
        import mongomock

        client = _mock_clients.setdefault(address.mock, mongomock.MongoClient())
    else:
        defaults: dict[str, Any] = {k: v for k, v in _TIMEOUTS_MS.items() if k.lower() not in address.options}
        try:
            client = pymongo.MongoClient(address.uri, **defaults)
        except (errors.ConfigurationError, ValueError, OSError) as error:
            raise InvalidUrl(f"Cannot use {address}: {error}") from None
    collection: Collection[Any] = client[address.database][address.collection]
    return collection


def _longest_call(client: pymongo.MongoClient[Any]) -> float:
    """How long one call can block under the client's own timeouts. pymongo tries twice."""
    pool = client.options.pool_options
    waits = client.options.server_selection_timeout, pool.connect_timeout, pool.socket_timeout
    return 2 * sum(wait or math.inf for wait in waits)


class Connection:
    """A collection, with the one retry loop that every call to its database goes through."""

    def __init__(self, target: str | Collection[Any] | None) -> None:
        self.address = Address.parse(target) if target is None or isinstance(target, str) else None
        jobs: Any = target if self.address is None else _open(self.address)
        self.is_mock = type(jobs).__module__.startswith("mongomock")
        if not hasattr(type(jobs), "find_one_and_update"):
            raise InvalidUrl(
                f"Expected a URL or a collection, such as client.db.jobs, but got a {type(jobs).__name__}."
            )
        if self.is_mock:
            from mongomock.gridfs import enable_gridfs_integration

            enable_gridfs_integration()  # type: ignore[no-untyped-call]
        self.jobs: Collection[Any] = self._configured(jobs)
        self.give_up_at: float | None = None
        self.outages = 0
        self._down, self._noted = False, -math.inf
        self._longest_call = 0.0 if self.is_mock else _longest_call(jobs.database.client)
        try:
            self.check()
        except DatabaseError:
            self.close()
            raise

    def _configured(self, jobs: Collection[Any]) -> Collection[Any]:
        """Whatever the URL asks for, a queue needs fresh reads, acknowledged writes and plain documents."""
        if self.is_mock:
            return jobs
        concern = pymongo.WriteConcern(w=1) if not jobs.write_concern.acknowledged else jobs.write_concern
        options = DEFAULT_CODEC_OPTIONS, pymongo.ReadPreference.PRIMARY, concern, ReadConcern("local")
        return jobs.database.with_options(*options)[jobs.name]

    def durable(self, collection: Collection[Any]) -> Collection[Any]:
        """The collection with writes that outlast a crash and, unless the URL sets `w`, a failover."""
        if self.is_mock:
            return collection
        concern = {"w": "majority", **collection.write_concern.document, "j": True}
        concern.pop("fsync", None)
        return collection.with_options(write_concern=pymongo.WriteConcern(**concern))

    @property
    def url(self) -> str:
        """What a worker needs to get here, without the password."""
        if self.address is not None:
            return self.address.public
        path = f"{self.jobs.database.name}/{self.jobs.name}"
        if self.is_mock:
            return f"mongomock://{path}"
        hosts = ",".join(f"{host}:{port}" for host, port in sorted(self.jobs.database.client.nodes))
        return f"mongodb://{hosts}/{path}"

    def check(self) -> None:
        """One short try, which does not wait for an outage to end."""
        try:
            with pymongo.timeout(START_SECONDS):
                self.jobs.find_one({}, {"_id": 1})
        except errors.PyMongoError as error:
            raise self._explain(error) from None

    def _explain(self, error: errors.PyMongoError) -> DatabaseError:
        code = getattr(error, "code", None)
        if code == _AUTHENTICATION_FAILED:
            return DatabaseError(f"Authentication failed at {self.url}: wrong user name, password or authSource.")
        if code == _UNAUTHORIZED:
            return DatabaseError(
                f"Not authorized at {self.url}. Give the name and password of a user with the readWrite role "
                "(read is enough to look)."
            )
        reason = str(error).split(" (configured timeouts")[0].split(", Timeout:")[0]
        if _is_passing(error):
            return DatabaseError(f"Cannot reach MongoDB at {self.url}. Check the address, and that it runs: {reason}")
        return DatabaseError(f"MongoDB at {self.url} refused a request: {reason}")

    def run(self, call: Callable[[], T], seconds: float | None = None) -> T:
        """Repeat `call`, which must be safe to repeat, until the server answers. `seconds` allows it longer."""
        started, overruns = time.monotonic(), 0
        while True:
            tried = time.monotonic()
            try:
                if seconds is not None:  # pymongo would also spend all that time waiting for a server
                    with self._guard(None, 0):
                        self.jobs.database.command("ping")
                with self._guard(seconds, overruns):
                    answer = call()
            except errors.DuplicateKeyError:
                raise
            except errors.PyMongoError as error:
                deadline = started + PATIENCE_SECONDS if self.give_up_at is None else self.give_up_at
                if not _is_passing(error) or time.monotonic() >= deadline:
                    raise self._explain(error) from None
                overran = error.timeout and not isinstance(error, errors.ServerSelectionTimeoutError)
                overruns = min(overruns + 1, 5) if overran else 0
                self.outages += 1
                if self._is_news(True, tried):
                    logger.warning("Lost the connection to MongoDB at %s; waiting for it to return.", self.url)
                time.sleep(0.1)
            else:
                if self._is_news(False, tried):
                    logger.warning("MongoDB is back.")
                return answer

    def _is_news(self, down: bool, tried: float) -> bool:
        """A try that began before another thread's news tells nothing newer."""
        if down == self._down or tried < self._noted:
            return False
        self._down, self._noted = down, time.monotonic()
        return True

    def _guard(self, seconds: float | None, overruns: int) -> AbstractContextManager[Any]:
        """A try must end by the deadline. One that ran out of time may just be large, so the next gets longer."""
        if self.is_mock:
            return _mock_lock
        remaining = math.inf if self.give_up_at is None else self.give_up_at - time.monotonic()
        if seconds is None and not overruns and remaining >= self._longest_call:
            return contextlib.nullcontext()
        return pymongo.timeout(max(0.2, min(remaining, seconds or _TRY_SECONDS * 4**overruns)))

    def close(self) -> None:
        """Close the client, if it was opened here."""
        if self.address is not None and not self.is_mock:
            self.jobs.database.client.close()
