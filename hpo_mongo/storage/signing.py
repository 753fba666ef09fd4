"""Signatures on what will be unpickled, keyed by the HPO_SECRET variable."""

from __future__ import annotations

import hmac
import os

from hpo_mongo.exceptions import BadSignature

SECRET_VARIABLE = "HPO_SECRET"


def has_secret() -> bool:
    return bool(os.environ.get(SECRET_VARIABLE))


def sign(data: bytes) -> str | None:
    if not has_secret():
        return None
    return hmac.digest(os.fsencode(os.environ[SECRET_VARIABLE]), data, "sha256").hex()


def verify(data: bytes, signature: object, what: str) -> bytes:
    """`data`, if this process has no secret or the signature is the secret's."""
    expected = sign(data)
    if expected is None or hmac.compare_digest(expected.encode(), str(signature).encode()):
        return data
    fault = "is not signed" if signature is None else "was altered, or signed with another secret"
    raise BadSignature(f"{what} {fault}, and {SECRET_VARIABLE} is set here, so it is not loaded.")
