"""`Trials`, and the other names that hyperopt keeps in this module."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Self

from hpo_mongo import auto, progress, pyll
from hpo_mongo.documents import (
    JOB_STATE_CANCEL,
    JOB_STATE_DONE,
    JOB_STATE_ERROR,
    JOB_STATE_NEW,
    JOB_STATE_RUNNING,
    JOB_STATES,
    JOB_VALID_STATES,
    STATUS_FAIL,
    STATUS_NEW,
    STATUS_OK,
    STATUS_PRUNED,
    STATUS_RUNNING,
    STATUS_STRINGS,
    STATUS_SUSPENDED,
    TRIAL_KEYS,
    TRIAL_MISC_KEYS,
    Result,
    SONify,
    TrialDoc,
    check_trial,
    miscs_to_idxs_vals,
    miscs_update_idxs_vals,
    new_trial,
    sourced_trial,
    spec_from_misc,
)
from hpo_mongo.domain import Ctrl, Domain
from hpo_mongo.driver import Settings, search
from hpo_mongo.driver.saving import load_trials
from hpo_mongo.exceptions import (
    AllTrialsFailed,
    DuplicateLabel,
    InvalidAnnotatedParameter,
    InvalidArgument,
    InvalidLoss,
    InvalidResultStatus,
    InvalidTrial,
)
from hpo_mongo.storage import moving, snapshot
from hpo_mongo.storage.ledger import MemoryLedger
from hpo_mongo.storage.memory import MemoryStore, attachment_key
from hpo_mongo.storage.store import OneOf
from hpo_mongo.trials_views import TrialsViews

__all__ = [
    "JOB_STATES",
    "JOB_STATE_CANCEL",
    "JOB_STATE_DONE",
    "JOB_STATE_ERROR",
    "JOB_STATE_NEW",
    "JOB_STATE_RUNNING",
    "JOB_VALID_STATES",
    "STATUS_FAIL",
    "STATUS_NEW",
    "STATUS_OK",
    "STATUS_PRUNED",
    "STATUS_RUNNING",
    "STATUS_STRINGS",
    "STATUS_SUSPENDED",
    "TRIAL_KEYS",
    "TRIAL_MISC_KEYS",
    "AllTrialsFailed",
    "Ctrl",
    "Domain",
    "DuplicateLabel",
    "InvalidLoss",
    "InvalidResultStatus",
    "InvalidTrial",
    "SONify",
    "Trials",
    "miscs_to_idxs_vals",
    "miscs_update_idxs_vals",
    "pyll",
    "spec_from_misc",
    "trials_from_docs",
]

_MOST_IDS = 10_000_000
_INTERNAL = ("_ledger", "_view", "_shown", "_shown_revision")


class Trials(TrialsViews):
    """The trials of a search, in memory. The documents are plain dicts, and may be edited."""

    asynchronous = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Subclasses written for hyperopt often assign its fields and never call `__init__`.
        trials = super().__new__(cls)
        trials._bind(MemoryLedger(MemoryStore(), None))
        return trials

    def __init__(self, exp_key: str | None = None, refresh: bool = True) -> None:
        self._bind(MemoryLedger(MemoryStore(), exp_key))

    @property
    def _memory(self) -> MemoryStore:
        store = self._ledger.store
        if not isinstance(store, MemoryStore):
            raise InvalidArgument("Trials in a database cannot be replaced by assignment. Use insert_trial_docs.")
        return store

    @property
    def _worker_url(self) -> str | None:
        return None

    @property
    def _dynamic_trials(self) -> list[TrialDoc]:
        self._view.exposed = True
        return self._ledger.docs if self._ledger.store.shared else self._memory.trials.docs

    @_dynamic_trials.setter
    def _dynamic_trials(self, docs: list[TrialDoc]) -> None:
        self._memory.trials.docs = docs
        self._memory.reindex()

    @property
    def _ids(self) -> set[Any]:
        return {doc["tid"] for doc in self._dynamic_trials}

    @_ids.setter
    def _ids(self, ids: Iterable[int]) -> None:
        self._memory.next_id = max(ids, default=-1) + 1

    @TrialsViews.attachments.setter  # type: ignore[attr-defined,untyped-decorator]
    def attachments(self, attachments: MutableMapping[str, Any]) -> None:
        self._memory.blobs.attached = attachments

    def refresh(self) -> None:
        """Take in new trials and edits."""
        self._ledger.refresh()
        self._shown_revision = -1

    def view(self, exp_key: str | None = None, refresh: bool = True) -> Trials:
        """Another experiment in the same store."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._bind(type(self._ledger)(self._ledger.store, exp_key))
        if refresh:
            other.refresh()
        return other

    def delete_all(self) -> None:
        self._bind(MemoryLedger(MemoryStore(), self.exp_key))

    def aname(self, trial: TrialDoc, name: str) -> str:
        return attachment_key(trial, name)

    def count_by_state_unsynced(self, arg: int | Iterable[int]) -> int:
        """Count in the store itself, errors included."""
        states = set(arg) if isinstance(arg, Iterable) else {arg}
        return self._ledger.store.trials.count({**self._ledger.selection, "state": OneOf(states)})

    def new_trial_ids(self, n: int) -> list[int]:
        if not 0 <= n <= _MOST_IDS:
            raise InvalidArgument(f"new_trial_ids gives from 0 to {_MOST_IDS:,} tids at a time, not {n}.")
        return self._ledger.store.allocate_ids(n)

    def new_trial_docs(
        self, tids: Sequence[Any], specs: Sequence[Any], results: Sequence[Result], miscs: Sequence[dict[str, Any]]
    ) -> list[TrialDoc]:
        rows = zip(tids, specs, results, miscs, strict=True)
        return [new_trial(tid, misc, self.exp_key, result, spec) for tid, spec, result, misc in rows]

    def source_trial_docs(
        self,
        tids: Sequence[Any],
        specs: Sequence[Any],
        results: Sequence[Result],
        miscs: Sequence[dict[str, Any]],
        sources: Sequence[TrialDoc],
    ) -> list[TrialDoc]:
        """Documents for results that came out of other trials, whose state and owner they take."""
        return [sourced_trial(*row) for row in zip(tids, specs, results, miscs, sources, strict=True)]

    def assert_valid_trial(self, trial: TrialDoc) -> TrialDoc:
        check_trial(trial, self.exp_key)
        return trial

    def insert_trial_doc(self, doc: TrialDoc) -> Any:
        return self.insert_trial_docs([doc])[0]

    def insert_trial_docs(self, docs: Iterable[TrialDoc]) -> list[Any]:
        """Add trials, copying those of another experiment. They show after the next `refresh()`."""
        docs = list(docs)
        for doc in docs:
            check_trial(doc, doc.get("exp_key") if isinstance(doc, Mapping) else None)
        return self._insert_trial_docs([self.assert_valid_trial(doc) for doc in moving.take_in(self._ledger, docs)])

    def _insert_trial_docs(self, docs: Iterable[TrialDoc]) -> list[Any]:
        docs = list(docs)
        self._view.exposed = True
        self._ledger.insert(docs)
        return [doc["tid"] for doc in docs]

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in _INTERNAL}
        return own | snapshot.take(self._ledger)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        self._bind(snapshot.restore(state))
        vars(self).update(state)

    def fmin(
        self,
        fn: Callable[..., Any],
        space: Any,
        algo: Callable[..., Any] | None = None,
        max_evals: int | None = None,
        timeout: float | None = None,
        loss_threshold: float | None = None,
        max_queue_len: int | None = None,
        rstate: Any = None,
        verbose: bool = False,
        pass_expr_memo_ctrl: bool | None = None,
        catch_eval_exceptions: bool = False,
        return_argmin: bool = True,
        show_progressbar: Any = True,
        early_stop_fn: Callable[..., Any] | None = None,
        trials_save_file: str | os.PathLike[str] | None = "",
        **options: Any,
    ) -> Any:
        """`hpo_mongo.fmin` on these trials. `options` are its arguments that hyperopt's `Trials.fmin` lacks."""
        settings = Settings(
            algo=auto.suggest if algo is None else algo,
            max_evals=max_evals,  # type: ignore[arg-type]
            timeout=timeout,
            loss_threshold=loss_threshold,
            rstate=rstate,
            max_queue_len=max_queue_len,
            catch_eval_exceptions=catch_eval_exceptions,
            progress=progress.chosen(verbose, show_progressbar),
            early_stop_fn=early_stop_fn,
            trials_save_file=trials_save_file,
            **options,
        )
        if isinstance(space, str) and space == "annotated":
            fn, space = _from_annotations(fn)
        self._search(Domain(fn, space, self._workdir, pass_expr_memo_ctrl), settings)
        if return_argmin:
            return self.argmin
        return self.best_params if len(self) else None

    @property
    def _workdir(self) -> str | None:
        return None

    def _search(self, domain: Domain, settings: Settings) -> None:
        domain.pruner = settings.pruner
        if settings.trials_save_file:
            self._reconcile_with(settings.trials_save_file)
        # A subclass that overrides `refresh` does so to hear of each trial, as it would in hyperopt.
        observers = [] if type(self).refresh is Trials.refresh else [lambda _: self.refresh()]
        search(self, self._view, domain, settings, self._worker_url, observers)

    def _reconcile_with(self, path: str | os.PathLike[str]) -> None:
        """Resume from the save file if these trials are empty, and never replace it with fewer."""
        saved = load_trials(path)
        if saved is None:
            return
        if not isinstance(saved, Trials):  # a class of the user's that derives from hyperopt's
            saved = trials_from_docs(saved._dynamic_trials, validate=False)
        self.refresh()
        held, stored = len(self._ledger.docs), len(saved._dynamic_trials)
        if not held and not self._ledger.store.shared:
            self._bind(saved._ledger)
        elif held < stored:
            raise InvalidArgument(
                f"{os.fspath(path)} holds {stored} trials, and saving these {held} over it would lose some. "
                "Leave out `trials` to resume from the file, or name another file."
            )


def _from_annotations(fn: Callable[..., Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    parameters = inspect.signature(fn, eval_str=True).parameters
    space = {name: p.annotation for name, p in parameters.items() if p.annotation is not p.empty}
    for name, annotation in space.items():
        if not isinstance(annotation, pyll.Apply):
            raise InvalidAnnotatedParameter(
                f'With space="annotated", annotations must be hp expressions, but {name!r} has {annotation!r}.'
            )
    return lambda point: fn(**point), space


def trials_from_docs(docs: Iterable[TrialDoc], validate: bool = True, **kwargs: Any) -> Trials:
    trials = Trials(**kwargs)
    (trials.insert_trial_docs if validate else trials._insert_trial_docs)(docs)
    trials.refresh()
    return trials
