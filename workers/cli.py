"""The `hpo-worker` command."""

from __future__ import annotations

import logging
import math
import sys
from collections.abc import Callable
from typing import Any

import click

from hpo_mongo.exceptions import HpoError
from hpo_mongo.execution.worker import DEFAULT_LEASE, DEFAULT_TRIALS_PER_CHILD, WorkerOptions
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.url import Address

from .fleet import ExitRules, Fleet, environments


class Limit(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A positive number, or no limit."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            number = math.inf if str(value).lower() == "none" else float(value)
        except ValueError:
            number = math.nan
        if not number >= 0 and number != -1:
            self.fail(f"{value!r} is not a positive number, or one of none, 0 and inf for no limit.", param, ctx)
        return number if number > 0 else math.inf


def _limit(name: str, meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, type=Limit(), default="none", help=f"{meaning}  [default: no limit]")


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--mongo", metavar="URL", help="HOST[:PORT]/DB[/COLLECTION], or a MongoDB URI.  [default: $HPO_MONGO_URL]"
)
@click.option("--exp-key", metavar="KEY", help="Serve only this experiment.  [default: all]")
@click.option("--slots", type=click.IntRange(1), help="Trials to run at once.  [default: 1, or one a GPU]")
@click.option("--gpus", metavar="0,1", default="", help="GPUs to share out among the slots, by CUDA_VISIBLE_DEVICES.")
@click.option("--workdir", metavar="DIR", help="Where trials run.  [default: here]")
@click.option(
    "--lease",
    metavar="SECONDS",
    type=click.FloatRange(0.5, 86400),
    default=DEFAULT_LEASE,
    show_default=True,
    help="How long after this worker falls silent its trials are rerun.",
)
@click.option(
    "--poll-interval",
    metavar="SECONDS",
    type=click.FloatRange(0.001, 86400),
    default=1.0,
    show_default=True,
    help="The longest wait between two looks at an empty queue.",
)
@click.option(
    "--trials-per-child",
    metavar="N",
    type=click.IntRange(1),
    default=DEFAULT_TRIALS_PER_CHILD,
    show_default=True,
    help="Replace the process that runs trials after this many.",
)
@click.option("--no-subprocesses", is_flag=True, help="Run trials in the worker's own process, without isolation.")
@_limit("--max-jobs", "Exit after this many trials.")
@_limit("--reserve-timeout", "Exit after this many seconds without a trial.")
@_limit("--last-job-timeout", "Claim no trial after this many seconds, and exit.")
@_limit("--max-jobs-in-db", "Exit once the collection holds this many trials.")
@_limit("--max-consecutive-failures", "Exit with code 1 after this many errors in a row.")
def main(
    mongo: str | None,
    exp_key: str | None,
    slots: int | None,
    gpus: str,
    workdir: str | None,
    lease: float,
    poll_interval: float,
    trials_per_child: int,
    no_subprocesses: bool,
    max_jobs: float,
    **exit_rules: float,
) -> None:
    """Claim queued trials from MongoDB, run them, and write their results back.

    SIGTERM and SIGINT hand running trials back and exit with 128 plus the signal's number. SIGUSR1 lets them
    finish first, and exits with 0.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("hpo_mongo", __package__):
        logging.getLogger(package).setLevel(logging.INFO)
    devices = [device.strip() for device in gpus.split(",") if device.strip()]
    if no_subprocesses and (devices or (slots or 1) > 1):
        raise click.UsageError("--slots and --gpus need child processes, so they cannot go with --no-subprocesses.")
    options = WorkerOptions(
        exp_keys=None if exp_key is None else [exp_key],
        environments=environments(slots or len(devices) or 1, devices, workdir),
        lease=lease,
        poll_interval=poll_interval,
        trials_per_child=trials_per_child,
        max_trials=max_jobs,
        in_process=no_subprocesses,
    )
    if no_subprocesses:
        sys.path.append("")
    try:
        if Address.parse(mongo).mock is not None:
            raise click.UsageError(
                "A mongomock database lives inside one Python process, so no outside worker can see it. "
                "There, fmin evaluates the trials itself."
            )
        sys.exit(Fleet(MongoStore(mongo), options, ExitRules(**exit_rules)).run())
    except HpoError as error:
        raise click.ClickException(str(error)) from None
