"""Taking trials into another experiment, in either store, or into another space."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hpo_mongo.documents import DEFAULT_CMD, JOB_STATE_DONE, JOB_STATE_NEW, TrialDoc, origin_of, set_tid, vals_of
from hpo_mongo.storage import snapshot
from hpo_mongo.storage.experiment import recently_described
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.memory import attachment_key
from hpo_mongo.storage.store import Transition

if TYPE_CHECKING:
    from hpo_mongo.space import Space

logger = logging.getLogger(__name__)

# A claim means nothing elsewhere, and the objective stays behind: the next search gives queued trials its own.
_LOCAL_FIELDS = ("token", "heartbeat", "lease", "worker", "objective", "driver", "probe", "avoid")
_RECORD_FIELDS = ("space", "graph", "meta_features")


def carry_over(ledger: Ledger, space: Space) -> None:
    """Go on in `space`, and say how many results an edit has put out of the running."""
    experiment, trials = ledger.experiment, ledger.store.trials
    is_new = experiment.fingerprint != space.fingerprint
    ledger.use(space)
    # hyperopt's trials and hand-made ones name no space. They get this one, so that a later edit is seen as one.
    nameless = [doc for doc in ledger.ended if "space" not in doc["misc"]]
    if points := [doc for doc in nameless if experiment.translate(doc) == (vals_of(doc), True)]:
        for doc in points:
            trials.apply(Transition(trials.identify(doc), {"misc.space": space.fingerprint}, inc={"version": 1}), ())
        ledger.reload()
    done = [doc for doc in ledger.ended if doc["state"] == JOB_STATE_DONE] if is_new else []
    if outside := sum(not experiment.fits(doc) for doc in done):
        logger.warning(
            "%d of the %d earlier results are not points of this space. They count toward max_evals and inform the "
            "search, but none of them can be the best.",
            outside,
            len(done),
        )


def detached(doc: TrialDoc, exp_key: str | None) -> TrialDoc:
    """A copy of a trial for another experiment. Its large results are fetched, and its attachments stay behind."""
    copy = {key: value for key, value in snapshot.portable(doc).items() if key not in _LOCAL_FIELDS}
    return copy | {"exp_key": exp_key, "misc": dict(doc["misc"]), "result": dict(doc["result"])}


def take_in(ledger: Ledger, docs: Iterable[TrialDoc]) -> list[TrialDoc]:
    """Documents that a user inserts, made ready: those that belong to another experiment are copied."""

    def is_foreign(doc: TrialDoc) -> bool:
        # Otherwise it stays the caller's dict, which a framework may go on to edit.
        has_run = ledger.store.shared and doc["state"] != JOB_STATE_NEW
        return has_run or "_id" in doc or doc.get("exp_key") != ledger.exp_key

    ready = [detached(doc, ledger.exp_key) if is_foreign(doc) else doc for doc in docs]
    _keep_spaces(ledger, ready)
    return ready


def _keep_spaces(ledger: Ledger, docs: Sequence[TrialDoc]) -> None:
    """Store the descriptions of the spaces that bare documents name, as far as this process has seen them."""
    experiment = ledger.experiment
    latest = None
    for name in dict.fromkeys(doc["misc"].get("space") for doc in docs):
        if name != experiment.fingerprint and (description := recently_described.get(name)) is not None:
            experiment.save_description(description)
            latest = name
    if latest is not None and experiment.fingerprint is None and not experiment.read().get("space"):
        experiment.update(space=latest)
    for doc in docs:
        # Values in a space that is unknown here say less than the restated ones.
        if "origin" in doc["misc"] and experiment.describe(doc["misc"]["origin"]["space"]) is None:
            doc["misc"] = {key: value for key, value in doc["misc"].items() if key != "origin"}


def copy(source: Ledger, target: Ledger) -> None:
    """Add the trials that `target` lacks. They keep their tids, unless the target has those already."""
    source.experiment.keep_graph()
    for name, data in snapshot.spaces(source, source.docs).items():
        target.store.blobs.save(target.exp_key, name, data)
    record = {**source.experiment.record, "space": source.experiment.fingerprint}
    if record["space"] is not None and target.experiment.fingerprint is None:
        target.experiment.update(**{key: record[key] for key in _RECORD_FIELDS if key in record})
    held = set(map(_mark, target.docs))
    originals = [doc for doc in source.docs if _mark(doc) not in held]
    docs = [detached(doc, target.exp_key) for doc in originals]
    _renumber(docs, target)
    target.insert(docs)
    for position, name, value in _attachments(source, originals):
        target.store.blobs.attachments(target.exp_key, None if position is None else docs[position])[name] = value
    target.reload()


def _mark(doc: TrialDoc) -> tuple[Any, ...]:
    """What a trial and its copies share, whatever their tids."""
    return doc["book_time"], str(doc["result"].get("loss")), frozenset(origin_of(doc)["vals"].items())


def _renumber(docs: Sequence[TrialDoc], target: Ledger) -> None:
    # In memory, experiments share one set of attachments, which goes by tid.
    neighbours = target.docs if target.store.shared else target.store.trials.read({})
    if {doc["tid"] for doc in neighbours}.isdisjoint(doc["tid"] for doc in docs):
        return
    for doc, tid in zip(docs, target.store.allocate_ids(len(docs)), strict=True):
        set_tid(doc, tid)


def _attachments(ledger: Ledger, docs: Sequence[TrialDoc]) -> Iterator[tuple[int | None, str, Any]]:
    """One at a time, each with the position of its trial, or None if it is the experiment's."""
    blobs = ledger.store.blobs
    common = blobs.attachments(ledger.exp_key, None)
    owners: dict[str, list[int]] = defaultdict(list)
    for position, doc in enumerate(docs):
        owners[attachment_key(doc, "")].append(position)
        if doc.get("_attachments") and ledger.store.shared:
            yield from ((position, *item) for item in blobs.attachments(ledger.exp_key, doc).items())
    for key in list(common):
        if key != DEFAULT_CMD[1]:  # the pickled objective of a hyperopt driver
            yield from ((position, name, common[key]) for position, name in _places(key, owners))


def _places(key: Any, owners: Mapping[str, list[int]]) -> Iterable[tuple[int | None, str]]:
    *head, name = str(key).split("::", 2)
    if len(head) != 2 or head[0] != "ATTACH":
        return [(None, key)]
    return [(position, name) for position in owners.get(str(key).removesuffix(name), ())]
