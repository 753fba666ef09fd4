"""`fmin`, the call that runs a search."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial as partial
from typing import Any

from hpo_mongo.base import Trials, trials_from_docs
from hpo_mongo.documents import TrialDoc, new_misc, new_trial
from hpo_mongo.domain import fmin_pass_expr_memo_ctrl as fmin_pass_expr_memo_ctrl
from hpo_mongo.fmin_iter import FMinIter as FMinIter
from hpo_mongo.pruners import Pruner
from hpo_mongo.space import Space
from hpo_mongo.transfer import taken_over


def fmin(
    fn: Callable[..., Any],
    space: Any,
    algo: Callable[..., Any] | None = None,
    max_evals: int | None = None,
    timeout: float | None = None,
    loss_threshold: float | None = None,
    trials: Trials | None = None,
    rstate: Any = None,
    allow_trials_fmin: bool = True,
    pass_expr_memo_ctrl: bool | None = None,
    catch_eval_exceptions: bool = False,
    verbose: bool = True,
    return_argmin: bool = True,
    points_to_evaluate: Sequence[Mapping[str, Any]] | None = None,
    max_queue_len: int | None = None,
    show_progressbar: Any = True,
    early_stop_fn: Callable[..., Any] | None = None,
    trials_save_file: str | os.PathLike[str] | None = "",
    *,
    n_workers: int | None = None,
    trial_timeout: float | None = None,
    trial_memory: int | str | None = None,
    ship_exclude: Sequence[str] | None = None,
    pruner: Pruner | None = None,
    warm_start: Any = None,
    meta_features: Mapping[str, Any] | None = None,
) -> Any:
    """Minimize `fn` over `space`, and return the raw values of the best trial.

    Args:
        fn: Takes a point and returns a loss, or a dict with `status` and `loss`.
        space: An `hp` expression, or any nesting of dicts, lists and tuples with such expressions in it.
        algo: A `suggest` function. The default is `auto.suggest`.
        max_evals: The total number of trials, those already in `trials` included.
        timeout: Seconds after which the search ends.
        loss_threshold: Stop once the best loss is below this.
        trials: Where trials are kept: `Trials` (the default) or `MongoTrials`.
        rstate: A numpy Generator or RandomState, or an integer seed.
        allow_trials_fmin: Whether a subclass's own `fmin` method is called.
        pass_expr_memo_ctrl: Call `fn(expr=, memo=, ctrl=)` instead of `fn(point)`.
        catch_eval_exceptions: Record an exception from `fn` and go on, whatever happens.
        verbose: False hides the progress bar.
        return_argmin: False returns the best point as `fn` got it.
        points_to_evaluate: Raw values to try first, once, on top of `max_evals`.
        max_queue_len: The most trials that may wait. By default the queue follows the workers.
        show_progressbar: False, or a context manager like those in `progress`.
        early_stop_fn: `(trials, *state) -> (stop, state)`, called after each trial.
        trials_save_file: A file that the trials are saved to, and resumed from.
        n_workers: Run this many trials at once in local processes; -1 for one a core.
        trial_timeout: Seconds after which a trial is killed and recorded as an error.
        trial_memory: The same for resident memory, in bytes or as a size such as "4GB".
        ship_exclude: Names or patterns of the user's modules that are not sent to workers.
        pruner: A rule from `pruners`, which ends trials that `report` poor losses.
        warm_start: Earlier experiments to learn from: a list of `Trials` or exp_keys, or "nearest".
        meta_features: Numbers or text that describe this task, by which "nearest" compares experiments.
    """
    trials = Trials() if trials is None else taken_over(trials)
    # Only when given, because a subclass's `fmin` may have hyperopt's signature.
    newer = {
        "points_to_evaluate": points_to_evaluate,
        "n_workers": n_workers,
        "trial_timeout": trial_timeout,
        "trial_memory": trial_memory,
        "ship_exclude": ship_exclude,
        "pruner": pruner,
        "warm_start": warm_start,
        "meta_features": meta_features,
    }
    return (type(trials) if allow_trials_fmin else Trials).fmin(
        trials,
        fn,
        space,
        algo=algo,
        max_evals=max_evals,
        timeout=timeout,
        loss_threshold=loss_threshold,
        max_queue_len=max_queue_len,
        rstate=rstate,
        verbose=verbose,
        pass_expr_memo_ctrl=pass_expr_memo_ctrl,
        catch_eval_exceptions=catch_eval_exceptions,
        return_argmin=return_argmin,
        show_progressbar=show_progressbar,
        early_stop_fn=early_stop_fn,
        trials_save_file=trials_save_file,
        **{name: value for name, value in newer.items() if value is not None},
    )


def space_eval(space: Any, hp_assignment: Mapping[str, Any]) -> Any:
    """The point that raw values stand for: what `fmin` returned, or a trial's `misc["vals"]`."""
    return Space(space).point(hp_assignment)


def generate_trial(tid: int, space: Mapping[str, Any]) -> TrialDoc:
    """A queued trial for raw values, which does not count toward `max_evals`."""
    return new_trial(tid, new_misc(tid, space, space)) | {"start_point": True}


def generate_trials_to_calculate(points: Sequence[Mapping[str, Any]]) -> Trials:
    """Trials whose search begins with these raw values."""
    return trials_from_docs(generate_trial(tid, point) for tid, point in enumerate(points))
