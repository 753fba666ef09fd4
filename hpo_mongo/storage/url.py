"""Database addresses: every form that the driver and the worker accept, read without touching the network.

No error here quotes the text that it was given: in a malformed URL, any part may be a piece of the password.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

from hpo_mongo.exceptions import InvalidUrl

URL_VARIABLE = "HPO_MONGO_URL"
DEFAULT_PORT = 27017
DEFAULT_DATABASE = "hyperopt"
DEFAULT_COLLECTION = "jobs"
MASK = "***"

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_SCHEMES = ("mongo", "mongodb", "mongodb+srv", "mongomock")
_HOST = re.compile(r"(?P<name>\[[0-9A-Fa-f:.]+(?:%[\w.]+)?\]|[\w.%~+-]+)(?::(?P<port>[^:]*))?")
_OPTION = re.compile(r"(?P<name>[A-Za-z_][\w.]*)=(?P<value>.*)", re.DOTALL)
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|^authmechanismproperties$")
# Anywhere else, an @ after the host means that an unescaped / or ? cut the password in two.
_FREE_TEXT_OPTION = re.compile(r"appname|authmechanismproperties|readpreferencetags|replicaset|(tls|proxy)[a-z]{4,}")
_PASSWORDLESS_MECHANISMS = ("MONGODB-X509", "GSSAPI", "MONGODB-AWS", "MONGODB-OIDC")


@dataclass(frozen=True, repr=False)
class Address:
    """Where an experiment's trials are kept. Only `uri` and `options` hold secrets."""

    uri: str
    """For `pymongo.MongoClient`."""
    database: str
    collection: str
    mock: str | None
    """The NAME of `mongomock://NAME`."""
    has_password: bool
    options: Mapping[str, str] = field(compare=False)
    """Decoded values by lower-cased name."""
    public: str
    """The URL with its secrets masked."""

    @classmethod
    def parse(cls, text: str | None) -> Address:
        """Read a URL, or the HPO_MONGO_URL variable if `text` is None."""
        parts = _split(_url_in_environment() if text is None else text)
        password = parts.password
        if parts.lacks_password():
            password = _read_password(Path.home() / ".hyperopt")
        return cls(
            uri=parts.uri(password),
            database=parts.database or DEFAULT_DATABASE,
            collection=parts.collection or DEFAULT_COLLECTION,
            mock=parts.hosts if parts.scheme == "mongomock" else None,
            has_password=password is not None,
            options=parts.decoded_options(),
            public=parts.public(),
        )

    def __repr__(self) -> str:
        return self.public


def parse_url(
    url: str, pwfile: str | os.PathLike[str] | None = None
) -> tuple[str, str | None, str | None, str, int, str, str, str | None]:
    """hyperopt's view of a URL: protocol, user, password, first host, its port, database, collection, authSource."""
    parts = _split(url)
    password = _read_password(Path(pwfile)) if pwfile and parts.lacks_password() else parts.password
    host, port = _host_and_port(parts.hosts.split(",")[0])
    database, collection = parts.database or DEFAULT_DATABASE, parts.collection or DEFAULT_COLLECTION
    auth_source = parts.decoded_options().get("authsource")
    return parts.scheme, parts.user, password, host, port or DEFAULT_PORT, database, collection, auth_source


def as_mongo_str(s: str) -> str:
    """Give a bare `host:port/db` the `mongo://` scheme."""
    return s if _SCHEME.match(s) else f"mongo://{s}"


@dataclass(frozen=True, repr=False)
class _Parts:
    """A URL taken apart. `hosts` and `options` are as written; the rest is decoded."""

    scheme: str
    user: str | None
    password: str | None
    hosts: str
    database: str
    collection: str
    options: list[tuple[str, str]]

    def decoded_options(self) -> dict[str, str]:
        return {name.lower(): unquote_plus(value) for name, value in self.options}

    def lacks_password(self) -> bool:
        mechanism = self.decoded_options().get("authmechanism", "").upper()
        needs_one = self.user is not None and self.scheme != "mongomock" and mechanism not in _PASSWORDLESS_MECHANISMS
        return needs_one and self.password is None

    def uri(self, password: str | None) -> str:
        scheme = "mongodb" if self.scheme == "mongo" else self.scheme
        return self._join(scheme, password and _escape(password), [self.database], self.options)

    def public(self) -> str:
        options = [(name, MASK if _SECRET_OPTION.search(name.lower()) else value) for name, value in self.options]
        password = None if self.password is None else MASK
        return self._join(self.scheme, password, [self.database, self.collection], options)

    def _join(self, scheme: str, password: str | None, names: list[str], options: list[tuple[str, str]]) -> str:
        login = "" if self.user is None else _escape(self.user) + ("@" if password is None else f":{password}@")
        # A database that was left out stays out, because naming one changes the default authSource.
        path = "/".join(_escape(name) for name in names if name)
        query = "&".join(f"{name}={value}" for name, value in options)
        return f"{scheme}://{login}{self.hosts}/{path}" + (f"?{query}" if query else "")


def _escape(text: str) -> str:
    return quote(text, safe="")


def _url_in_environment() -> str:
    if not os.environ.get(URL_VARIABLE):
        raise InvalidUrl(f"No database was named: give a URL such as mongo://HOST:27017/DB, or set {URL_VARIABLE}.")
    return os.environ[URL_VARIABLE]


def _malformed(problem: str) -> InvalidUrl:
    return InvalidUrl(
        f"The database URL cannot be read: {problem}. The form is "
        "mongo://[USER[:PASSWORD]@]HOST[:PORT]/DB[/COLLECTION][?OPTIONS], or any mongodb:// or mongodb+srv:// URI. "
        "Percent-encode / ? @ and % in a password (urllib.parse.quote(password, safe=''))."
    )


def _split(text: str) -> _Parts:
    if not isinstance(text, str):
        raise _malformed(f"it is of type {type(text).__name__}, not a string")
    if re.search(r"[\x00-\x1f\ud800-\udfff]", text.strip()):
        raise _malformed("it holds a control character or bytes that are not text")
    scheme, _, rest = as_mongo_str(text.strip()).partition("://")
    scheme = _checked_scheme(scheme.lower())
    rest, _, query = rest.partition("?")
    authority, _, path = rest.partition("/")
    options = _split_options(query)
    if "@" in path:
        raise _malformed("there is an @ after the first /")
    login, at, hosts = authority.rpartition("@")
    user, colon, password = login.partition(":")
    if at and not user:
        raise _malformed("there is no user before the @")
    _check_hosts(scheme, hosts)
    # pymongo reads + as a space, and hyperopt reads it as a plus.
    decode = unquote_plus if scheme.startswith("mongodb") else unquote
    database, collection = _split_path(path)
    return _Parts(
        scheme, decode(user) if at else None, decode(password) if colon else None, hosts, database, collection, options
    )


def _checked_scheme(scheme: str) -> str:
    if scheme in ("mongo+ssh", "ssh+mongo"):
        raise InvalidUrl(
            f"{scheme}:// URLs are not supported. Open the tunnel yourself, with "
            "`ssh -N -L 27018:localhost:27017 HOST`, and use mongo://localhost:27018/DB; "
            "or connect directly with mongodb://HOST/DB?tls=true."
        )
    if scheme not in _SCHEMES:
        raise _malformed(f"its scheme is none of {', '.join(_SCHEMES)}")
    return scheme


def _split_options(query: str) -> list[tuple[str, str]]:
    options = []
    for item in filter(None, query.split("&" if "&" in query else ";")):
        match = _OPTION.fullmatch(item)
        if not match:
            raise _malformed("an option after the ? is not NAME=VALUE")
        if "@" in item and not _FREE_TEXT_OPTION.fullmatch(match["name"].lower()):
            raise _malformed("there is an @ after the first ?")
        options.append((match["name"], match["value"]))
    return options


def _check_hosts(scheme: str, hosts: str) -> None:
    if not hosts:
        raise _malformed("it has no name after mongomock://" if scheme == "mongomock" else "it names no host")
    ports = [_host_and_port(host)[1] for host in hosts.split(",")]
    if scheme == "mongodb+srv" and ports != [None]:
        raise _malformed("mongodb+srv:// takes one host name and no port")


def _host_and_port(host: str) -> tuple[str, int | None]:
    match = _HOST.fullmatch(host)
    if not match:
        raise _malformed("a host is not a name, an IPv4 address, an [IPv6] address or a percent-encoded socket path")
    port = match["port"]
    if port is not None and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise _malformed("a port is not a number from 1 to 65535")
    return unquote(match["name"].strip("[]")), None if port is None else int(port)


def _split_path(path: str) -> tuple[str, str]:
    """The database and the collection, each empty if left out."""
    path = path.removesuffix("/")
    database, _, collection = path.partition("/" if "/" in path else ".")
    if "/" in collection:
        raise _malformed("its path has more parts than /DB/COLLECTION")
    database, collection = unquote(database), unquote(collection)
    if collection and not database:
        raise _malformed("it names a collection but no database")
    if re.search(r'[/\\. "$\x00]', database) or len(database.encode()) > 63:
        raise _malformed('a database name has at most 63 bytes, and no space or any of / \\ . " $')
    if re.search(r"[$\x00]|\.\.|^\.|\.$|^system\.", collection):
        raise _malformed("a collection name has no $ and no empty part between dots, and does not start with 'system.'")
    return database, collection


def _read_password(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidUrl(
            f"The database URL names a user but no password, and {path} cannot be read ({error.strerror}). "
            f"Put the password in that file, or the whole URL in {URL_VARIABLE}."
        ) from None
    return content.decode(errors="replace").rstrip("\r\n")
