"""Adding known results to an experiment. Every row is checked before anything is stored."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hpo_mongo import tables
from hpo_mongo.analysis.exchange.known import Known, identity_of, known_of
from hpo_mongo.analysis.exchange.reading import Row
from hpo_mongo.analysis.text import counted
from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, TrialDoc, Vals, new_misc, new_trial
from hpo_mongo.exceptions import InvalidTable, InvalidTrial
from hpo_mongo.space import Description, ParameterInfo
from hpo_mongo.space.tabular import describe_table
from hpo_mongo.storage.mongo_ledger import MongoLedger
from hpo_mongo.storage.operations import check_storable

_FAULTS_LISTED = 10


@dataclass
class Plan:
    """What an import will store."""

    description: Description | None
    """The space that `vals` belong to, or None if they are hyperopt's raw values."""
    is_inferred: bool = False
    entries: list[tuple[Known, Vals]] = field(default_factory=list)
    unfinished: int = 0
    duplicates: int = 0
    notes: list[str] = field(default_factory=list)


class _Faults:
    """Collects what is wrong row by row, so that one run shows the user all of it."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextlib.contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except InvalidTrial as error:
            self._messages.append(f"{place.capitalize()}: {error}.")

    def check(self) -> None:
        if more := self._messages[_FAULTS_LISTED:]:
            self._messages[_FAULTS_LISTED:] = [f"And {counted(len(more), 'more row')}."]
        if self._messages:
            raise InvalidTable("\n".join(self._messages))


def plan_import(
    ledger: MongoLedger, rows: Iterable[Row], description: Description | None, *, raw: bool, repeat: bool
) -> Plan:
    """With no `description` the space is inferred from the rows, unless their values are `raw`."""
    plan, faults, results = Plan(description), _Faults(), []
    for row in rows:
        with faults.at(row.place):
            if (known := known_of(row)) is None:
                plan.unfinished += 1
            else:
                known.params = {label: _spelled(description, label, it) for label, it in known.params.items()}
                _check_point(known, raw)
                check_storable({**known.fields, "run": known.run})
                results.append(known)
    if description is None and not raw and results:
        faults.check()
        plan.description, plan.is_inferred = describe_table([known.params for known in results]), True
    present = Counter(() if repeat else _identities(ledger))
    for known in results:
        with faults.at(known.place):
            _admit(plan, known, present)
    faults.check()
    if not results and not plan.unfinished:
        raise InvalidTable("The file holds no trials.")
    plan.notes += _remarks(plan)
    return plan


def _identities(ledger: MongoLedger) -> Iterator[str]:
    for doc in ledger.docs:
        if doc["state"] in (JOB_STATE_DONE, JOB_STATE_ERROR):
            yield identity_of(doc["state"], tables.plain_result(doc), tables.named_params(ledger.experiment, doc))


def _spelled(description: Description | None, label: str, value: Any) -> Any:
    """An option as the space spells it, if it differs only in letter case."""
    info = description and description.by_label.get(label)
    if not info or not isinstance(value, str) or info.index_of(value) is not None:
        return value
    near = [option for option in info.options if str(option).casefold() == value.strip().casefold()]
    return near[0] if len(near) == 1 else value


def _check_point(known: Known, raw: bool) -> None:
    if not known.params:
        raise InvalidTrial("there is no value for any parameter")
    for label, value in known.params.items():
        if isinstance(value, list | dict):
            known.params[label] = str(value)
        if raw and (isinstance(value, bool) or not isinstance(value, int | float)):
            raise InvalidTrial(f"{label!r} is {value!r:.60}, but raw values are numbers: a choice's is its index")
    check_storable(known.params if raw else dict.fromkeys(known.params))


def _admit(plan: Plan, known: Known, present: Counter[str]) -> None:
    vals = known.params
    # A trial of an earlier space need not fit the current one to be known already.
    if not present[known.identity] and plan.description is not None:
        if plan.is_inferred:
            infos = plan.description.by_label
            vals = {label: infos[label].index_of(it) if infos[label].is_choice else it for label, it in vals.items()}
        else:
            vals = plan.description.vals_from(vals)
            known.params = plan.description.named(vals)
    if present[known.identity]:
        present[known.identity] -= 1
        plan.duplicates += 1
    else:
        check_storable(vals)
        plan.entries.append((known, vals))


def _is_outside(info: ParameterInfo, value: float) -> bool:
    slack = (info.step or 0) + 1e-9 * abs(value)
    return info.low is not None and not info.low - slack <= value <= info.high + slack


def _remarks(plan: Plan) -> Iterator[str]:
    if odd := [known for known, _ in plan.entries if known.odd_time]:
        yield (
            f"Left out the times of {counted(len(odd), 'trial')}, such as {odd[0].odd_time!r:.40} in {odd[0].place}: "
            "they are not in the form 2030-01-31T12:00:00."
        )
    infos = plan.description.by_label if plan.description and not plan.is_inferred else {}
    outside = [
        f"{label}={value:g} in {known.place}"
        for known, vals in plan.entries
        for label, value in vals.items()
        if label in infos and _is_outside(infos[label], value)
    ]
    if outside:
        yield f"Kept {counted(len(outside), 'value')} outside the space's bounds, such as {outside[0]}."
    if plan.is_inferred and plan.entries:
        labels = ", ".join(plan.description.by_label if plan.description else ())
        yield f"The experiment has no space yet, so these columns were taken as its parameters: {labels}."


def carry_out(ledger: MongoLedger, plan: Plan) -> None:
    if not plan.entries:
        return
    description, results = plan.description, [known for known, _ in plan.entries]
    if description is not None:
        ledger.store.blobs.save(ledger.exp_key, f"space-{description.fingerprint}", description.to_json().encode())
        if not plan.is_inferred and ledger.experiment.fingerprint is None:
            ledger.experiment.update(space=description.fingerprint)
    tids: list[Any] = [known.tid for known in results]
    if ledger.docs or None in tids or len(set(tids)) < len(tids):
        tids = ledger.store.allocate_ids(len(results))
    labels = list(description.by_label if description else {label: None for known in results for label in known.params})
    first_config = 1 + max((doc["misc"].get("run", {}).get("config", -1) for doc in ledger.docs), default=-1)
    docs: list[TrialDoc] = []
    for tid, (known, vals) in zip(tids, plan.entries, strict=True):
        misc = new_misc(tid, labels, vals)
        misc |= {"space": description.fingerprint} if description else {}
        misc |= {"run": {**known.run, "config": known.run["config"] + first_config}} if known.run else {}
        docs.append(new_trial(tid, misc, ledger.exp_key, known.result) | known.fields)
    ledger.insert(docs)
