"""Run an installed mongod on loopback, with its data in a folder."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

import pymongo
from pymongo.errors import ConnectionFailure, OperationFailure

from hpo_mongo.exceptions import DatabaseError, MongodNotFound
from hpo_mongo.storage.url import parse_url

HOST = "127.0.0.1"
USER = "hpo"
INSTALL_HINT = (
    "Install one with `conda install -c conda-forge mongodb` (or `micromamba create -p DIR -c conda-forge mongodb`, "
    "then add DIR/bin to PATH), or see https://www.mongodb.com/docs/manual/installation/."
)

_START_SECONDS = 90.0
_STOP_SECONDS = 30.0
_EXIT_CANNOT_LISTEN = 48
_AUTHENTICATION_FAILED = 18


def find_mongod() -> str:
    """The path of the mongod on PATH."""
    path = shutil.which("mongod")
    if path is None:
        raise MongodNotFound(f"There is no mongod on PATH. {INSTALL_HINT}")
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Tls:
    certificate: Path
    """A PEM file with the server's key and its certificate for 127.0.0.1."""
    authority: Path
    """A PEM file with the certificate that signed it."""


class LocalMongod:
    """A mongod that listens on 127.0.0.1. As a context manager it starts and stops itself.

    `folder` keeps the data, the log and the URL, so a later server on the same folder has the same trials and
    password, and the same port if that is free. `auth` turns authentication on with a generated password; a folder
    that has a password keeps it. A `replica_set` becomes a set of one member, unless `initiate` is false: then the
    caller joins several servers into a set.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        port: int | None = None,
        *,
        auth: bool = False,
        replica_set: str | None = None,
        initiate: bool = True,
        tls: Tls | None = None,
        cache_gb: float | None = 0.25,
        arguments: Sequence[str] = (),
    ) -> None:
        self.folder = Path(folder).absolute()
        self.url_file = self.folder / "url"
        self.log_file = self.folder / "mongod.log"
        self._password: str | None = None
        saved_port = None
        if self.url_file.exists():
            _, _, self._password, _, saved_port, *_ = parse_url(self.url_file.read_text())
        if auth and not self._password:
            self._password = secrets.token_hex(16)
        self.port = port or saved_port or free_port()
        # A replica set's configuration names the port.
        self._port_may_move = not port and not (replica_set and saved_port)
        self._replica_set, self._initiate = replica_set, initiate
        self._tls, self._cache_gb, self._arguments = tls, cache_gb, list(arguments)
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int | None:
        """None unless the server is running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def url(self, database: str = "hpo") -> str:
        """The URL of one database, password included. Drivers, workers and pymongo all take it."""
        return self._url(database, self._password)

    def start(self) -> Self:
        """Start the server, and wait until it takes writes."""
        if self.pid is not None:
            return self
        (self.folder / "data").mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._launch()
            # Saved before the user is made, so that a crash in between cannot lock the owner out.
            _write_private(self.url_file, self.url() + "\n")
            self._prepare()
        except BaseException:
            self.kill()
            raise
        self._port_may_move = False
        return self

    def stop(self) -> None:
        """Shut down cleanly."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        """End the server at once, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        """Stop the server if it runs, and start it at the same URL."""
        self.stop()
        self.start()

    def wait(self) -> int:
        """Block until the server ends, and return its exit code."""
        return self._process.wait() if self._process else 0

    def _url(self, database: str, password: str | None) -> str:
        options = {"authSource": "admin"} if password else {}
        if self._tls:
            options |= {"tls": "true", "tlsCAFile": str(Path(self._tls.authority).absolute())}
        login = f"{USER}:{quote(password, safe='')}@" if password else ""
        return f"mongodb://{login}{HOST}:{self.port}/{database}" + (f"?{urlencode(options)}" if options else "")

    def _command(self) -> list[str]:
        command = [find_mongod(), "--dbpath", str(self.folder / "data"), "--bind_ip", HOST, "--port", str(self.port)]
        command += ["--nounixsocket", "--setParameter", "diagnosticDataCollectionEnabled=false"]
        if self._cache_gb:
            command += ["--wiredTigerCacheSizeGB", str(self._cache_gb)]
        if self._password:
            command += ["--auth"]
        if self._replica_set:
            command += ["--replSet", self._replica_set, "--oplogSize", "128"]
            command += ["--setParameter", "shutdownTimeoutMillisForSignaledShutdown=100"]
        if self._replica_set and self._password:
            _write_private(self.folder / "key", self._password)
            command += ["--keyFile", str(self.folder / "key")]
        if self._tls:
            command += ["--tlsMode", "requireTLS", "--tlsAllowConnectionsWithoutCertificates"]
            command += ["--tlsCertificateKeyFile", str(self._tls.certificate), "--tlsCAFile", str(self._tls.authority)]
        return command + self._arguments

    def _launch(self, attempts: int = 3) -> None:
        command = self._command()
        with self.log_file.open("ab") as log:
            start = log.tell()
            # In its own session, a Ctrl-C reaches the drivers and workers first, and they can hand their trials back.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        # Its own log says when it listens. An answer on the port could come from someone else's server.
        if self._await(lambda: "Waiting for connections" in self._log_since(start)):
            return
        if self._process.returncode != _EXIT_CANNOT_LISTEN:
            lines = self._log_since(start).splitlines()
            severe = [line for line in lines if '"s":"E"' in line or '"s":"F"' in line or not line.startswith("{")]
            raise self._failure("\n".join(severe[:3] or lines[-3:]))
        if not (self._port_may_move and attempts):
            raise DatabaseError(f"mongod cannot listen on {HOST}:{self.port}. Is the port in use?")
        self.port = free_port()
        self._launch(attempts - 1)

    def _log_since(self, start: int) -> str:
        with self.log_file.open("rb") as log:
            log.seek(start)
            return log.read().decode(errors="replace")

    def _failure(self, detail: str) -> DatabaseError:
        return DatabaseError(f"mongod did not start; its log is {self.log_file}.\n{detail}")

    def _await(self, condition: Callable[[], bool]) -> bool:
        """False if the server ends first."""
        deadline = time.monotonic() + _START_SECONDS
        while self.pid is not None:
            if condition():
                return True
            if time.monotonic() > deadline:
                raise self._failure(f"It was not ready after {_START_SECONDS:g} s.")
            time.sleep(0.05)
        return False

    def _client(self, password: str | None) -> pymongo.MongoClient[dict[str, Any]]:
        return pymongo.MongoClient(self._url("admin", password), directConnection=True)

    def _prepare(self) -> None:
        """Form the replica set and make the user. mongod lets loopback do both while it has no user."""
        if self._replica_set and not self._initiate:
            return
        try:
            with self._client(None) as client:
                if self._replica_set and not (self.folder / "initiated").exists():
                    members = [{"_id": 0, "host": f"{HOST}:{self.port}"}]
                    client.admin.command("replSetInitiate", {"_id": self._replica_set, "members": members})
                    (self.folder / "initiated").touch()
                if not self._await(lambda: client.admin.command("hello")["isWritablePrimary"]):
                    raise self._failure("It ended before it took writes.")
                if self._password and not self._can_log_in():
                    client.admin.command("createUser", USER, pwd=self._password, roles=["root"])
        except (ConnectionFailure, OperationFailure) as error:
            raise self._failure(f"It could not be set up: {error}") from error

    def _can_log_in(self) -> bool:
        with self._client(self._password) as client:
            try:
                client.admin.command("ping")
            except OperationFailure as error:
                if error.code != _AUTHENTICATION_FAILED:
                    raise
                return False
        return True


def _write_private(path: Path, text: str) -> None:
    """Replace the file in one step with one that only its owner reads."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)
