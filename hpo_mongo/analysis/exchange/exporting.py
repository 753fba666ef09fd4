"""Writing trials out, in flat memory."""

from __future__ import annotations

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import Protocol

from hpo_mongo.analysis import records
from hpo_mongo.analysis.exchange.cells import to_cell
from hpo_mongo.analysis.exchange.columns import OPTIONAL, PARAMS, RESULT, header_of
from hpo_mongo.analysis.records import Record
from hpo_mongo.analysis.source import Source
from hpo_mongo.analysis.text import plain
from hpo_mongo.storage.reader import Page
from hpo_mongo.storage.store import Selection
from hpo_mongo.tables import COLUMNS

_FIELDS = (*records.FIELDS, "curve", "start_point", "written_off")


class Sink(Protocol):
    def write(self, text: str, /) -> object: ...


def exported(source: Source, where: Selection) -> Iterator[Record]:
    for doc in source.stream(Page(where), _FIELDS):
        extra = {name: doc["misc"].get(name) if name == "run" else doc.get(name) for name in OPTIONAL}
        yield plain(records.record_of(source.experiment, doc) | {name: it for name, it in extra.items() if it})


def write_jsonl(rows: Iterable[Record], sink: Sink) -> int:
    count = 0
    for row in rows:
        sink.write(json.dumps(row) + "\n")
        count += 1
    return count


def write_csv(rows: Iterable[Record], sink: Sink, labels: Iterable[str]) -> int:
    """The last trial may bring a new column, so the rows wait in a temporary file until the header is known."""
    own = dict.fromkeys(COLUMNS)
    groups = {PARAMS: {label: header_of(PARAMS, label) for label in labels}, RESULT: {}}
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        for row in rows:
            cells = {name: to_cell(it) for name, it in row.items() if it is not None and name not in groups}
            own.update(dict.fromkeys(cells))
            for group, headers in groups.items():
                for name, value in row[group].items():
                    header = headers.get(name) or headers.setdefault(name, header_of(group, name))
                    cells[header] = to_cell(value)
            spool.write(json.dumps(cells) + "\n")
        spool.seek(0)
        optional = [name for name in OPTIONAL if name in own]
        columns = [*COLUMNS, *groups[PARAMS].values(), *groups[RESULT].values(), *optional]
        writer, count = csv.writer(sink), 0
        writer.writerow(map(to_cell, columns))
        for line in spool:
            writer.writerow(map(json.loads(line).get, columns))
            count += 1
    return count
