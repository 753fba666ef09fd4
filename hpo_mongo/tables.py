"""Trials as flat rows, with decoded parameters. Nothing here unpickles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from hpo_mongo.documents import JOB_STATE_DONE, TrialDoc, error_of, vals_of
from hpo_mongo.storage.experiment import Experiment
from hpo_mongo.storage.results import LazyResult

STATE_NAMES = ("queued", "running", "done", "error", "cancelled")
COLUMNS = ("tid", "state", "status", "loss", "duration", "book_time", "refresh_time", "owner", "error")


def named_params(experiment: Experiment, doc: TrialDoc) -> dict[str, Any]:
    """Each active label with its value, or for a choice its option, in the space that the trial was drawn from."""
    vals, description = vals_of(doc), experiment.describe(doc["misc"].get("space"))
    if description is not None:
        return description.named(vals)
    fitting, fits = experiment.translate(doc)
    return experiment.description.named(fitting) if fits and experiment.description is not None else vals


def plain_result(doc: TrialDoc) -> dict[Any, Any]:
    """A result without its stored objects, for which previews stand in."""
    result: dict[Any, Any] = doc["result"]
    return result.plain if isinstance(result, LazyResult) else result


def outcome_columns(doc: TrialDoc) -> dict[str, Any]:
    """A trial's `COLUMNS`."""
    result, error, owner = plain_result(doc), error_of(doc), doc.get("owner")
    return {
        "tid": doc["tid"],
        "state": STATE_NAMES[doc["state"]],
        "status": result.get("status"),
        "loss": result.get("loss") if doc["state"] == JOB_STATE_DONE else None,
        "duration": doc.get("duration"),
        "book_time": doc.get("book_time"),
        "refresh_time": doc.get("refresh_time"),
        "owner": owner[0] if isinstance(owner, list | tuple) and owner else owner,
        "error": error and f"{error[0]}: {error[1]}",
    }


def trial_rows(experiment: Experiment, docs: Iterable[TrialDoc]) -> Iterator[dict[str, Any]]:
    """`COLUMNS`, then the parameters, then the result's other fields. A name that is taken gets a prefix."""
    labels = {parameter.label for parameter in experiment.description.parameters} if experiment.description else set()
    for doc in docs:
        row = outcome_columns(doc)
        for label, value in named_params(experiment, doc).items():
            row[f"params.{label}" if label in COLUMNS else label] = value
        for key, value in plain_result(doc).items():
            if key != "status" and key != "loss":
                row[f"result.{key}" if key in row or key in labels else key] = value
        yield row
