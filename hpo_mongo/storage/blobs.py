"""Blobs in GridFS, laid out as hyperopt does: files tagged with `exp_key`, and `_attachments` on a trial."""

from __future__ import annotations

import re
from collections.abc import Iterator, MutableMapping
from functools import partial
from typing import Any

import gridfs
from bson import ObjectId

from hpo_mongo.documents import Result, TrialDoc
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.storage import lifecycle, signing
from hpo_mongo.storage.connection import Connection
from hpo_mongo.storage.results import FIELD_BYTES, PLAIN_BYTES, LazyResult, Packed, Pickled, pack, pickled, unpickled
from hpo_mongo.storage.store import Doc, Table

_CHUNK_BYTES = 4_000_000
OF_A_TRIAL = re.compile("[0-9a-f]{24}_")
"""How hyperopt names a trial's attachment, which has no tag and so looks like one of the experiment without a key."""


def file_ids(fields: Doc) -> set[Any]:
    in_result = {part["file"] for part in fields.get("packed") or () if "file" in part}
    return in_result | {file_id for _, file_id in fields.get("_attachments") or ()}


class GridBlobs:
    def __init__(self, connection: Connection, trials: Table) -> None:
        self._connection, self.trials = connection, trials
        database = connection.jobs.database
        self._index = connection.durable(database["fs.files"])
        if not connection.is_mock:
            # A document that names a file is written later, and must not find that a crash has undone the file.
            database = database.with_options(write_concern=self._index.write_concern)
        self.files = gridfs.GridFS(database)

    def _owned_by(self, exp_key: str | None) -> Doc:
        return {"exp_key": exp_key, "collection": {"$in": [None, self._connection.jobs.name]}}

    def list_files(self, exp_key: str | None, query: Doc) -> list[Doc]:
        query = {**self._owned_by(exp_key), **query}
        return self._connection.run(lambda: list(self._index.find(query).sort("uploadDate", 1)))

    def put(self, exp_key: str | None, name: str, data: bytes, **tags: Any) -> Any:
        tags = {"exp_key": exp_key, "collection": self._connection.jobs.name, "signature": signing.sign(data), **tags}
        tried: list[ObjectId] = []

        def upload() -> Any:
            if tried:  # whatever an interrupted try has left
                self.files.delete(tried[-1])
            tried.append(ObjectId())
            return self.files.put(data, _id=tried[-1], filename=name, chunkSize=_CHUNK_BYTES, **tags)

        return self._connection.run(upload)

    def put_value(self, exp_key: str | None, name: str, value: Any, **tags: Any) -> Any:
        if type(value) is bytes:
            # Unsigned, or setting a tag would turn bytes of unknown origin into a trusted pickle.
            return self.put(exp_key, name, value, signature=None, **tags)
        return self.put(exp_key, name, pickled(value).data, pickled=True, **tags)

    def get(self, file_id: Any, *, runnable: bool = False) -> tuple[bytes, bool]:
        """A file's content, and whether it is a pickled attachment."""

        def download() -> tuple[Any, bytes]:
            file = self.files.get(file_id)
            return file, file.read()

        file, data = self._connection.run(download)
        is_pickled = bool(getattr(file, "pickled", False))
        if runnable or is_pickled:
            signing.verify(data, getattr(file, "signature", None), f"The stored file {file.filename!r}")
        return data, is_pickled

    def remove(self, file_id: Any) -> None:
        self._connection.run(lambda: self.files.delete(file_id))

    def save(self, exp_key: str | None, name: str, data: bytes) -> None:
        found = self.list_files(exp_key, {"filename": name})
        # `load` takes the latest, which a call with another secret may have stored.
        if not found or signing.sign(data) not in (None, found[-1].get("signature")):
            self.put(exp_key, name, data, role="internal")

    def load(self, exp_key: str | None, name: str, *, runnable: bool = False) -> bytes | None:
        found = self.list_files(exp_key, {"filename": name})
        return self.get(found[-1]["_id"], runnable=runnable)[0] if found else None

    def result_fields(self, doc: TrialDoc, result: Result | Packed) -> Doc:
        packed, room = result if isinstance(result, Packed) else pack(result), PLAIN_BYTES
        parts = []
        for key, data in packed.pickles:
            if len(data) <= min(room, FIELD_BYTES):
                parts.append({"key": key, "data": data, "signature": signing.sign(data)})
                room -= len(data)
            else:
                file_id = self.put(doc["exp_key"], f"result-{doc['tid']}", data, role="result")
                parts.append({"key": key, "file": file_id})
        return {"result": packed.plain, "packed": parts} if parts or doc.get("packed") else {"result": packed.plain}

    def _fetch(self, part: Doc) -> bytes:
        if "file" in part:
            return self.get(part["file"], runnable=True)[0]
        return signing.verify(part["data"], part.get("signature"), f"The result's field {part['key']!r}")

    def packed_result(self, doc: TrialDoc) -> Packed:
        return Packed(doc["result"], [(part["key"], self._fetch(part)) for part in doc.get("packed") or ()])

    def make_lazy(self, doc: TrialDoc) -> TrialDoc:
        """Give a document that was just read a result which fetches its pickled fields on demand."""
        if doc.get("packed"):
            doc["result"] = LazyResult(doc["result"], [(p["key"], partial(self._fetch, p)) for p in doc["packed"]])
        return doc

    def attachment_fields(self, doc: TrialDoc, name: str, value: Any) -> Doc:
        file_id = self.put_value(doc["exp_key"], f"attachment-{doc['tid']}", value, role="attachment")
        return {"_attachments": [*(pair for pair in doc.get("_attachments", ()) if pair[0] != name), [name, file_id]]}

    def attachments(self, exp_key: str | None, doc: TrialDoc | None, *, raw: bool = False) -> MutableMapping[str, Any]:
        return _ExperimentFiles(self, exp_key, raw) if doc is None else _TrialFiles(self, doc, raw)

    def discard(self, dropped: Doc, kept: Doc) -> None:
        for file_id in file_ids(dropped) - file_ids(kept):
            self.remove(file_id)

    def files_of(self, exp_key: str | None) -> list[Doc]:
        """All of an experiment's files. hyperopt tags no trial's attachment, so only the trial tells whose it is."""
        files = self.list_files(exp_key, {})
        attached = self.trials.read({"exp_key": exp_key, "_attachments.0": {"$exists": True}}, ["_attachments"])
        untagged = list(set().union(*map(file_ids, attached)) - {file["_id"] for file in files})
        files += self._connection.run(lambda: list(self._index.find({"_id": {"$in": untagged}})))
        if exp_key is not None:
            return files
        others = self.trials.read({"exp_key": {"$ne": None}, "_attachments.0": {"$exists": True}}, ["_attachments"])
        theirs = set().union(*map(file_ids, others))
        return [file for file in files if file["_id"] not in theirs]

    def delete(self, exp_key: str | None) -> None:
        for file in self.files_of(exp_key):
            self.remove(file["_id"])


class _Files(MutableMapping[str, Any]):
    """Attachments by name. Bytes are stored as they are, and anything else is pickled."""

    def __init__(self, blobs: GridBlobs, raw: bool) -> None:
        self._blobs, self._raw = blobs, raw

    def _ids(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getitem__(self, name: str) -> Any:
        data, is_pickled = self._blobs.get(self._ids()[name])
        value = Pickled(data) if is_pickled else data
        return value if self._raw else unpickled(value)

    def __contains__(self, name: object) -> bool:
        return name in self._ids()

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids())

    def __len__(self) -> int:
        return len(self._ids())


class _ExperimentFiles(_Files):
    def __init__(self, blobs: GridBlobs, exp_key: str | None, raw: bool) -> None:
        super().__init__(blobs, raw)
        self._exp_key = exp_key

    def _ids(self) -> dict[str, Any]:
        files = self._blobs.list_files(self._exp_key, {"role": None})
        named = {file["filename"]: file for file in files if file.get("filename") is not None}
        return {name: file["_id"] for name, file in named.items() if "exp_key" in file or not OF_A_TRIAL.match(name)}

    def _remove(self, name: str, keep: Any = None) -> list[Doc]:
        older = self._blobs.list_files(self._exp_key, {"role": None, "filename": name, "_id": {"$ne": keep}})
        for file in older:
            self._blobs.remove(file["_id"])
        return older

    def __setitem__(self, name: str, value: Any) -> None:
        self._remove(name, keep=self._blobs.put_value(self._exp_key, name, value))

    def __delitem__(self, name: str) -> None:
        if not self._remove(name):
            raise KeyError(name)


class _TrialFiles(_Files):
    def __init__(self, blobs: GridBlobs, doc: TrialDoc, raw: bool) -> None:
        super().__init__(blobs, raw)
        self._doc = doc

    def _ids(self) -> dict[str, Any]:
        return dict(self._doc.get("_attachments", ()))

    def _write(self, fields: Doc) -> None:
        trials, before = self._blobs.trials, {"_attachments": self._doc.get("_attachments")}
        if trials.apply(lifecycle.overwrite(trials.identify(self._doc), fields), ()) is None:
            self._blobs.discard(fields, before)
            raise DatabaseError(f"Trial {self._doc['tid']} is no longer in the database.")
        self._doc.update(fields)
        self._blobs.discard(before, fields)

    def __setitem__(self, name: str, value: Any) -> None:
        self._write(self._blobs.attachment_fields(self._doc, name, value))

    def __delitem__(self, name: str) -> None:
        ids = self._ids()
        del ids[name]
        self._write({"_attachments": [list(pair) for pair in ids.items()]})
