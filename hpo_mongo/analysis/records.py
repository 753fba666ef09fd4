"""Trials as plain records with decoded parameters, one by one or as a filtered and sorted list."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from hpo_mongo import tables
from hpo_mongo.analysis import text
from hpo_mongo.analysis.source import Source
from hpo_mongo.documents import JOB_STATE_DONE, STATUS_FAIL, STATUS_OK, STATUS_PRUNED, TrialDoc
from hpo_mongo.exceptions import InvalidArgument, NotFound
from hpo_mongo.storage.experiment import Experiment
from hpo_mongo.storage.reader import LOSS, Page
from hpo_mongo.storage.store import OneOf, Selection

Record = dict[str, Any]

POINT_FIELDS = ("tid", "state", "result", "misc.vals", "misc.space", "misc.origin", "misc.run")
FIELDS = (*POINT_FIELDS, "misc.error", "error", "duration", "book_time", "refresh_time", "owner")
RESULT_KINDS = (STATUS_OK, STATUS_FAIL, STATUS_PRUNED)
KINDS = (*tables.STATE_NAMES, *RESULT_KINDS)
"""What trials can be filtered by: a state, or the status of a finished trial."""

_PATHS = {name: (name,) for name in tables.COLUMNS} | {"loss": LOSS, "status": ("result", "status")}
_DETAILS = ("attempts", "cause", "traceback", "output", "curve")
_FLAGS = ("start_point", "written_off", "external")
_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.*)", re.DOTALL)
_ORDERINGS: dict[str, Any] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def record_of(experiment: Experiment, doc: TrialDoc) -> Record:
    """`tables.COLUMNS`, then `params`, and the other fields of the `result`."""
    extra = {key: value for key, value in tables.plain_result(doc).items() if key not in ("status", "loss")}
    columns = tables.outcome_columns(doc)
    columns["error"] = columns["error"] and text.error(columns["error"])
    return {**columns, "params": tables.named_params(experiment, doc), "result": extra}


def kind_of(record: Record) -> str:
    """One word for how a trial stands."""
    return str(record["status"] if record["state"] == "done" and record["status"] in RESULT_KINDS else record["state"])


def detail_of(experiment: Experiment, doc: TrialDoc) -> Record:
    record = record_of(experiment, doc) | {name: doc.get(name) for name in _DETAILS}
    return record | {
        "attempts": record["attempts"] or [],
        "run": doc["misc"].get("run"),
        "attachments": [name for name, _ in doc.get("_attachments") or ()],
        **{flag: bool(doc.get(flag)) for flag in _FLAGS},
    }


def facts_of(trial: Record) -> list[tuple[str, str]]:
    """The single facts about a trial in detail, as lines of text. Those that do not apply are left out."""
    curve = trial["curve"]
    facts = {
        "Trial": trial["tid"],
        "State": ", ".join([kind_of(trial), *(flag.replace("_", " ") for flag in _FLAGS if trial[flag])]),
        "Loss": trial["loss"],
        "Error": trial["error"],
        "Cause": trial["cause"],
        "Worker": trial["owner"],
        "Started (UTC)": trial["book_time"],
        "Updated (UTC)": trial["refresh_time"],
        "Duration": text.span(trial["duration"]) or None,
        "Run": trial["run"],
        "Curve": f"{text.counted(len(curve), 'report')}, the last {text.brief(curve[-1])}" if curve else None,
        "Attachments": ", ".join(trial["attachments"]) or None,
    }
    return [(name, text.exact(value)) for name, value in facts.items() if value is not None]


def find_trial(source: Source, tid: str) -> list[Record]:
    """The trials with a tid, in detail. Only a merged history has more than one."""
    docs = source.read({"tid": OneOf(tid_forms([tid]))}, None)
    if not docs:
        raise NotFound(f"The experiment {source.exp_key!r} has no trial {tid}.")
    return [detail_of(source.experiment, doc) for doc in docs]


def tid_forms(tids: Iterable[str]) -> list[Any]:
    """What typed tids may be stored as."""
    return [form for tid in tids for form in ([tid, int(tid)] if re.fullmatch(r"-?\d{1,18}", tid) else [tid])]


def selection_of(kinds: Sequence[str]) -> Selection:
    states = [tables.STATE_NAMES.index(kind) for kind in kinds if kind in tables.STATE_NAMES]
    statuses = [kind for kind in kinds if kind in RESULT_KINDS]
    if len(states) + len(statuses) < len(kinds):
        raise InvalidArgument(f"A state is one of {', '.join(KINDS)}.")
    branches: list[Selection] = [{"state": state} for state in states]
    branches += [{"state": JOB_STATE_DONE, "result.status": status} for status in statuses]
    return {"$or": branches} if len(branches) > 1 else branches[0] if branches else {}


def path_of(source: Source, name: str) -> tuple[str, ...]:
    """Where a column is stored. `params.` and `result.` tell apart names that are used twice."""
    if name in _PATHS:
        return _PATHS[name]
    if name.startswith("params.") or name in labels_of(source):
        return "misc", "vals", name.removeprefix("params.")
    field = name.removeprefix("result.")
    if field != name or any(field in tables.plain_result(doc) for doc in _recent(source)):
        return "result", field
    known = ", ".join([*_PATHS, *labels_of(source)][:40])
    raise InvalidArgument(f"There is no column {name!r}. There are {known}, and result.NAME for a result's field.")


def _recent(source: Source) -> Iterator[TrialDoc]:
    return source.stream(Page(descending=True, limit=50), POINT_FIELDS)


def labels_of(source: Source, rows: Iterable[Record] = ()) -> list[str]:
    """The labels of the current space, and any others that these rows have."""
    if (description := source.experiment.description) is not None:
        current = list(description.by_label)
    else:
        current = [label for doc in _recent(source) for label in doc["misc"]["vals"]]
    return list(dict.fromkeys([*current, *(label for row in rows for label in row["params"])]))


def list_trials(source: Source, page: Page, conditions: Sequence[str] = ()) -> Iterator[Record]:
    """`conditions`, such as `lr<0.01`, compare decoded values."""
    tests = [_test(source, condition) for condition in conditions]
    if page.path[:2] == ("misc", "vals"):
        page = replace(page, options=_options_by_space(source, page.path[-1]))
    wanted = replace(page, skip=0, limit=None) if tests else page
    records = (record_of(source.experiment, doc) for doc in source.stream(wanted, FIELDS))
    if not tests:
        return records
    passing = (record for record in records if all(test(record) for test in tests))
    return itertools.islice(passing, page.skip, page.limit and page.skip + page.limit)


def _options_by_space(source: Source, label: str) -> dict[str | None, list[Any]]:
    """What a choice's indices stand for in each space, so that trials sort by what is shown."""
    experiment, options = source.experiment, {}
    for fingerprint in source.reader.spaces(source.exp_key):
        description = experiment.describe(fingerprint) or experiment.description
        if description and (info := description.by_label.get(label)) and info.is_choice:
            options[fingerprint] = [float(it) if type(it) in (int, float) else text.exact(it) for it in info.options]
    return options


def _test(source: Source, condition: str) -> Callable[[Record], bool]:
    if (match := _CONDITION.fullmatch(condition.strip())) is None:
        raise InvalidArgument(f"{condition!r} is not a condition such as 'loss<0.1' or 'model=svm'.")
    name, sign, wanted = match.groups()
    path = path_of(source, name)
    group = None if name in _PATHS else "params" if path[0] == "misc" else "result"
    try:
        number = float(wanted)
    except ValueError:
        number = None
    if number is None and sign in _ORDERINGS:
        raise InvalidArgument(f"{condition!r} compares with {wanted!r}, which is not a number.")

    def test(record: Record) -> bool:
        fields, key = (record, name) if group is None else (record[group], path[-1])
        if key not in fields:
            return False
        value = kind_of(record) if name == "state" and wanted in RESULT_KINDS else fields[key]
        is_number = isinstance(value, int | float) and number is not None
        if sign in _ORDERINGS:
            return is_number and bool(_ORDERINGS[sign](value, number))
        return (value == number if is_number else str(value) == wanted) != (sign == "!=")

    return test
