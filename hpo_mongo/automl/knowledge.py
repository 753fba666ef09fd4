"""What other tables have taught: a portfolio for each kind of task, and the best pipelines of each known table."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpo_mongo.automl.bagging import Config
from hpo_mongo.exceptions import InvalidArgument, UnsupportedFormat

FORMAT = 1
SHIPPED = Path(__file__).with_name("knowledge.json")
RECORDS = "automl-knowledge"
"""The experiment, and its one attachment, in which a database keeps the records of its fits."""
MAX_RECORDS = 200
NEIGHBOURS = 3
PORTFOLIO_RUN = 3
SAME_TABLE = 0.15


@dataclass(frozen=True)
class Record:
    """A known table. `kind` is "classification" or "regression"."""

    name: str
    kind: str
    meta_features: dict[str, float]
    best: list[Config]


@dataclass(frozen=True)
class Knowledge:
    portfolios: dict[str, list[Config]]
    records: list[Record]

    @classmethod
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> Knowledge:
        try:
            stored = json.loads(Path(path).read_text(encoding="utf-8"))
            version, pipelines = stored["format"], stored["pipelines"]
            if version <= FORMAT:
                portfolios = {kind: [pipelines[i] for i in order] for kind, order in stored["portfolios"].items()}
                tables = [table | {"best": [pipelines[i] for i in table["best"]]} for table in stored["tables"]]
                return cls(portfolios, [Record(**table) for table in tables])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InvalidArgument(f"{os.fspath(path)} cannot be read as AutoML knowledge: {error!r}") from error
        raise UnsupportedFormat(f"{os.fspath(path)} has format {version}, and this release reads {FORMAT}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Each pipeline is written once, and each entry on a line of its own."""
        index: dict[str, int] = {}

        def numbered(configs: Sequence[Config]) -> list[int]:
            return [index.setdefault(json.dumps(config), len(index)) for config in configs]

        portfolios = json.dumps({kind: numbered(configs) for kind, configs in self.portfolios.items()})
        tables = ",\n".join(json.dumps(asdict(record) | {"best": numbered(record.best)}) for record in self.records)
        pipelines = ",\n".join(index)
        Path(path).write_text(
            f'{{"format": {FORMAT},\n"portfolios": {portfolios},\n'
            f'"pipelines": [\n{pipelines}\n],\n"tables": [\n{tables}\n]}}\n',
            encoding="utf-8",
        )

    def nearest(self, kind: str, features: Mapping[str, float]) -> list[tuple[float, Record]]:
        """The known tables by their mean distance over the meta-features, each in units of its deviation."""
        records = [r for r in self.records if r.kind == kind and r.meta_features.keys() >= features.keys()]
        if not records:
            return []
        known = np.array([[record.meta_features[name] for name in features] for record in records])
        distances = (np.abs(known - list(features.values())) / np.maximum(known.std(axis=0), 0.05)).mean(axis=1)
        return [(float(distances[row]), records[row]) for row in distances.argsort(kind="stable")[:NEIGHBOURS]]

    def starts(self, kind: str, features: Mapping[str, float]) -> Iterator[Config]:
        """Pipelines in the order to try them, with repeats.

        The portfolio leads, because it does better than a table that is merely similar. One that is all but the same,
        such as last week's version of it, goes first.
        """
        portfolio, nearest = iter(self.portfolios.get(kind, ())), self.nearest(kind, features)
        yield from itertools.islice(portfolio, 1)
        if nearest and nearest[0][0] < SAME_TABLE:
            yield from nearest[0][1].best
        for same_rank in itertools.zip_longest(*(record.best for _, record in nearest)):
            for config in filter(None, same_rank):
                yield from itertools.islice(portfolio, PORTFOLIO_RUN)
                yield config
        yield from portfolio


def _attachments(trials: Any) -> Any:
    return trials.view(exp_key=RECORDS, refresh=False).attachments


def recorded_in(trials: Any) -> list[Record]:
    """The fits that were recorded in the store of these trials, under any `exp_key`."""
    return [Record(**fields) for fields in json.loads(_attachments(trials).get(RECORDS, b"[]"))]


def record_in(trials: Any, record: Record) -> None:
    records = [*(other for other in recorded_in(trials) if other.name != record.name), record][-MAX_RECORDS:]
    _attachments(trials)[RECORDS] = json.dumps([asdict(each) for each in records], default=repr).encode()
