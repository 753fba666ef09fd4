"""Trials that are named on the command line."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from hpo_mongo.analysis.records import tid_forms
from hpo_mongo.analysis.source import Source
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.storage.store import Doc, OneOf
from hpo_mongo.tables import STATE_NAMES


def pick(source: Source, tids: Sequence[str], states: Collection[int], refusal: str) -> Doc:
    """A selection of these trials or, with no tids, of all. Nothing is done unless each is in one of `states`."""
    if not tids:
        return {"exp_key": source.exp_key}
    named = {"tid": OneOf(tid_forms(tids))}
    docs = source.read(named, ("tid", "state"))
    present = {doc["tid"] for doc in docs}
    if missing := [tid for tid in tids if present.isdisjoint(tid_forms([tid]))]:
        raise NotFound(f"The experiment {source.exp_key!r} has no trial {', '.join(missing)}. Nothing was changed.")
    if wrong := [f"Trial {doc['tid']} is {STATE_NAMES[doc['state']]}." for doc in docs if doc["state"] not in states]:
        raise InvalidArgument(f"{' '.join(wrong)} {refusal} Nothing was changed.")
    return {"exp_key": source.exp_key, **named}
