"""A whole experiment as a zip file, and back. Bytes are copied as they are: nothing is unpickled or signed anew."""

from __future__ import annotations

import itertools
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import bson

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.storage.blobs import OF_A_TRIAL
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_ledger import MongoLedger
from hpo_mongo.storage.mongo_reader import MongoReader
from hpo_mongo.storage.reader import Page, Tally
from hpo_mongo.storage.store import FORMAT_VERSION, Doc, OneOf, check_format, experiment_selection

_HEADER, _TRIALS, _FILES = "experiment.bson", "trials.bson", "files.bson"
_BATCH = 1000
_DAMAGE = (zipfile.BadZipFile, zlib.error, bson.errors.BSONError, KeyError, EOFError)


@dataclass(frozen=True)
class Copied:
    exp_key: Any
    trials: int
    files: int


def _chunks_of(index: int) -> str:
    return f"chunks/{index}.bson"


def _batches(docs: Iterator[Doc]) -> Iterator[list[Doc]]:
    return iter(lambda: list(itertools.islice(docs, _BATCH)), [])


def dump(reader: MongoReader, tally: Tally, stream: IO[bytes]) -> Copied:
    store = reader.store
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def write(name: str, docs: Iterable[Doc]) -> int:
            with archive.open(name, "w", force_zip64=True) as member:
                return sum(bool(member.write(bson.encode(doc))) for doc in docs)

        write(_HEADER, [{"format": FORMAT_VERSION, "exp_key": tally.exp_key, "record": tally.record}])
        trials = write(_TRIALS, reader.stream(tally.exp_key, Page(), None))
        # After the trials: a file is stored before the trial that names it.
        files = store.blobs.files_of(tally.exp_key)
        write(_FILES, files)
        for index, file in enumerate(files):
            write(_chunks_of(index), _read_chunks(store, file))
    return Copied(tally.exp_key, trials, len(files))


def _read_chunks(store: MongoStore, file: Doc) -> Iterator[Doc]:
    chunks = store.connection.jobs.database["fs.chunks"]
    for n in range(-(-file["length"] // file["chunkSize"])):
        chunk = store.connection.run(partial(chunks.find_one, {"files_id": file["_id"], "n": n}))
        if chunk is None:
            raise InvalidArgument(
                f"The stored file {file.get('filename')!r} is damaged, or was replaced just now. "
                "If trials are running, pause the experiment, let them end and dump it again."
            )
        yield {"n": n, "data": chunk["data"]}


class Dump:
    """An open dump, whose checksums and format have been checked."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        try:
            self._archive = zipfile.ZipFile(stream)
            if (damaged := self._archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            (header,), self.files = self._docs(_HEADER), list(self._docs(_FILES))
            self.exp_key, self.record = header["exp_key"], header["record"]
            for member in (_TRIALS, *map(_chunks_of, range(len(self.files)))):
                self._archive.getinfo(member)
        except (*_DAMAGE, ValueError) as error:
            raise InvalidArgument(f"{name} is not a whole dump, as `hpo dump` writes one: {error}") from None
        check_format(header, name)
        check_format(self.record, f"The experiment in {name}")

    def _docs(self, name: str) -> Iterator[Doc]:
        with self._archive.open(name) as member:
            yield from bson.decode_file_iter(member)

    def trials(self) -> Iterator[Doc]:
        return self._docs(_TRIALS)

    def chunks(self, index: int) -> Iterator[Doc]:
        return self._docs(_chunks_of(index))


def restore(store: MongoStore, source: Dump, exp_key: Any) -> Copied:
    """Put a dump under a key that is not in use. If that fails, what has gone in is taken out again."""
    if store.trials.count({"exp_key": exp_key}) or store.experiments.count(experiment_selection(exp_key)):
        raise InvalidArgument(
            f"The experiment {exp_key!r} exists already. Restore under another --exp-key, or delete it first."
        )
    store.prepare()
    try:
        new_ids = _restore_files(store, source, exp_key)
        if source.record:
            store.experiments.insert([{**source.record, **experiment_selection(exp_key), "exp_key": exp_key}])
        return Copied(exp_key, _restore_trials(store, source, exp_key, new_ids), len(source.files))
    except BaseException:
        MongoLedger(store, exp_key).delete()
        raise


def _restore_files(store: MongoStore, source: Dump, exp_key: Any) -> dict[Any, Any]:
    """Files keep their ids unless those are taken, as they are beside the original. Returns the changed ones."""
    jobs, run, new_ids = store.connection.jobs, store.connection.run, {}
    index, chunks = jobs.database["fs.files"], jobs.database["fs.chunks"]
    if source.files:
        run(lambda: chunks.create_index([("files_id", 1), ("n", 1)], unique=True))
        run(lambda: index.create_index([("filename", 1), ("uploadDate", 1)]))
    for number, file in enumerate(source.files):
        file_id = file["_id"]
        if run(partial(index.count_documents, {"_id": file_id})):
            file_id = new_ids[file["_id"]] = bson.ObjectId()
        tagged = {**file, "_id": file_id, "exp_key": exp_key, "collection": jobs.name}
        if "exp_key" not in file and OF_A_TRIAL.match(file.get("filename") or ""):
            tagged["role"] = "attachment"  # or the key would make it an attachment of the experiment
        # Upserts, so that a retry after a lost reply does no harm.
        run(partial(index.replace_one, {"_id": file_id}, tagged, upsert=True))
        for chunk in source.chunks(number):
            place = {"files_id": file_id, "n": chunk["n"]}
            run(partial(chunks.replace_one, place, {**chunk, **place}, upsert=True))
    return new_ids


def _restore_trials(store: MongoStore, source: Dump, exp_key: Any, new_ids: dict[Any, Any]) -> int:
    batches = _batches(source.trials())
    is_copy = any(store.trials.count({"_id": OneOf([doc["_id"] for doc in batch])}) for batch in batches)
    restored = 0
    for batch in _batches(source.trials()):
        for doc in batch:
            _adapt(doc, exp_key, new_ids, is_copy)
        store.reserve_ids_below(max((doc["tid"] + 1 for doc in batch if isinstance(doc["tid"], int)), default=0))
        if store.trials.insert(batch) < len(batch):
            raise InvalidArgument(f"Another process wrote to the experiment {exp_key!r} while it was being restored.")
        restored += len(batch)
    return restored


def _adapt(doc: Doc, exp_key: Any, new_ids: dict[Any, Any], is_copy: bool) -> None:
    doc["exp_key"] = exp_key
    if is_copy:  # ids and tokens are unique in a collection
        doc["_id"] = bson.ObjectId()
        if "token" in doc:
            doc["token"] = os.urandom(12).hex()
    for part in doc.get("packed") or ():
        if "file" in part:
            part["file"] = new_ids.get(part["file"], part["file"])
    for pair in doc.get("_attachments") or ():
        pair[1] = new_ids.get(pair[1], pair[1])
