"""Every error that the package raises on purpose. Each is also the built-in that a caller would catch."""

import contextlib
from collections.abc import Iterator


class HpoError(Exception):
    """The root of the package's errors."""


class BadSearchSpace(HpoError, ValueError):
    """The space cannot be searched as written."""


class DuplicateLabel(BadSearchSpace):
    """Two different nodes share a label."""


class SpaceChanged(BadSearchSpace):
    """Stored trials cannot be carried over to an edited space."""


class SpaceWarning(UserWarning):
    """A space is valid, but probably not what was meant."""


class InvalidArgument(HpoError, ValueError):
    """An option has a value that makes no sense."""


class InvalidTrial(HpoError, ValueError):
    """A trial document or a start point is malformed."""


class InvalidResultStatus(HpoError, ValueError):
    """A result has no status, or an unknown one."""


class InvalidLoss(HpoError, ValueError):
    """A successful result has no loss that converts to a float."""


class InvalidAnnotatedParameter(HpoError, ValueError):
    """With space="annotated", an argument's annotation is not a space."""


class AllTrialsFailed(HpoError):
    """There is no best trial, because none has succeeded."""


class ObjectiveFailed(AllTrialsFailed, RuntimeError):
    """The first trials all raised on workers, so the search was given up."""


class CannotShip(HpoError, TypeError):
    """The objective, or the code that it needs, cannot be sent to a worker."""


class NotProvided(HpoError, NotImplementedError):
    """A part of hyperopt that something else replaces here."""


class MissingExtra(HpoError, ModuleNotFoundError):
    """A feature needs a library that the core install leaves out."""


class AlreadyImported(HpoError, RuntimeError):
    """`as_hyperopt()` came after hyperopt itself was imported."""


class NotFound(HpoError, LookupError):
    """There is no such experiment or trial."""


class InvalidTable(HpoError, ValueError):
    """A file of results cannot be imported."""


class InvalidUrl(HpoError, ValueError):
    """A database address cannot be read."""


class DatabaseError(HpoError, ConnectionError):
    """The database cannot be reached, or refuses this user."""


class MongodNotFound(HpoError, FileNotFoundError):
    """No mongod is installed."""


class UnsupportedFormat(HpoError, ValueError):
    """Stored data was written by a newer release."""


class BadSignature(HpoError, PermissionError):
    """Pickled data is not signed with this process's HPO_SECRET."""


class ReserveTimeout(HpoError, TimeoutError):
    """No trial could be claimed in the time allowed."""


class SearchExhausted(HpoError, LookupError):
    """The optimizer has proposed every point that it has."""


class TrialPruned(BaseException):
    """Raised by `report` to end a trial. It is no `Exception`, so an objective's own handlers let it through."""


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of optional libraries: a missing one is reported with the way to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'In your clone of hpo_mongo, run: pip install ".[{extra}]"'
        raise MissingExtra(f"This needs the package {error.name}. {advice}", name=error.name) from None
