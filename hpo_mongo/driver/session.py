"""One `fmin` call: what is set up around the loop, and how it ends."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hpo_mongo.documents import JOB_STATE_NEW
from hpo_mongo.domain import Domain
from hpo_mongo.driver import callbacks, opening
from hpo_mongo.driver.loop import Callback, Executor, Loop
from hpo_mongo.driver.proposer import Proposer
from hpo_mongo.driver.saving import Saver
from hpo_mongo.driver.settings import Settings
from hpo_mongo.exceptions import DatabaseError
from hpo_mongo.execution.inline import Inline
from hpo_mongo.execution.keeper import Keeper
from hpo_mongo.execution.objective import Limits, publish
from hpo_mongo.storage import lifecycle, presence
from hpo_mongo.storage.presence import Presence
from hpo_mongo.storage.store import NoneOf
from hpo_mongo.tables import named_params
from hpo_mongo.view import View

logger = logging.getLogger(__name__)

_DRIVER_LEASE = 10.0
_GRACE_SECONDS = 2.0


def search(
    trials: Any, view: View, domain: Domain, settings: Settings, url: str | None, observers: Sequence[Callback] = ()
) -> None:
    """Run a search. `url` is where workers can join it; with none, and no local pool, it runs in this process."""
    _Session(trials, view, domain, settings, url).run(list(observers))


class _Session:
    def __init__(self, trials: Any, view: View, domain: Domain, settings: Settings, url: str | None) -> None:
        self._trials, self._view, self._domain, self._settings, self._url = trials, view, domain, settings, url
        self._ledger, self._store = view.ledger, view.ledger.store
        self._deadline = time.monotonic() + (settings.timeout or math.inf)
        self._limits = Limits(settings.trial_timeout, settings.trial_memory)
        self._n_workers = settings.n_workers or int(bool(self._limits) and url is None)
        self._plain = not (self._store.shared or self._n_workers)
        self._me = Presence(self._store, presence.DRIVER, self._ledger.exp_key, _DRIVER_LEASE)
        self._saver = Saver(trials, settings.trials_save_file) if settings.trials_save_file else None

    def run(self, observers: list[Callback]) -> None:
        patience, self._store.give_up_at = self._store.give_up_at, self._deadline + _GRACE_SECONDS
        self._view.searching, was_exposed = True, self._view.exposed
        try:
            with contextlib.ExitStack() as stack:
                self._run(stack, observers)
        except DatabaseError as error:
            if time.monotonic() < self._deadline:
                raise
            logger.warning("The timeout has passed, so the search ends with the results that it has. %s", error)
        except KeyboardInterrupt:
            self._say_how_to_resume()
            raise
        finally:
            self._store.give_up_at = patience
            self._view.searching, self._view.exposed = False, self._view.exposed or was_exposed

    def _run(self, stack: contextlib.ExitStack, observers: list[Callback]) -> None:
        ledger, settings = self._ledger, self._settings
        seed, points = settings.draw_seed(), [self._domain.space.check(p) for p in settings.points_to_evaluate or ()]
        objective = None
        if not self._plain:
            objective = publish(self._store, ledger.exp_key, self._domain, self._limits, settings.ship_exclude)
        opening.open_experiment(ledger, self._domain)
        stack.enter_context(self._attended())
        tags = {} if objective is None else {"objective": objective, "driver": self._me.id}
        proposer = Proposer(self._trials, ledger, self._domain, self._algo(), seed, tags)
        opening.adopt_queued(ledger, self._domain, objective)
        opening.add_start_points(ledger, self._domain, points, proposer.add)
        ledger.sync()
        executor = self._executor(objective)
        loop = Loop(ledger, proposer, executor, settings, self._saver)
        observers += self._observers(stack)
        rules = self._stop_rules()
        bad = None if self._plain or settings.catch_eval_exceptions else callbacks.BadObjective(self._view)
        with self._executing(executor):
            reached = settings.loss_threshold is not None and rules[0](())
            complete = not reached and loop.run([*observers, *rules, *filter(None, [bad])], self._deadline)
            if not complete and not self._plain:
                self._withdraw()
                doomed = bad is not None and bad.error(callbacks.FIRST_TRIALS) is not None
                patience = time.monotonic() + _GRACE_SECONDS if doomed else math.inf
                loop.wait_for_running(observers, min(patience, self._deadline))
        if not complete and not self._plain:
            self._withdraw()  # what local workers have handed back
            ledger.reload()
        if bad is not None and (error := bad.error(1 if complete else callbacks.FIRST_TRIALS)):
            raise error

    @contextlib.contextmanager
    def _attended(self) -> Iterator[None]:
        """Show others that this driver is live, and save the trials when it goes, however it goes."""
        keeper = Keeper(self._store, self._me, lambda: {"max_evals": self._settings.max_evals})
        if self._store.shared:
            self._ledger.experiment.update(max_evals=self._settings.max_evals)
            keeper.start()
        try:
            yield
        finally:
            # A call that follows at once must not find this one live, or it would not write off the errors.
            keeper.close(min(max((self._store.give_up_at or 0.0) - time.monotonic(), 1.0), _DRIVER_LEASE))
            if not self._store.shared:
                self._ledger.sync()
            if self._saver is not None:
                self._saver.save()

    @contextlib.contextmanager
    def _executing(self, executor: Executor) -> Iterator[None]:
        try:
            executor.start()
            yield
        except BaseException:
            self._store.give_up_at = min(self._store.give_up_at or math.inf, time.monotonic() + _GRACE_SECONDS)
            raise
        finally:
            executor.close()

    def _algo(self) -> Callable[..., Any]:
        settings = self._settings
        if settings.warm_start is None and settings.meta_features is None:
            return settings.algo
        from hpo_mongo import warmstart

        features = None if settings.meta_features is None else warmstart.checked_meta_features(settings.meta_features)
        if features is not None:
            # As pairs, because a name may hold a dot.
            self._ledger.experiment.update(meta_features=[list(pair) for pair in features.items()])
        if settings.warm_start is None:
            return settings.algo
        return warmstart.WarmStarted(settings.algo, warmstart.find_sources(self._ledger, settings.warm_start, features))

    def _executor(self, objective: str | None) -> Executor:
        if objective is not None and (self._url is not None or self._n_workers):
            from hpo_mongo.execution.executors import OnWorkers

            return OnWorkers(self._ledger, objective, self._url, self._n_workers)
        reraise = self._plain and not self._settings.catch_eval_exceptions
        return Inline(self._ledger, self._domain, objective, self._trials, reraise)

    def _observers(self, stack: contextlib.ExitStack) -> list[Callback]:
        observers: list[Callback] = [callbacks.ErrorReport()]
        if self._settings.progress is not None:
            bar = self._settings.progress(initial=self._ledger.spent, total=self._settings.max_evals)
            observers.append(callbacks.Progress(self._view, stack.enter_context(bar)))
        return observers

    def _stop_rules(self) -> list[Callback]:
        rules: list[Callback] = []
        if self._settings.loss_threshold is not None:
            rules.append(callbacks.LossThreshold(self._view, self._settings.loss_threshold))
        if self._settings.early_stop_fn is not None:
            rules.append(callbacks.EarlyStop(self._trials, self._settings.early_stop_fn))
        return rules

    def _withdraw(self) -> None:
        """Cancel the queued trials, but for those that another live driver is waiting for."""
        others = [driver["_id"] for driver in presence.live_drivers(self._store, self._ledger.exp_key)]
        which = {**self._ledger.selection, "driver": NoneOf([name for name in others if name != self._me.id])}
        self._store.trials.apply_all(lifecycle.cancel(which, [JOB_STATE_NEW]))

    def _say_how_to_resume(self) -> None:
        row, ledger = self._view.best_row(), self._ledger
        best = "No trial has succeeded yet."
        if row is not None:
            doc = ledger.docs[row]
            params = named_params(ledger.experiment, doc)
            best = f"The best so far is trial {doc['tid']}, with loss {doc['result']['loss']}: {params}."
        if self._store.shared:
            resume = f"Trials on other workers run on. To resume, call fmin again with exp_key={ledger.exp_key!r}."
        elif self._saver is not None:
            resume = f"To resume, call fmin again with trials_save_file={str(self._settings.trials_save_file)!r}."
        else:
            resume = "To resume, call fmin again with the same trials object. trials_save_file keeps them on disk."
        logger.warning("Interrupted after %d trials. %s\n%s", len(ledger.ended), best, resume)
