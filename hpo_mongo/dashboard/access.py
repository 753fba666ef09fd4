"""Who may look. Without a token, only a browser that was pointed at loopback by name."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import re
from urllib.parse import urlencode

from flask import Flask, abort, redirect, request
from werkzeug.wrappers import Response

from hpo_mongo.exceptions import InvalidArgument

_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_HEADERS = {
    # plotly styles its figures inline, and makes a picture of one through a blob.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guard(app: Flask, host: str, token: str | None) -> None:
    """`host` is the address that the app will listen on."""
    if not token and not is_loopback(host):
        raise InvalidArgument(f"Others can reach {host!r}, so the dashboard needs a token there.")
    app.before_request((lambda: _check_token(token)) if token else _check_host)
    app.after_request(_add_headers)


def _check_host() -> None:
    """A page on another site could otherwise read the dashboard, by pointing its own name at 127.0.0.1."""
    match = _HOST.fullmatch(request.headers.get("Host", ""))
    if match is None or not is_loopback(match["v6"] or match["name"]):
        abort(403, "Without a token, the dashboard answers only to localhost and 127.0.0.1.")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()


def _check_token(token: str) -> Response | None:
    # Cookies ignore ports, so each token has a cookie of its own.
    expected, cookie = _digest(token), f"hpo-{_digest(_digest(token))[:8]}"
    if hmac.compare_digest(_digest(request.args.get("token", "")), expected):
        # Into a cookie, and out of the address bar.
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = redirect(f"?{query}" if query else request.path if request.endpoint else "/")
        response.set_cookie(cookie, expected, httponly=True, samesite="Lax")
        return response
    bearer = _digest(request.headers.get("Authorization", "").removeprefix("Bearer "))
    offered = (bearer, request.cookies.get(cookie, ""))
    if request.endpoint != "static" and not any(hmac.compare_digest(_digest(it), _digest(expected)) for it in offered):
        abort(401, "This dashboard needs its token. Open the address that `hpo dashboard` printed, with ?token=...")
    return None


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
