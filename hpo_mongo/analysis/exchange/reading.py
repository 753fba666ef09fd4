"""Files of results as rows of typed values. A CSV may be as a spreadsheet saves it."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from hpo_mongo.analysis.exchange import cells
from hpo_mongo.analysis.exchange.columns import OWN, PARAMS, RESULT, meaning_of
from hpo_mongo.analysis.text import NON_FINITE, shorten
from hpo_mongo.exceptions import InvalidTable
from hpo_mongo.space import ParameterInfo

Parameters = Mapping[str, ParameterInfo] | None
Column = tuple[str, str]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")
_LOSS_COLUMNS = {(OWN, "loss"), (RESULT, "losses")}
_NUMERIC_COLUMNS = {(OWN, "loss"), (OWN, "duration")}
_TEXT_COLUMNS = {(OWN, "owner"), (OWN, "error"), (OWN, "state"), (OWN, "status")}


@dataclass
class Row:
    place: str
    """As a person would look for it: "row 7"."""
    groups: dict[str, dict[str, Any]] = field(default_factory=lambda: {OWN: {}, PARAMS: {}, RESULT: {}})


def is_json(text: str) -> bool:
    return _JSON_START.match(text) is not None


def _json_entries(text: str) -> Iterator[tuple[str, Any]]:
    """One a line or, as `hpo trials --json` prints them, in one array."""
    if text.lstrip().startswith("["):
        yield from ((f"entry {number}", entry) for number, entry in enumerate(_parsed(text, "The array"), 1))
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            yield f"line {number}", _parsed(line.strip(), f"Line {number}, which should hold one whole trial,")


def _parsed(text: str, subject: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidTable(f"{subject} is not JSON: {error}") from None


def read_jsonl(text: str, parameters: Parameters) -> Iterator[Row]:
    meaning = cache(lambda key: meaning_of(key, parameters))
    for place, fields in _json_entries(text):
        if not isinstance(fields, dict):
            raise InvalidTable(f"{place.capitalize()} is not a JSON object: {fields!r:.60}")
        row = Row(place)
        for key, value in fields.items():
            nested = key.casefold() in (PARAMS, RESULT) and isinstance(value, dict)
            for header, item in ((f"{key}.{n}", it) for n, it in value.items()) if nested else [(key, value)]:
                group, name = meaning(header)
                if name in row.groups[group]:
                    raise InvalidTable(f"{place.capitalize()} gives {name!r} twice.")
                if item is not None or nested:
                    row.groups[group][name] = with_non_finite(item)
        yield row


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return fields


def with_non_finite(value: Any) -> Any:
    if isinstance(value, list):
        return [with_non_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: with_non_finite(item) for key, item in value.items()}
    return NON_FINITE.get(value, value) if isinstance(value, str) else value


def read_csv(text: str, parameters: Parameters, decimal: str | None = None) -> Iterator[Row]:
    csv.field_size_limit(sys.maxsize)
    delimiter, start, header = _find_header(text, parameters)
    columns = _columns(header, start, parameters)
    body = [
        (f"row {number}", _cells_by_column(row, columns, number))
        for number, row in _records(text, delimiter, strict_after=start)
        if number > start and row != header and any(cell.strip() for cell in row)
    ]
    numeric = {column for column in columns if column and _is_numeric(column, parameters)}
    numbers = ((f"{at}, {key[1]}", cell) for at, row in body for key, cell in row.items() if key in numeric)
    decimal = decimal or cells.find_decimal(numbers, delimiter)
    for place, by_column in body:
        row = Row(place)
        for column, cell in by_column.items():
            info = (parameters or {}).get(column[1]) if column[0] == PARAMS else None
            is_text = column in _TEXT_COLUMNS
            row.groups[column[0]][column[1]] = cells.text_of(cell) if is_text else _value(cell, decimal, info)
        yield row


def _is_numeric(column: Column, parameters: Parameters) -> bool:
    if column[0] != PARAMS:
        return column in _NUMERIC_COLUMNS
    info = (parameters or {}).get(column[1])
    return info is None or not any(isinstance(option, str) for option in info.options)


def _value(cell: str, decimal: str, info: ParameterInfo | None) -> Any:
    value = with_non_finite(cells.from_cell(cell, decimal))
    if info is None or not info.is_choice:
        return value
    # An option such as "007", "none" or "[64, 64]" looks like something else in a table that others wrote.
    is_option = not isinstance(value, list | dict) and info.index_of(value) is not None
    return value if is_option else cells.text_of(cell)


def _records(text: str, delimiter: str, strict_after: float) -> Iterator[tuple[int, list[str]]]:
    """Rows with the numbers that a spreadsheet gives them."""
    number = 0
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number += 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if number > strict_after:
                raise InvalidTable(f"Row {number} has a quotation mark that does not pair up: {error}.") from None


def _find_header(text: str, parameters: Parameters) -> tuple[str, int, list[str]]:
    """The first row that names a loss and something else, under any usual delimiter. Rows above it are titles."""
    found = []
    for delimiter in _DELIMITERS:
        for number, row in _records(text[:10_000_000], delimiter, strict_after=float("inf")):
            named = [meaning_of(cells.text_of(cell), parameters) for cell in row if cell.strip()]
            if len(named) > 1 and _LOSS_COLUMNS.intersection(named):
                found.append((number, -len(named), delimiter, row))
                break
            if number >= _HEADER_WITHIN:
                break
    if not found:
        first = shorten(text.strip().partition("\n")[0].strip(), 80)
        raise InvalidTable(
            f"No header was found: a row that names a column 'loss' and one for each parameter. Row 1 is {first!r}."
        )
    number, _, delimiter, row = min(found)
    return delimiter, number, row


def _columns(header: list[str], number: int, parameters: Parameters) -> list[Column | None]:
    columns = [meaning_of(cells.text_of(cell), parameters) if cell.strip() else None for cell in header]
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise InvalidTable(f"The header, row {number}, has {count} columns for {column[1]!r}.")
    return columns


def _cells_by_column(row: list[str], columns: list[Column | None], number: int) -> dict[Column, str]:
    by_column = {}
    for position, cell in enumerate(row):
        if not cell.strip():
            continue
        if position < len(columns) and (column := columns[position]):
            by_column[column] = cell
        elif position:  # An unnamed first column is a data frame's index.
            raise InvalidTable(
                f"Row {number} has {shorten(cell, 40)!r} in column {position + 1}, which has no header. "
                "A value that holds the delimiter, as a decimal comma may, needs quotes."
            )
    return by_column
