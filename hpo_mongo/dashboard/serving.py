"""The web server."""

from __future__ import annotations

import contextlib
import importlib
import logging
import socket
from collections.abc import Callable, Iterator

import waitress
from flask import Flask

from hpo_mongo.exceptions import InvalidArgument


@contextlib.contextmanager
def listening(app: Flask, host: str, port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address to open, and a function that serves until it is interrupted."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise InvalidArgument(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
    with listener:
        importlib.import_module("hpo_mongo.analysis.importance")  # or the first visitor would wait for scikit-learn
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(app, sockets=[listener], threads=4)
        name = socket.gethostname() if host in ("0.0.0.0", "::", "") else f"[{host}]" if is_v6 else host
        yield f"http://{name}:{listener.getsockname()[1]}/", server.run
