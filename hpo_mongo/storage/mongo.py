"""The store behind `MongoTrials`: each transition is one find-and-modify."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from bson import ObjectId
from pymongo import IndexModel, ReturnDocument, errors
from pymongo.collection import Collection

from hpo_mongo.documents import JOB_STATE_NEW
from hpo_mongo.storage.blobs import GridBlobs
from hpo_mongo.storage.bulk import collector_paused
from hpo_mongo.storage.connection import Connection
from hpo_mongo.storage.store import Before, Doc, NoneOf, OneOf, Selection, Transition, utc_now

_DUPLICATE_KEY = 11000
_BATCH = 5000
_LONG_SECONDS = 3600.0
_INDEXES = [
    # The insert allocates the budget: two drivers cannot fill the same slot. hyperopt's trials have no slot.
    IndexModel([("exp_key", 1), ("slot", 1)], unique=True, partialFilterExpression={"slot": {"$gte": 0}}),
    IndexModel([("exp_key", 1)]),
    IndexModel([("state", 1), ("exp_key", 1), ("slot", 1)]),
    # A claim that is retried, or that arrives late, cannot take a second trial.
    IndexModel([("token", 1)], unique=True, sparse=True),
    IndexModel([("reopened", 1), ("exp_key", 1)], partialFilterExpression={"reopened": True}),
    # For `hpo status`. A trial enters each at most once, so claims and heartbeats pay nothing for them.
    IndexModel(
        [("exp_key", 1), ("misc.run.config", 1), ("result.loss", 1), ("slot", 1), ("_id", 1)],
        partialFilterExpression={"result.status": "ok"},
    ),
    IndexModel([("start_point", 1)], partialFilterExpression={"start_point": True}),
]


def as_query(selection: Selection) -> Doc:
    query = dict(selection)
    for field, test in selection.items():
        if isinstance(test, OneOf):
            query[field] = {"$in": list(test.values)}
        elif isinstance(test, NoneOf):
            query[field] = {"$nin": list(test.values)}
        elif isinstance(test, Before):
            query[field] = {"$lt": test.time}
    return query


def _update(transition: Transition) -> Doc:
    operators = {
        "$set": transition.set,
        "$unset": dict.fromkeys(transition.unset, ""),
        "$inc": transition.inc,
        "$push": transition.push,
        "$currentDate": dict.fromkeys(transition.stamp, True),
    }
    return {operator: fields for operator, fields in operators.items() if fields}


def _projection(fields: Sequence[str] | None) -> dict[str, int] | None:
    return None if fields is None else dict.fromkeys(["_id", *fields], 1)


class MongoTable:
    def __init__(self, connection: Connection, collection: Collection[Any]) -> None:
        self._connection = connection
        self.collection, self._durable = collection, connection.durable(collection)

    def insert(self, docs: Sequence[Doc]) -> int:
        ids = [doc.setdefault("_id", ObjectId()) for doc in docs]
        # A driver proposes anew what a crash takes from the queue. Nobody could make up a known or an asked trial.
        collection = self.collection if all(doc.get("state") == JOB_STATE_NEW for doc in docs) else self._durable

        def call() -> int:
            done = 0
            while done < len(docs):
                try:
                    collection.insert_many(docs[done:], ordered=True)
                    return len(docs)
                except errors.BulkWriteError as error:
                    if [fault["code"] for fault in error.details["writeErrors"]] != [_DUPLICATE_KEY]:
                        raise
                # The slot is another driver's, or this one's own from a try whose reply was lost.
                before, done = done, self.collection.count_documents({"_id": {"$in": ids}})
                if done == before:
                    break
            return done

        return self._connection.run(call)

    def apply(self, transition: Transition, fields: Sequence[str] | None = None) -> Doc | None:
        collection = self._durable if transition.durable else self.collection
        query, tries = as_query(transition.expect), itertools.count()
        options: Doc = {"projection": _projection(fields), "return_document": ReturnDocument.AFTER}
        oldest_first = [("slot", 1)] if "exp_key" in query and "state" in query else None

        def call() -> Doc | None:
            uncertain, doc = next(tries) > 0, None
            try:
                doc = collection.find_one_and_update(
                    query, _update(transition), sort=oldest_first, upsert=transition.upsert, **options
                )
            except errors.DuplicateKeyError:
                uncertain = True
            if doc is None and uncertain and transition.proof is not None:
                # A write, not a read, so that the answer waits for the write concern.
                doc = collection.find_one_and_update(as_query(transition.proof), {"$inc": {"version": 0}}, **options)
            return doc

        return self._connection.run(call)

    def apply_all(self, transition: Transition) -> int:
        query, update = as_query(transition.expect), _update(transition)
        return self._connection.run(lambda: self._durable.update_many(query, update).matched_count, _LONG_SECONDS)

    def read(self, selection: Selection, fields: Sequence[str] | None = None) -> list[Doc]:
        query, projection = as_query(selection), _projection(fields)

        def call() -> list[Doc]:
            cursor = self.collection.find(query, projection, batch_size=_BATCH)
            docs = list(itertools.islice(cursor, _BATCH))
            if len(docs) == _BATCH:
                with collector_paused():
                    docs += cursor
            return docs

        return self._connection.run(call)

    def latest(self, selection: Selection, n: int, fields: Sequence[str]) -> list[Doc]:
        query, projection = {**as_query(selection), "slot": {"$gte": 0}}, _projection(fields)
        options: Doc = {"sort": [("slot", -1)], "limit": n, "batch_size": n}
        return self._connection.run(lambda: list(self.collection.find(query, projection, **options)))

    def count(self, selection: Selection) -> int:
        return self._connection.run(lambda: self.collection.count_documents(as_query(selection)))

    def size(self) -> int:
        return self._connection.run(self.collection.estimated_document_count)

    def distinct(self, field: str, selection: Selection) -> list[Any]:
        if self._connection.is_mock:  # mongomock leaves None out
            return list({doc.get(field): None for doc in self.read(selection, [field])})
        return self._connection.run(lambda: self.collection.distinct(field, as_query(selection)))

    def delete(self, selection: Selection) -> int:
        return self._connection.run(lambda: self._durable.delete_many(as_query(selection)).deleted_count, _LONG_SECONDS)

    def identify(self, doc: Doc) -> Selection:
        return {"_id": doc["_id"]}


class MongoStore:
    shared = True

    def __init__(self, target: str | Collection[Any] | None) -> None:
        self.connection = Connection(target)
        jobs = self.connection.jobs
        self.trials = MongoTable(self.connection, jobs)
        self.experiments, self.presence, self.clock = (
            MongoTable(self.connection, jobs.database[f"{jobs.name}.{name}"])
            for name in ("experiments", "presence", "clock")
        )
        self._counter = MongoTable(self.connection, jobs.database["job_ids"])
        self.blobs = GridBlobs(self.connection, self.trials)
        self._prepared = False
        self._ids_given = 0

    @property
    def give_up_at(self) -> float | None:
        return self.connection.give_up_at

    @give_up_at.setter
    def give_up_at(self, deadline: float | None) -> None:
        self.connection.give_up_at = deadline

    def allocate_ids(self, n: int) -> list[int]:
        """Tids from hyperopt's counter, of which a database has one. A lost reply only leaves a gap."""
        given = self._ids_given
        while (counter := self._counter.apply(Transition({"a": 0}, inc={"last_id": n}))) is None:
            self._counter.insert([{"_id": "tids", "a": 0, "last_id": 0}])
        first = counter["last_id"] - n
        if first < given:  # the counter is not journaled, and a crash has turned it back
            self._raise_counter(given)
            return self.allocate_ids(n)
        self._ids_given = first + n
        return list(range(first, first + n))

    def reserve_ids_below(self, limit: int) -> None:
        """Keep the counter ahead of tids that came from elsewhere."""
        self.allocate_ids(0)
        self._raise_counter(limit)

    def _raise_counter(self, limit: int) -> None:
        counter = self._counter.collection
        self.connection.run(lambda: counter.update_one({"a": 0}, {"$max": {"last_id": limit}}))

    def now(self) -> datetime:
        if self.connection.is_mock:
            return utc_now()
        time: datetime = self.connection.run(lambda: self.connection.jobs.database.command("hello"))["localTime"]
        return time

    def prepare(self) -> None:
        if self._prepared:
            return
        jobs = self.connection.jobs
        if self.connection.is_mock:
            # mongomock uses an index only to refuse duplicates, and ignores its filter while building it.
            with contextlib.suppress(errors.DuplicateKeyError):
                options = dict(_INDEXES[0].document)
                self.connection.run(lambda: jobs.create_index(list(options.pop("key").items()), **options))
        else:
            self.connection.run(lambda: jobs.create_indexes(_INDEXES), _LONG_SECONDS)
        self._prepared = True
