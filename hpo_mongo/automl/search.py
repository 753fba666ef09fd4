"""One `fmin` call over the pipeline space, and a last resort in case it ends without a model."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tqdm import tqdm

from hpo_mongo import STATUS_OK, MongoTrials, fmin
from hpo_mongo.automl.bagging import Config
from hpo_mongo.automl.costs import Costs, thinned
from hpo_mongo.automl.library import Library
from hpo_mongo.automl.metric import Metric
from hpo_mongo.automl.objective import Objective, Terms
from hpo_mongo.automl.scheduler import Algo, Clock, Scheduler
from hpo_mongo.automl.space import PipelineSpace
from hpo_mongo.documents import error_of
from hpo_mongo.exceptions import AllTrialsFailed

logger = logging.getLogger(__name__)

LAST_RESORT_TID = -1
START_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Pool:
    """Where trials run. With `n_workers` at 0 that is the cluster if there is one, and else this process."""

    trials: Any
    n_workers: int
    memory_limit: int | str | None


def search(
    space: PipelineSpace,
    metric: Metric,
    starts: Iterable[Config],
    algo: Algo | None,
    pool: Pool,
    clock: Clock,
    max_trials: int | None,
    show_progressbar: bool,
) -> Library:
    library, trials, begun = Library(pool.trials), pool.trials, time.monotonic()
    seconds = clock.end - begun
    supervised = pool.n_workers or trials.asynchronous
    layout = "{percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(total=max(seconds, 1e-3), bar_format=layout, disable=not show_progressbar) as bar:

        def after_trial(trials: Any) -> tuple[bool, list[Any]]:
            library.collect()
            best = f", best score {-library.members[0].loss:.4g}" if library.members else ""
            bar.set_postfix_str(f"{len(library.results)} pipelines{best}", refresh=False)
            bar.update(min(time.monotonic() - begun, seconds) - bar.n)
            return False, []

        try:
            fmin(
                Objective(metric, space.learners),
                space.expr,
                Scheduler(space, starts, algo, library, clock),
                max_evals=max_trials,
                timeout=max(seconds, 1e-3),
                trials=trials,
                rstate=space.task.seed,
                catch_eval_exceptions=True,
                verbose=False,
                early_stop_fn=after_trial,
                n_workers=pool.n_workers,
                trial_timeout=1.5 * clock.per_trial + START_UP_SECONDS if supervised else None,
                trial_memory=pool.memory_limit,
            )
        except AllTrialsFailed:
            logger.info("The search has ended without a finished pipeline.")
        if isinstance(trials, MongoTrials):
            # They would hold up their workers, and then store models that nobody deletes.
            trials.cancel_unfinished()
        after_trial(trials)
    return library


def last_resort(
    space: PipelineSpace, metric: Metric, starts: Iterable[Config], library: Library, seconds: float
) -> Metric:
    """Train the first pipeline that fits in the time, here, on one fold and as many rows as there is time for.

    Returns the metric of that fold.
    """
    task = thinned(replace(space.task, splits=space.task.splits[-1:]), seconds)
    metric, costs, end = replace(metric, task=task), Costs(task, space.learners), time.monotonic() + seconds
    for config in sorted(starts, key=lambda config: max(costs.least(config), seconds)):
        result = Objective(metric, space.learners).run(config, Terms(max(end - time.monotonic(), 0.0)))
        library.add(LAST_RESORT_TID, result, result.pop("attachments", {}))
        if result["status"] == STATUS_OK or time.monotonic() > end:
            break
    return metric


def no_model_error(library: Library, trials: Any) -> AllTrialsFailed:
    failures = [result["failure"] for result in library.results.values() if result.get("failure")]
    failures += [": ".join(error_of(doc) or ()) for doc in trials.failed]
    if failures:
        return AllTrialsFailed(f"No pipeline could be trained. {len(failures)} failed, the first with {failures[0]}")
    if trials.asynchronous and not library.results:
        return AllTrialsFailed("No worker finished a pipeline in the time. Start hpo-worker, or raise time_budget.")
    return AllTrialsFailed("No pipeline finished in the time. Raise time_budget, or allow faster learners.")
