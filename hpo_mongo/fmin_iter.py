"""`FMinIter`: a search that its caller advances a few trials at a time."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from hpo_mongo import progress
from hpo_mongo.base import Trials
from hpo_mongo.domain import Domain
from hpo_mongo.driver import Settings
from hpo_mongo.driver.opening import open_experiment
from hpo_mongo.driver.proposer import Proposer
from hpo_mongo.execution.objective import Limits, publish


@dataclass(eq=False)
class FMinIter:
    """Each step is one run of `fmin`'s loop. `asynchronous` and `poll_interval_secs` do nothing.

    The kind of `trials` decides where trials run, and the driver decides how often it looks.
    """

    algo: Callable[..., Any]
    domain: Domain
    trials: Trials
    rstate: Any = None
    asynchronous: bool | None = None
    max_queue_len: int | None = None
    poll_interval_secs: float = 1.0
    max_evals: int = sys.maxsize
    timeout: float | None = None
    loss_threshold: float | None = None
    verbose: bool = False
    show_progressbar: Any = True
    early_stop_fn: Callable[..., Any] | None = None
    trials_save_file: str | os.PathLike[str] | None = ""
    _: KW_ONLY
    catch_eval_exceptions: bool = False

    def __post_init__(self) -> None:
        self.early_stop_args: Sequence[Any] = []
        self.start_time = time.monotonic()
        self._stopped_early = False

    def run(self, N: int, block_until_done: bool = True) -> None:
        """Run what is queued, and `N` new trials. In MongoDB, `block_until_done=False` only queues them."""
        if block_until_done or not self.trials._ledger.store.shared:
            self._advance(N)
        else:
            self._queue(N)

    def serial_evaluate(self, N: int = -1) -> None:
        """Run what is queued or, with a positive `N`, stop after that many."""
        self._advance(0, N)

    def block_until_done(self) -> None:
        self._advance(0)

    def exhaust(self) -> Self:
        """Run until the trials number `max_evals`."""
        self._search(self.max_evals)
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Trials:
        """Run one trial. As in hyperopt, the step that ends the search raises StopIteration."""
        before = len(self.trials._ledger.ended)
        self.run(1)
        stalled = len(self.trials._ledger.ended) == before
        if stalled or self._stopped_early or len(self.trials) >= self.max_evals:
            raise StopIteration
        return self.trials

    def _queue(self, n: int) -> None:
        ledger, seed = self.trials._ledger, Settings(self.algo, rstate=self.rstate).draw_seed()
        tags = {"objective": publish(ledger.store, ledger.exp_key, self.domain, Limits())}
        open_experiment(ledger, self.domain)
        proposer = Proposer(self.trials, ledger, self.domain, self.algo, seed, tags)
        while n > 0 and not proposer.exhausted:
            ledger.sync()
            n -= len(proposer.propose(n))

    def _advance(self, new: int, most: int = -1) -> None:
        ledger = self.trials._ledger
        open_experiment(ledger, self.domain)  # it may write off errors, which changes the count
        self._search(ledger.counted() + max(new, 0), most)

    def _search(self, max_evals: int, most: int = -1) -> None:
        def should_stop(trials: Trials, ended: int = 0) -> tuple[bool, list[int]]:
            if self.early_stop_fn is not None:
                self._stopped_early, self.early_stop_args = self.early_stop_fn(trials, *self.early_stop_args)
            return self._stopped_early or ended + 1 == most, [ended + 1]

        settings = Settings(
            self.algo,
            max_evals,
            self.timeout,
            self.loss_threshold,
            self.rstate,
            self.max_queue_len,
            self.catch_eval_exceptions,
            progress.chosen(self.verbose, self.show_progressbar),
            should_stop,
            self.trials_save_file,
            pruner=self.domain.pruner,
        )
        if settings.timeout is not None:
            settings.timeout -= time.monotonic() - self.start_time
        if settings.timeout is None or settings.timeout > 0:
            self.trials._search(self.domain, settings)
