"""The dashboard's view of one experiment as a single file, which needs no server and no network."""

from __future__ import annotations

import base64
import hashlib

import numpy as np

from hpo_mongo.analysis import records
from hpo_mongo.analysis.sample import Sample
from hpo_mongo.analysis.source import Source
from hpo_mongo.dashboard import panels
from hpo_mongo.history.outcomes import Rows

MAX_TRIALS = 1000


def render_report(source: Source) -> str:
    sample = Sample(source)
    trials = [records.detail_of(source.experiment, doc) for doc in sample.docs(_listed(sample), None)]
    drawn = {name: panels.drawn(sample, name) for name in panels.PANELS}
    paths = (panels.plotly_script(), panels.FOLDER / "static" / "dashboard.js")
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    template = panels.templates().get_template("report.html")
    return template.render(
        **panels.summary(source),
        source=source.reader.name,
        written=source.reader.store.now(),
        trials=trials,
        labels=records.labels_of(source, trials)[: panels.MAX_LABELS],
        figures=panels.embedded(drawn),
        style=(panels.FOLDER / "static" / "dashboard.css").read_text(encoding="utf-8"),
        scripts=scripts,
        hashes=hashes,
    )


def _listed(sample: Sample) -> Rows:
    """Every trial or, of too many, the best, the last failures and the last of all."""
    outcomes = sample.outcomes
    best = sample.best_of(np.flatnonzero(outcomes.ok), MAX_TRIALS // 4)
    kept = np.union1d(np.union1d(best, sample.incumbents[0][-1:]), np.flatnonzero(outcomes.failed)[-MAX_TRIALS // 10 :])
    rest = np.setdiff1d(np.arange(len(outcomes)), kept)
    return np.union1d(kept, rest[len(kept) - MAX_TRIALS :])
