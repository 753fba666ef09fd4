"""Who ran what, and when. A blank in a lane is idle time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from hpo_mongo import tables
from hpo_mongo.analysis import records, text
from hpo_mongo.analysis.figures import drawing
from hpo_mongo.analysis.figures.drawing import AMBER, BLUE, GREY, RED, TEAL, Figure, Part
from hpo_mongo.analysis.sample import Sample
from hpo_mongo.documents import JOB_STATE_RUNNING, TrialDoc
from hpo_mongo.exceptions import NotFound
from hpo_mongo.storage.reader import Page

MAX_TRIALS = 1000
_MAX_NAMED = 30
_FIELDS = ("tid", "state", "result.status", "misc.tid", "owner", "book_time", "refresh_time", "heartbeat", "attempts")
_SHARED = ("y", "legendgroup", "customdata", "hovertext", "hoverinfo")
_COLOURS = {"ok": BLUE, "pruned": GREY, "running": TEAL, "retried": AMBER, "fail": "#ec4899", "error": RED}


class _Bar(NamedTuple):
    owner: str
    start: datetime
    end: datetime
    kind: str
    tid: Any
    note: str


def timeline(sample: Sample) -> Figure:
    """The last `MAX_TRIALS` trials, all of them: a sample would show gaps that were not there."""
    source = sample.source
    now = source.reader.store.now() if source.reader.store.shared else None
    docs = source.stream(Page(descending=True, limit=MAX_TRIALS), _FIELDS)
    bars = sorted((bar for doc in docs for bar in _bars(doc, now)), key=lambda bar: bar[:3])
    if not bars:
        raise NotFound("No trial has started yet.")
    lanes, names = _lanes(bars)
    by_kind = defaultdict(list)
    for bar, lane in zip(bars, lanes, strict=True):
        by_kind[bar.kind].append((bar, lane))
    data = [_trace(kind, by_kind[kind]) for kind in dict.fromkeys([*_COLOURS, *by_kind]) if kind in by_kind]
    if retried := by_kind.get("retried"):
        data.append(_crosses(retried))
    ticks = list(names.items())[:: -(-len(names) // _MAX_NAMED)]
    owners: Part = {"tickvals": [lane for lane, _ in ticks], "ticktext": [drawing.words(name) for _, name in ticks]}
    title = "time (UTC)" + (f", for the last {MAX_TRIALS:,} trials" if source.tally.total > MAX_TRIALS else "")
    return drawing.figure(
        data,
        min(700, max(220, 26 * (max(lanes) + 1) + 110)),
        xaxis=drawing.axis(title, type="date"),
        yaxis=drawing.axis("", range=[max(lanes) + 0.6, -0.6], showgrid=False, ticklabelstandoff=6, **owners),
        barmode="overlay",
        showlegend=True,
    )


def _bars(doc: TrialDoc, now: datetime | None) -> Iterator[_Bar]:
    spans = [
        (past.get("owner"), past.get("started"), past.get("ended"), "retried", f"{past['cause']}: {past['detail']}")
        for past in doc.get("attempts", ())
    ]
    row = tables.outcome_columns(doc)
    end = (
        (now or doc.get("heartbeat") or row["refresh_time"])
        if doc["state"] == JOB_STATE_RUNNING
        else row["refresh_time"]
    )
    spans.append((row["owner"], row["book_time"], end, records.kind_of(row), records.kind_of(row)))
    for owner, started, ended, kind, note in spans:
        if isinstance(started, datetime) and isinstance(ended, datetime):
            started, ended = text.naive_utc(started), text.naive_utc(ended)
            yield _Bar(str(owner or "driver"), started, max(started, ended), kind, doc["tid"], note)


def _lanes(bars: list[_Bar]) -> tuple[list[int], dict[int, str]]:
    """A worker gets as many lanes as it ran trials at once. Returns each bar's lane, and each worker's first."""
    lanes: list[int] = []
    names: dict[int, str] = {}
    free_at: list[datetime] = []
    first = 0
    for bar in bars:
        if names.get(first) != bar.owner:
            first = len(free_at)
            names[first] = bar.owner
        lane = next((i for i in range(first, len(free_at)) if free_at[i] <= bar.start), len(free_at))
        free_at[lane : lane + 1] = [bar.end]
        lanes.append(lane)
    return lanes, names


def _crosses(retried: list[tuple[_Bar, int]]) -> Part:
    """A lost attempt ends at its last heartbeat, so its bar may have no length at all."""
    trace = {key: value for key, value in _trace("retried", retried).items() if key in _SHARED}
    marker = {"symbol": "x", "size": 9, "color": AMBER}
    ends = [bar.end.isoformat() for bar, _ in retried]
    return trace | {"type": "scatter", "mode": "markers", "x": ends, "marker": marker, "showlegend": False}


def _trace(kind: str, placed: list[tuple[_Bar, int]]) -> Part:
    bars = [bar for bar, _ in placed]
    lengths = [bar.end - bar.start for bar in bars]
    notes = [
        f"trial {drawing.words(bar.tid)}, {text.span(length.total_seconds())}<br>{drawing.words(bar.note, 80)}"
        for bar, length in zip(bars, lengths, strict=True)
    ]
    colour = _COLOURS.get(kind, GREY)
    red, green, blue = bytes.fromhex(colour[1:])
    return {
        "type": "bar",
        "orientation": "h",
        "name": kind,
        "base": [bar.start.isoformat() for bar in bars],
        "x": [max(length / timedelta(milliseconds=1), 0.5) for length in lengths],
        "y": [lane for _, lane in placed],
        "width": 0.7,
        "legendgroup": kind,
        # The outline tells neighbours apart, and keeps in sight a trial that is shorter than a pixel.
        "marker": {"color": f"rgba({red},{green},{blue},0.55)", "line": {"width": 0.8, "color": colour}},
        "customdata": [text.plain(bar.tid) for bar in bars],
        "hovertext": notes,
        "hoverinfo": "text",
    }
