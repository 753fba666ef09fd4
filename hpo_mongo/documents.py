"""Trial documents: their states, and the only code that knows the layout of `misc.idxs` and `misc.vals`.

Documents stay plain dicts, because users and frameworks edit them. docs/format.md lists the fields.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpo_mongo.exceptions import InvalidTrial

JOB_STATE_NEW = 0
JOB_STATE_RUNNING = 1
JOB_STATE_DONE = 2
JOB_STATE_ERROR = 3
JOB_STATE_CANCEL = 4
JOB_STATES = [JOB_STATE_NEW, JOB_STATE_RUNNING, JOB_STATE_DONE, JOB_STATE_ERROR, JOB_STATE_CANCEL]
JOB_VALID_STATES = {JOB_STATE_NEW, JOB_STATE_RUNNING, JOB_STATE_DONE}
OPEN_STATES = (JOB_STATE_NEW, JOB_STATE_RUNNING)

STATUS_NEW = "new"
STATUS_RUNNING = "running"
STATUS_SUSPENDED = "suspended"
STATUS_OK = "ok"
STATUS_FAIL = "fail"
STATUS_PRUNED = "pruned"
STATUS_STRINGS = (STATUS_NEW, STATUS_RUNNING, STATUS_SUSPENDED, STATUS_OK, STATUS_FAIL, STATUS_PRUNED)

TRIAL_KEYS = ["tid", "spec", "result", "misc", "state", "owner", "book_time", "refresh_time", "exp_key"]
TRIAL_MISC_KEYS = ["tid", "cmd", "idxs", "vals"]
DEFAULT_CMD = ("domain_attachment", "FMinIter_Domain")

TrialDoc = dict[str, Any]
Result = dict[str, Any]
Vals = dict[str, Any]
"""The raw value of each active label: an index for a choice, else a number."""


def new_misc(
    tid: int, labels: Iterable[str], vals: Mapping[str, Any], cmd: Any = DEFAULT_CMD, workdir: str | None = None
) -> dict[str, Any]:
    """The `misc` of a trial. Labels that are missing from `vals` are inactive."""
    idxs, lists = {}, {}
    for label in labels:
        idxs[label], lists[label] = ([tid], [vals[label]]) if label in vals else ([], [])
    return {"tid": tid, "cmd": cmd, "workdir": workdir, "idxs": idxs, "vals": lists}


def new_trial(
    tid: int, misc: dict[str, Any], exp_key: str | None = None, result: Result | None = None, spec: Any = None
) -> TrialDoc:
    """A queued trial."""
    return {
        "state": JOB_STATE_NEW,
        "tid": tid,
        "spec": spec,
        "result": {"status": STATUS_NEW} if result is None else result,
        "misc": misc,
        "exp_key": exp_key,
        "owner": None,
        "version": 0,
        "book_time": None,
        "refresh_time": None,
    }


def sourced_trial(tid: int, spec: Any, result: Result, misc: Mapping[str, Any], source: Mapping[str, Any]) -> TrialDoc:
    """A trial for a result that came out of another trial, whose state and owner it takes."""
    doc = new_trial(tid, {"tid": tid, "cmd": None, "from_tid": source["tid"], **misc}, None, result, spec)
    return doc | {key: source[key] for key in ("state", "exp_key", "owner", "book_time", "refresh_time")}


def spec_from_misc(misc: Mapping[str, Any]) -> Vals:
    """The raw values of the active labels."""
    vals = misc["vals"]
    try:
        return {label: values[0] for label, values in vals.items() if len(values)}
    except TypeError:  # scripts unwrap the best trial's lists in place
        return {label: value for label, values in vals.items() for value in _listed(values)[:1]}


def _listed(values: Any) -> Any:
    return values if hasattr(values, "__len__") else [] if values is None else [values]


def vals_of(doc: Mapping[str, Any]) -> Vals:
    return spec_from_misc(doc["misc"])


def origin_of(doc: Mapping[str, Any]) -> dict[str, Any]:
    """The fingerprint of the space that a trial was drawn from, if known, and its values in that space."""
    return doc["misc"].get("origin") or {"space": doc["misc"].get("space"), "vals": vals_of(doc)}


def set_vals(doc: TrialDoc, labels: Iterable[str], vals: Mapping[str, Any]) -> None:
    fresh = new_misc(doc["tid"], labels, vals)
    doc["misc"].update(idxs=fresh["idxs"], vals=fresh["vals"])


def set_tid(doc: TrialDoc, tid: int) -> None:
    misc = doc["misc"]
    doc["tid"] = misc["tid"] = tid
    misc["idxs"] = {label: [tid] * len(idxs) for label, idxs in misc["idxs"].items()}


def error_of(doc: Mapping[str, Any]) -> tuple[str, str] | None:
    """The type and message of a trial's error. hyperopt keeps them in `misc` in memory and on top in MongoDB."""
    pair = doc.get("error") or doc["misc"].get("error")
    return (str(pair[0]), str(pair[1])) if pair else None


def counts_toward_budget(doc: Mapping[str, Any]) -> bool:
    return doc["state"] != JOB_STATE_CANCEL and not doc.get("start_point") and not doc.get("written_off")


def plain_numbers(doc: Mapping[str, Any]) -> dict[str, Any]:
    """A document's `tid`, `spec` and `misc`, with the numpy values that users' own algorithms leave there unwrapped."""
    return {key: SONify(doc[key]) for key in ("tid", "spec", "misc")}


def SONify(value: Any, memo: object = None) -> Any:
    """A copy in which numpy scalars and arrays are Python numbers and lists."""
    if isinstance(value, dict):
        return {SONify(key): SONify(item) for key, item in value.items()}
    if isinstance(value, list):
        return [SONify(item) for item in value]
    if isinstance(value, tuple):
        return tuple(SONify(item) for item in value)
    return value.tolist() if hasattr(value, "tolist") else value


def check_trial(doc: Any, exp_key: str | None) -> None:
    if not hasattr(doc, "keys"):
        raise InvalidTrial(f"A trial must be a dict, but this is a {type(doc).__name__}.")
    missing = [key for key in TRIAL_KEYS if key not in doc]
    missing = missing or [f"misc.{key}" for key in TRIAL_MISC_KEYS if key not in doc["misc"]]
    if missing:
        raise InvalidTrial(f"Trial {doc.get('tid')!r} lacks the fields {missing}.")
    if doc["tid"] != doc["misc"]["tid"]:
        raise InvalidTrial(f"Trial {doc['tid']!r} has another tid in its misc: {doc['misc']['tid']!r}.")
    if doc["exp_key"] != exp_key:
        raise InvalidTrial(
            f"Trial {doc['tid']!r} has the exp_key {doc['exp_key']!r}, but these trials have {exp_key!r}."
        )


def miscs_to_idxs_vals(
    miscs: Sequence[Mapping[str, Any]], keys: Iterable[str] | None = None
) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """For each label, the tids of the trials in which it is active, and its values there."""
    labels = dict.fromkeys(label for misc in miscs for label in misc["vals"]) if keys is None else list(keys)
    idxs = {label: [tid for misc in miscs for tid in misc["idxs"].get(label, ())] for label in labels}
    return idxs, {label: [value for misc in miscs for value in _listed(misc["vals"].get(label))] for label in labels}


def miscs_update_idxs_vals(
    miscs: Sequence[dict[str, Any]],
    idxs: Mapping[str, Sequence[int]],
    vals: Mapping[str, Sequence[Any]],
    assert_all_vals_used: bool = True,
    idxs_map: Mapping[int, int] | None = None,
) -> Sequence[dict[str, Any]]:
    """The inverse of `miscs_to_idxs_vals`, written into `miscs`. `idxs_map` renames the tids in `idxs`."""
    points: dict[int, Vals] = {misc["tid"]: {} for misc in miscs}
    for label in idxs:
        for old, value in zip(idxs[label], vals[label], strict=True):
            tid = (idxs_map or {}).get(old, old)
            if tid in points:
                points[tid][label] = value
            elif assert_all_vals_used:
                raise InvalidTrial(f"There is a value of {label!r} for trial {tid}, which is not among the miscs.")
    for misc in miscs:
        set_vals({"tid": misc["tid"], "misc": misc}, idxs, points[misc["tid"]])
    return miscs
