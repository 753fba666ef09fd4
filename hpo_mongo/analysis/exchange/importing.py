"""Adding known results to an experiment. Every row is checked before anything is stored."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hpo_mongo import tables
from hpo_mongo.analysis.exchange.cells import number_of
from hpo_mongo.analysis.exchange.known import Known, identity_of, known_of, point_of
from hpo_mongo.analysis.exchange.reading import Row
from hpo_mongo.analysis.text import counted
from hpo_mongo.documents import JOB_STATE_DONE, JOB_STATE_ERROR, TrialDoc, Vals, new_misc, new_trial
from hpo_mongo.exceptions import InvalidTable, InvalidTrial
from hpo_mongo.space import Description, ParameterInfo
from hpo_mongo.space.tabular import describe_table
from hpo_mongo.storage.mongo_ledger import MongoLedger
from hpo_mongo.storage.operations import check_storable

_FAULTS_LISTED = 10
_NO_VALUE = re.compile(r"#.*|n/?a|-?inf|[-?\u2013\u2014]", re.IGNORECASE)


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
    runs = ((doc["misc"]["run"], doc) for doc in ledger.docs if doc["misc"].get("run"))
    configs = {run.get("config"): point_of(tables.named_params(ledger.experiment, doc)) for run, doc in runs}
    for row in rows:
        with faults.at(row.place):
            if (known := known_of(row)) is None:
                plan.unfinished += 1
            else:
                given = ((label, it) for label, it in known.params.items() if description or it == it)
                known.params = {label: _spelled(description, label, it) for label, it in given}
                _check_point(known, raw)
                _check_config(configs, known)
                check_storable({**known.fields, "run": known.run})
                results.append(known)
    if description is None and not raw and results:
        _check_columns(results, faults)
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
    """An option as the space spells it, if it differs only in letter case, and a number that came as text."""
    info = description and description.by_label.get(label)
    if not info or not isinstance(value, str) or info.index_of(value) is not None:
        return value
    if not info.is_choice:
        return value if "," in value or (number := number_of(value, ".")) is None else number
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


def _check_config(configs: dict[Any, str], known: Known) -> None:
    """Runs of one configuration are averaged, so its number must stand for one point."""
    if known.run and configs.setdefault(known.run["config"], point := point_of(known.params)) != point:
        raise InvalidTrial(f"the run's config {known.run['config']} stands for other parameters in another trial")


def _check_columns(results: list[Known], faults: _Faults) -> None:
    """With no space to tell, one bad cell would turn a column of numbers into a choice."""
    numeric = {label for known in results for label, it in known.params.items() if type(it) in (int, float)}
    for known in results:
        with faults.at(known.place):
            for label, value in known.params.items():
                if label in numeric and _NO_VALUE.fullmatch(str(value)):
                    raise InvalidTrial(f"{label!r} is {value!r}, among numbers. If it is inactive, leave it blank")


def _doubts(info: ParameterInfo) -> Iterator[str]:
    """What suggests that a column was not meant as the choice that it was taken for."""
    texts = [option for option in info.options if isinstance(option, str)]
    if texts and any(number_of(str(option), ".") is not None for option in info.options):
        yield f"{info.label!r} was taken as a choice, and not as a number, because {texts[0]!r:.40} is text."
    spellings: dict[str, str] = {}
    for text in texts:
        if (first := spellings.setdefault(text.strip().casefold(), text)) != text:
            yield f"{first!r:.40} and {text!r:.40} were taken as two options of {info.label!r}."
            break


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
    if plan.description and plan.is_inferred and plan.entries:
        labels = ", ".join(plan.description.by_label)
        yield f"The experiment has no space yet, so these columns were taken as its parameters: {labels}."
        yield from (doubt for info in plan.description.parameters for doubt in _doubts(info))


def carry_out(ledger: MongoLedger, plan: Plan) -> None:
    if not plan.entries:
        return
    description, results = plan.description, [known for known, _ in plan.entries]
    if description is not None:
        ledger.experiment.save_description(description)
        if not plan.is_inferred and ledger.experiment.fingerprint is None:
            ledger.experiment.update(space=description.fingerprint)
    tids: list[Any] = [known.tid for known in results]
    if ledger.docs or None in tids or len(set(tids)) < len(tids):
        tids = ledger.store.allocate_ids(len(results))
    labels = list(description.by_label if description else {label: None for known in results for label in known.params})
    docs: list[TrialDoc] = []
    for tid, (known, vals) in zip(tids, plan.entries, strict=True):
        misc = new_misc(tid, labels, vals)
        misc |= {"space": description.fingerprint} if description else {}
        misc |= {"run": known.run} if known.run else {}
        docs.append(new_trial(tid, misc, ledger.exp_key, known.result) | known.fields)
    ledger.insert(docs)
