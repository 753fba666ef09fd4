"""`hpo import`."""

from __future__ import annotations

from typing import IO, TYPE_CHECKING

import click

from hpo_mongo.analysis.exchange import importing, reading
from hpo_mongo.analysis.source import Source, choose
from hpo_mongo.analysis.text import counted
from hpo_mongo.cli import options, output
from hpo_mongo.exceptions import InvalidArgument, InvalidTable
from hpo_mongo.storage.mongo_ledger import MongoLedger
from hpo_mongo.storage.reader import Reader

if TYPE_CHECKING:
    from hpo_mongo.space import Description


@click.command("import")
@click.argument("file", type=click.File("rb"))
@options.mongo
@click.option("--exp-key", metavar="KEY", help="The experiment, which may be new.  [default: the only one]")
@options.table_format
@click.option("--like", metavar="KEY", help="Give a new experiment the space of this one, and check the rows by it.")
@click.option("--raw", is_flag=True, help="Choices are given by index, as exported from hyperopt's experiments.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: as the numbers show]")
@click.option("--encoding", default="utf-8-sig", help="Such as cp1252 or utf-16.  [default: UTF-8]")
@click.option("--allow-duplicates", is_flag=True, help="Also add results that the experiment has already.")
@click.option("--dry-run", is_flag=True, help="Only check the file.")
@options.as_json
def import_(
    file: IO[bytes],
    mongo: str | None,
    exp_key: str | None,
    form: str | None,
    like: str | None,
    raw: bool,
    decimal: str | None,
    encoding: str,
    allow_duplicates: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Add known results from CSV or JSON Lines: all of them, or none."""
    reader = options.open_database(mongo)
    ledger = MongoLedger(reader.store, options.key_to_write(reader, exp_key))
    ledger.reload()
    raw = raw or (like is None and _is_hyperopts(ledger))
    description = None if raw else _space(reader, ledger, like)
    parameters = description.by_label if description else None
    try:
        text = _decode(file, encoding)
        if not text.strip():
            raise InvalidTable("It is empty.")
        is_jsonl = reading.is_json(text) if form is None else form == "jsonl"
        rows = reading.read_jsonl(text, parameters) if is_jsonl else reading.read_csv(text, parameters, decimal)
        plan = importing.plan_import(ledger, rows, description, raw=raw, repeat=allow_duplicates)
    except InvalidTable as error:
        raise InvalidTable(f"Nothing was imported from {getattr(file, 'name', 'the input')}.\n{error}") from None
    if not dry_run:
        importing.carry_out(ledger, plan)
    counts = {"imported": len(plan.entries), "duplicates": plan.duplicates, "unfinished": plan.unfinished}
    message = _summary(plan, f"{'Would import' if dry_run else 'Imported'}", ledger.exp_key)
    output.report(as_json, message, exp_key=ledger.exp_key, **counts, notes=plan.notes, dry_run=dry_run)


def _is_hyperopts(ledger: MongoLedger) -> bool:
    no_space = ledger.experiment.fingerprint is None
    return no_space and bool(ledger.docs) and not any("space" in doc["misc"] for doc in ledger.docs)


def _space(reader: Reader, ledger: MongoLedger, like: str | None) -> Description | None:
    own = ledger.experiment.description
    if like is None:
        return own
    other = Source(reader, choose(reader, like)).experiment.description
    if other is None:
        raise InvalidArgument(f"The experiment {like!r} has no stored space to copy.")
    if own is not None and own.fingerprint != other.fingerprint:
        raise InvalidArgument(f"The experiment {ledger.exp_key!r} has a space of its own, so leave out --like.")
    return other


def _decode(file: IO[bytes], encoding: str) -> str:
    try:
        return file.read().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InvalidArgument(f"There is no text encoding {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidTable(
            f"Line {line} is not {error.encoding} text. Save the file as CSV UTF-8, or name its encoding, "
            "as in --encoding=cp1252 or --encoding=utf-16."
        ) from None


def _summary(plan: importing.Plan, verb: str, exp_key: str | None) -> str:
    lines = [f"{verb} {counted(len(plan.entries), 'trial')} into {exp_key!r}."]
    if plan.duplicates:
        lines.append(f"Skipped {plan.duplicates:,} that it has already; --allow-duplicates adds those too.")
    if plan.unfinished:
        lines.append(f"Skipped {plan.unfinished:,} with no outcome: queued, running or cancelled.")
    return "\n".join([*lines, *plan.notes])
