"""The best trial by the one ranking, found among a shortlist so that a long history need not be read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hpo_mongo import tables
from hpo_mongo.analysis.records import POINT_FIELDS
from hpo_mongo.analysis.source import Source
from hpo_mongo.analysis.text import counted
from hpo_mongo.documents import JOB_STATE_DONE, STATUS_OK, TrialDoc
from hpo_mongo.exceptions import AllTrialsFailed
from hpo_mongo.history import Outcomes, ranking

_SHORTLIST = 4
_WIDENING = 32


@dataclass(frozen=True)
class Best:
    doc: TrialDoc
    loss: float
    """The mean over the `runs`."""
    runs: int
    feasible: bool


def outcomes_of(docs: list[TrialDoc]) -> Outcomes:
    outcomes = Outcomes()
    outcomes.sync(docs)
    return outcomes


def best_among(source: Source, docs: list[TrialDoc]) -> Best | None:
    outcomes = outcomes_of(docs)
    row = ranking.best(outcomes, source.experiment.fits)
    if row is None:
        return None
    config = outcomes.config_id[row]
    runs = [row] if config < 0 else (outcomes.ok & (outcomes.config_id == config)).nonzero()[0].tolist()
    return Best(docs[row], float(outcomes.loss[runs].mean()), len(runs), not outcomes.violation[runs].any())


def best_feasible(source: Source) -> Best | None:
    if not source.tally.states[JOB_STATE_DONE]:
        return None
    found = _leader(source, replicated=False)
    if source.tally.replicated and (raced := _leader(source, replicated=True)):
        return raced if found is None or (-raced.runs, raced.loss) < (-found.runs, found.loss) else found
    return found


def _leader(source: Source, replicated: bool) -> Best | None:
    n = _SHORTLIST
    while True:
        docs, complete = source.reader.leaders(source.exp_key, n, replicated)
        best = best_among(source, docs)
        if best is not None and best.feasible:
            return best
        if complete:
            return None
        n *= _WIDENING


def describe_best(source: Source) -> dict[str, Any]:
    """The trial that `best_trial` gives, with its point. If none is feasible, it is the one that violates least."""
    succeeded = {"state": JOB_STATE_DONE, "result.status": STATUS_OK}
    best = best_feasible(source) or best_among(source, source.read(succeeded, POINT_FIELDS))
    if best is None:
        counts = [f"{n:,} {tables.STATE_NAMES[state]}" for state, n in sorted(source.tally.states.items())]
        raise AllTrialsFailed(
            f"There is no best trial: none of the {counted(source.tally.total, 'trial')} of {source.exp_key!r} "
            f"has succeeded in its current space{' (' + ', '.join(counts) + ')' if counts else ''}."
        )
    experiment, description = source.experiment, source.experiment.description
    vals = experiment.translate(best.doc)[0]
    values = tables.named_params(experiment, best.doc) if description is None else description.named(vals)
    result = tables.plain_result(best.doc)
    return {
        "tid": best.doc["tid"],
        "loss": best.loss,
        "params": values if description is None else description.point(vals),
        "labels": values,
        "runs": best.runs,
        "feasible": best.feasible,
        **{key: result[key] for key in ("losses", "constraints") if key in result},
    }
