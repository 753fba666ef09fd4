"""`MongoJobs`: hyperopt's handle on a whole collection of trials, whatever their experiment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATE_NEW, JOB_STATE_RUNNING, SONify, TrialDoc
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_ledger import MongoLedger


class MongoJobs:
    """The database behind a `MongoTrials`: its `jobs` collection, `db` and `gfs`.

    It takes a URL or a collection, or hyperopt's six arguments, of which `jobs` implies the others.
    """

    def __init__(
        self,
        db: Any = None,
        jobs: Any = None,
        gfs: Any = None,
        conn: Any = None,
        tunnel: Any = None,
        config_name: str | None = None,
    ) -> None:
        self.store = MongoStore(db if jobs is None else jobs)
        self.jobs = self.collection = self.store.connection.jobs
        self.db, self.gfs = self.jobs.database, self.store.blobs.files
        self.conn = self.db.client

    @classmethod
    def new_from_connection_str(cls, conn_str: str) -> MongoJobs:
        return cls(conn_str)

    def __len__(self) -> int:
        return self.store.trials.count({})

    def __iter__(self) -> Iterator[TrialDoc]:
        return iter(self._read({}))

    def __repr__(self) -> str:
        return f"MongoJobs({self.store.connection.url!r})"

    def _read(self, query: Mapping[str, Any]) -> list[TrialDoc]:
        return [self.store.blobs.make_lazy(doc) for doc in self.store.trials.read(query)]

    def create_indexes(self) -> None:
        self.store.prepare()

    def jobs_queued(self, cursor: bool = False) -> list[TrialDoc]:
        return self._read({"state": JOB_STATE_NEW})

    def jobs_running(self, cursor: bool = False) -> list[TrialDoc]:
        return self._read({"state": JOB_STATE_RUNNING})

    def jobs_complete(self, cursor: bool = False) -> list[TrialDoc]:
        return self._read({"state": JOB_STATE_DONE})

    def jobs_error(self, cursor: bool = False) -> list[TrialDoc]:
        return self._read({"state": JOB_STATE_ERROR})

    def insert(self, job: TrialDoc) -> TrialDoc:
        row = dict(job)
        MongoLedger(self.store, job["exp_key"]).insert([row])
        return self.refresh(row)

    def refresh(self, doc: TrialDoc) -> TrialDoc:
        for stored in self._read({"_id": doc["_id"]}):
            doc.update(stored)
            return doc
        raise DatabaseError(f"Trial {doc.get('tid')} is no longer in the database.")

    def update(self, doc: TrialDoc, dct: Mapping[str, Any]) -> TrialDoc:
        """Set fields of a trial, in the database and in `doc`, so that drivers see the change."""
        fields = {key: SONify(value) for key, value in dct.items() if key not in ("_id", "version", "result")}
        if "result" in dct:
            fields |= self.store.blobs.result_fields(doc, dct["result"])
        self.store.trials.apply(lifecycle.overwrite({"_id": doc["_id"]}, fields), ())
        return self.refresh(doc)

    def delete(self, job: TrialDoc) -> None:
        self.delete_all({"_id": job["_id"]})

    def delete_all(self, cond: dict[str, Any] | None = None) -> None:
        """Delete the trials that match a Mongo query, or all, in every experiment."""
        for exp_key in self.store.trials.distinct("exp_key", cond or {}):
            MongoLedger(self.store, exp_key).delete(cond)

    def delete_all_error_jobs(self) -> None:
        self.delete_all({"state": JOB_STATE_ERROR})

    def attachment_names(self, doc: TrialDoc) -> list[str]:
        return list(self.store.blobs.attachments(doc["exp_key"], doc))

    def get_attachment(self, doc: TrialDoc, name: str) -> Any:
        return self.store.blobs.attachments(doc["exp_key"], doc)[name]

    def set_attachment(self, doc: TrialDoc, blob: Any, name: str) -> None:
        self.store.blobs.attachments(doc["exp_key"], doc)[name] = blob

    def delete_attachment(self, doc: TrialDoc, name: str) -> None:
        del self.store.blobs.attachments(doc["exp_key"], doc)[name]
