"""The reader of a database. The server counts, sorts and shortlists, so that few documents travel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from bson import MaxKey, MinKey

from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATES, STATUS_OK, TrialDoc
from hpo_mongo.storage.experiment import Experiment
from hpo_mongo.storage.mongo import MongoStore, as_query
from hpo_mongo.storage.mongo_ledger import queue_order
from hpo_mongo.storage.reader import LOSS, Page, Tally
from hpo_mongo.storage.store import Doc, OneOf, Selection, check_format

_BATCH = 1000
_GROUPED_PER_TRIP = 50
_CONFIG = "misc.run.config"
_SUCCEEDED = {"state": JOB_STATE_DONE, "result.status": STATUS_OK, "result.loss": {"$ne": math.nan}}
_RANKED = ("tid", "state", "slot", "result", "misc.vals", "misc.space", "misc.origin", "misc.run")


def _sort_expression(path: tuple[str, ...]) -> Any:
    if path == LOSS:
        return {"$cond": [{"$eq": ["$state", JOB_STATE_DONE]}, "$result.loss", None]}
    *outer, name = path
    if name and "." not in name and not name.startswith("$") and "\0" not in name:
        return "$" + ".".join(path)
    # A label may hold any character, and a path may not.
    pairs = {"$objectToArray": "$" + ".".join(outer)}
    found = {"$filter": {"input": pairs, "cond": {"$eq": ["$$this.k", {"$literal": name}]}}}
    return {"$let": {"vars": {"pair": {"$arrayElemAt": [found, 0]}}, "in": "$$pair.v"}}


def _sort_key(page: Page) -> Any:
    key = _sort_expression(page.path)
    if page.path[:2] == ("misc", "vals"):
        key = {"$arrayElemAt": [key, 0]}
    if page.options:
        branches = [
            {
                "case": {"$eq": ["$misc.space", fingerprint]} if fingerprint else {"$not": "$misc.space"},
                "then": {"$arrayElemAt": [{"$literal": list(options)}, key]},
            }
            for fingerprint, options in page.options.items()
        ]
        key = {"$switch": {"branches": branches, "default": key}}
    # In BSON's order, only NaN and what is null or absent come before every number.
    last = MinKey() if page.descending else MaxKey()
    return {"$let": {"vars": {"key": key}, "in": {"$cond": [{"$gte": ["$$key", -math.inf]}, "$$key", last]}}}


class MongoReader:
    def __init__(self, store: MongoStore) -> None:
        self.store, self.name = store, store.connection.url
        self._run, self._jobs = store.connection.run, store.connection.jobs

    def _aggregate(self, *stages: Doc) -> list[Doc]:
        return self._run(lambda: list(self._jobs.aggregate(list(stages), allowDiskUse=True)))

    def _find(self, query: Doc, fields: Sequence[str] | None, **options: Any) -> list[TrialDoc]:
        projection = None if fields is None else dict.fromkeys(["_id", "slot", *fields], 1)
        return self._run(lambda: list(self._jobs.find(query, projection, **options)))

    def check(self) -> None:
        self.store.connection.check()

    def spaces(self, exp_key: Any) -> set[str | None]:
        files = self.store.blobs.list_files(exp_key, {"role": "internal", "filename": {"$regex": "^space-"}})
        return {None, *(file["filename"].removeprefix("space-") for file in files)}

    def exp_keys(self) -> list[Any]:
        recorded = (record.get("exp_key") for record in self.store.experiments.read({}, ["exp_key"]))
        return sorted({*recorded, *self.store.trials.distinct("exp_key", {})}, key=str)

    def tallies(self, exp_keys: Sequence[Any]) -> list[Tally]:
        tallies, theirs = {key: Tally(key) for key in exp_keys}, {"exp_key": OneOf(exp_keys)}
        for record in self.store.experiments.read(theirs):
            tallies[record.get("exp_key")].record = record
        for state in JOB_STATES:
            for key, n in self._count_by_key(exp_keys, state).items():
                tallies[key].states[state] = n
        if any(tally.record for tally in tallies.values()):
            self._add_details(tallies)
        return list(tallies.values())

    def _count_by_key(self, exp_keys: Sequence[Any], state: int) -> dict[Any, int]:
        """The server counts a stretch of an index far faster than it groups one, but each count is a round trip."""
        query = {"state": state, "exp_key": {"$in": list(exp_keys)}}
        few = _GROUPED_PER_TRIP * len(exp_keys)
        if self._run(lambda: self._jobs.count_documents(query, limit=few + 1)) <= few:
            return self._grouped(query)
        return {key: n for key in exp_keys if (n := self.count(key, {"state": state}))}

    def _grouped(self, query: Doc) -> dict[Any, int]:
        groups = self._aggregate({"$match": query}, {"$group": {"_id": "$exp_key", "n": {"$sum": 1}}})
        return {group["_id"]: group["n"] for group in groups}

    def _add_details(self, tallies: dict[Any, Tally]) -> None:
        """What hyperopt's experiments, which have neither records nor our indexes, cannot hold."""
        started = {"start_point": True, "state": {"$in": [JOB_STATE_DONE, JOB_STATE_ERROR]}, "written_off": None}
        written_off = {"state": JOB_STATE_ERROR, "exp_key": {"$in": list(tallies)}, "written_off": True}
        for query in (started, written_off):
            for key, n in self._grouped(query).items():
                tallies.get(key, Tally(None)).unbudgeted += n
        raced = {"exp_key": OneOf(tallies), "result.status": STATUS_OK, _CONFIG: {"$gte": 0}}
        for key in self.store.trials.distinct("exp_key", raced):
            tallies[key].replicated = True

    def experiment(self, tally: Tally) -> Experiment:
        check_format(tally.record, f"The experiment {tally.exp_key!r}")
        experiment = Experiment(self.store, tally.exp_key)
        experiment.record = tally.record
        return experiment

    def count(self, exp_key: Any, where: Selection) -> int:
        return self.store.trials.count({**where, "exp_key": exp_key})

    def read(self, exp_key: Any, where: Selection, fields: Sequence[str] | None) -> list[TrialDoc]:
        docs = self._find({**as_query(where), "exp_key": exp_key}, fields, batch_size=100_000)
        return sorted(docs, key=queue_order)

    def stream(self, exp_key: Any, page: Page, fields: Sequence[str] | None) -> Iterator[TrialDoc]:
        query = {**as_query(page.where), "exp_key": exp_key}
        if not page.path and not page.skip:
            return itertools.islice(self._walk(query, fields, page), page.limit)
        order = self._sorted_ids(query, page)
        batches = (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))
        return (doc for batch in batches for doc in self.widen(batch, fields))

    def _walk(self, query: Doc, fields: Sequence[str] | None, page: Page) -> Iterator[TrialDoc]:
        """Each batch is a query of its own, so a slow consumer loses no cursor and an outage repeats no trial."""
        direction, beyond = (-1, "$lt") if page.descending else (1, "$gt")
        size = min(page.limit or _BATCH, _BATCH)
        parts: list[tuple[str, Doc]] = [("slot", {"slot": {"$gte": 0}}), ("_id", {"slot": None})]
        parts[1][1]["state"] = query.get("state", {"$in": JOB_STATES})  # only their index holds trials without a slot
        for key, part in parts:
            while docs := self._find({**query, **part}, fields, sort=[(key, direction)], limit=size, batch_size=size):
                yield from docs
                if len(docs) < size:
                    break
                part = {**part, key: {**part.get(key, {}), beyond: docs[-1][key]}}

    def _sorted_ids(self, query: Doc, page: Page) -> list[Doc]:
        direction = -1 if page.descending else 1
        stages: list[Doc] = [{"$match": query}]
        if page.path:
            stages += [{"$project": {"slot": 1, "key": _sort_key(page)}}]
            stages += [{"$sort": {"key": direction, "slot": 1, "_id": 1}}]
        else:
            stages += [{"$project": {"slot": 1}}, {"$sort": {"slot": direction, "_id": direction}}]
        stages += [{"$skip": page.skip}, *([{"$limit": page.limit}] if page.limit else ()), {"$project": {"_id": 1}}]
        return self._aggregate(*stages)

    def widen(self, docs: Sequence[TrialDoc], fields: Sequence[str] | None) -> list[TrialDoc]:
        ids = [doc["_id"] for doc in docs]
        found = {doc["_id"]: doc for doc in self._find({"_id": {"$in": ids}}, fields, batch_size=len(ids))}
        return [found[key] for key in ids if key in found]

    def leaders(self, exp_key: Any, n: int, replicated: bool) -> tuple[list[TrialDoc], bool]:
        query: Doc = {**_SUCCEEDED, "exp_key": exp_key}
        if self.store.connection.is_mock:  # mongomock neither filters nor sorts NaN
            return self.read(exp_key, {"state": JOB_STATE_DONE}, _RANKED), True
        if replicated:
            runs = {"$group": {"_id": f"${_CONFIG}", "runs": {"$sum": 1}, "loss": {"$avg": "$result.loss"}}}
            order = {"$sort": {"runs": -1, "loss": 1, "_id": 1}}
            groups = self._aggregate({"$match": {**query, _CONFIG: {"$gte": 0}}}, runs, order, {"$limit": n})
            configs = {_CONFIG: OneOf([group["_id"] for group in groups])}
            return self.read(exp_key, {**query, **configs}, _RANKED), len(groups) < n
        query |= {_CONFIG: None, "result.constraints": {"$not": {"$gt": 0}}}
        docs = self._find(query, _RANKED, sort=[("result.loss", 1), ("slot", 1), ("_id", 1)], limit=n)
        if len(docs) == n and docs[-1]["result"].get("loss") is None:  # results with only `losses` sort first
            return self.leaders(exp_key, 32 * n, replicated)
        return sorted(docs, key=queue_order), len(docs) < n
