"""How an evaluation ended."""

from __future__ import annotations

import itertools
import os
import traceback
from dataclasses import dataclass
from pathlib import Path

from hpo_mongo.documents import Result
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.lifecycle import Failure
from hpo_mongo.storage.results import Packed, clean_text

_MESSAGE_LENGTH = 4000
_TRACEBACK_LENGTH = 16_000
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


@dataclass(slots=True)
class Outcome:
    result: Result | Packed | None = None
    failure: Failure | None = None
    duration: float | None = None
    output: str = ""
    points: list[list[float]] | None = None
    """The end of the learning curve, which has not been stored yet."""
    missing_module: str | None = None
    """The package, if the failure is that one could not be found."""


class Declined(Exception):
    """This worker cannot run the objective. The message says what it lacks."""


class Interrupted(BaseException):
    """The attempt was stopped from outside: the worker is shutting down, or has lost the trial."""


def failure_from(error: BaseException) -> Failure:
    report = traceback.TracebackException.from_exception(error)
    # The frames that lead up to the user's own are the same for every error.
    if frames := list(itertools.dropwhile(lambda frame: frame.filename.startswith(_PACKAGE), report.stack)):
        report.stack[:] = frames
    message = clean_text(str(report), _MESSAGE_LENGTH)
    # CUDA libraries each have an exception of their own for this.
    starved = isinstance(error, MemoryError) or "out of memory" in message.lower()
    cause = lifecycle.MEMORY if starved else lifecycle.RAISED
    return Failure(cause, str(type(error)), message, clean_text("".join(report.format()), _TRACEBACK_LENGTH))
