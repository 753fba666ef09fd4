"""A row of a table as a known result, checked."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hpo_mongo.analysis.exchange.cells import number_of
from hpo_mongo.analysis.exchange.columns import OWN, PARAMS, RANKED, RESULT
from hpo_mongo.analysis.exchange.reading import Row
from hpo_mongo.analysis.text import naive_utc, plain
from hpo_mongo.documents import (
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    STATUS_NEW,
    STATUS_OK,
    STATUS_STRINGS,
    Result,
)
from hpo_mongo.exceptions import InvalidTrial
from hpo_mongo.storage import lifecycle
from hpo_mongo.storage.results import clean_text
from hpo_mongo.storage.store import Doc
from hpo_mongo.tables import STATE_NAMES

_MAX_TEXT = 16_000
_MAX_INTEGER = 2**62


@dataclass
class Known:
    place: str
    tid: int | None
    params: dict[str, Any]
    result: Result
    fields: Doc
    """Of the document, `state` among them."""
    run: Doc | None
    odd_time: str | None
    """A time that could not be read, and was left out."""

    @property
    def identity(self) -> str:
        return identity_of(self.fields["state"], self.result, self.params)


def identity_of(state: int, result: Result, params: dict[str, Any]) -> str:
    """Equal for the same outcome at the same point, also after a spreadsheet has cut the last digits."""
    outcome = [result.get("status"), _rounded(result.get("loss"))] if state == JOB_STATE_DONE else []
    return json.dumps([outcome, point_of(params)])


def point_of(params: dict[str, Any]) -> str:
    return repr(sorted((label, _rounded(it)) for label, it in params.items() if it is not None))


def _rounded(value: Any) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308
    return f"{value:.9g}" if is_number else str(plain(value))


def known_of(row: Row) -> Known | None:
    """None for a trial that had not ended, or was cancelled."""
    own = row.groups[OWN]
    state = STATE_NAMES.index(
        _word(own, "state", STATE_NAMES, "error" if "error" in own and "loss" not in own else "done")
    )
    if state not in (JOB_STATE_DONE, JOB_STATE_ERROR):
        return None
    fields: Doc = {"state": state, **_bookkeeping(own)}
    if state == JOB_STATE_ERROR:
        kind, colon, message = clean_text(str(own.get("error", "")), _MAX_TEXT).partition(": ")
        fields |= {"error": (kind, message) if colon else ("Error", kind), "cause": lifecycle.RAISED}
    times = {name: _time(own[name]) for name in ("book_time", "refresh_time") if name in own}
    odd_time = next((str(own[name]) for name, time in times.items() if time is None), None)
    tid = _whole(own["tid"], "tid") if "tid" in own else None
    result = _result(own, row.groups[RESULT], state)
    return Known(row.place, tid, row.groups[PARAMS], result, fields | times, _run(own.get("run")), odd_time)


def _word(own: Doc, name: str, allowed: tuple[str, ...], default: str) -> str:
    word = str(own.get(name, default)).strip().casefold()
    if word not in allowed:
        raise InvalidTrial(f"the {name} is {own[name]!r:.60}, and not one of {', '.join(allowed)}")
    return word


def _number(value: Any, name: str) -> float:
    number = number_of(value, ".") if isinstance(value, str) and "," not in value else value
    if (
        isinstance(number, bool)
        or not isinstance(number, int | float)
        or (isinstance(number, int) and abs(number) > 1e308)
    ):
        raise InvalidTrial(f"the {name} is {value!r:.60}, which is not a number")
    return float(number)


def _whole(value: Any, name: str) -> int:
    number = _number(value, name)
    if not (number.is_integer() and 0 <= number < _MAX_INTEGER):
        raise InvalidTrial(f"the {name} is {value!r:.60}, which is not a whole number from 0 up")
    return int(number)


def _numbers(values: Any, name: str) -> list[float]:
    if not isinstance(values, list):
        raise InvalidTrial(f"{name} is {values!r:.60}, and not a list of numbers such as [0.1, 2]")
    return [_number(value, f"value in {name}") for value in values]


def _result(own: Doc, extra: Doc, state: int) -> Result:
    result: Result = {
        "status": _word(own, "status", STATUS_STRINGS, STATUS_OK if state == JOB_STATE_DONE else STATUS_NEW)
    }
    result |= {"loss": _number(own["loss"], "loss")} if own.get("loss") is not None else {}
    result |= extra
    if "loss" not in result and result["status"] == STATUS_OK and state == JOB_STATE_DONE:
        losses = _numbers(extra.get(RANKED[0], []), RANKED[0])
        if not losses:
            raise InvalidTrial("there is no loss. If the trial failed, give it the status 'fail'")
        result |= {"loss": losses[0], "losses": losses}
    return result


def _bookkeeping(own: Doc) -> Doc:
    fields: Doc = {flag: True for flag in ("start_point", "written_off") if own.get(flag) is True}
    if "duration" in own:
        fields["duration"] = _number(own["duration"], "duration")
    if "owner" in own:
        fields["owner"] = [clean_text(str(own["owner"]), _MAX_TEXT)]
    if "curve" in own:
        points = own["curve"] if isinstance(own["curve"], list) else [own["curve"]]
        fields["curve"] = [_numbers(point, "a point of the curve") for point in points]
        if any(len(point) != 2 for point in fields["curve"]):
            raise InvalidTrial("the curve is not a list of [step, loss] pairs")
    return fields


def _time(value: Any) -> datetime | None:
    try:
        return naive_utc(datetime.fromisoformat(value)) if isinstance(value, str) else None
    except (ValueError, OverflowError):
        return None


def _run(value: Any) -> Doc | None:
    if value is None:
        return None
    if not isinstance(value, dict) or "config" not in value:
        raise InvalidTrial(
            f'run is {value!r:.60}, but that column is for racing, as in {{"config": 3}}. '
            "Call a column of your own result.run or params.run"
        )
    return {**value, "config": _whole(value["config"], "run's config")}
