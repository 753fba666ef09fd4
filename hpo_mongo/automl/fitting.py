"""The course of one fit: choose the starts, search, build the ensemble, record what was learned and clean up."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hpo_mongo import smac
from hpo_mongo.automl import experiment
from hpo_mongo.automl.answer import Answer, build_answer
from hpo_mongo.automl.bagging import Config
from hpo_mongo.automl.components import LEARNERS
from hpo_mongo.automl.knowledge import SHIPPED, Knowledge, Record, record_in, recorded_in
from hpo_mongo.automl.leaderboard import leaderboard
from hpo_mongo.automl.library import Library
from hpo_mongo.automl.metafeatures import meta_features
from hpo_mongo.automl.metric import Metric
from hpo_mongo.automl.options import AutoOptions
from hpo_mongo.automl.problem import Problem
from hpo_mongo.automl.scheduler import Clock
from hpo_mongo.automl.search import last_resort, no_model_error, search
from hpo_mongo.automl.space import PipelineSpace, choose_learners
from hpo_mongo.pyll.stochastic import sample

logger = logging.getLogger(__name__)

RECORDED_PIPELINES = 5
WIDE_COLUMNS = 500
FEW_COLUMNS = {"name": "selection", "column_power": 0.55}


def solve(options: AutoOptions, problem: Problem, end: float) -> tuple[Answer, pd.DataFrame]:
    """Returns the model and the leaderboard by `end`, a reading of `time.monotonic()`."""
    metric, task, pool = problem.metric, problem.metric.task, options._pool()
    space = PipelineSpace(task, choose_learners(options.learners, task), options.preprocessing)
    features = meta_features(task)
    starts = _starts(options, space, features) if options.meta_learning else []
    digest = None if options.trials is None else experiment.claim(options.trials, problem.plan, metric)
    algo = (options.algo or smac.suggest) if options.search else None
    clock = _clock(options.time_budget, metric, end)
    library = search(space, metric, starts, algo, pool, clock, options.max_trials, options.show_progressbar)
    if not library.members:
        # Up to half of the overrun that the budget allows.
        seconds = min(end + 0.05 * options.time_budget + 0.3 - time.monotonic(), options.time_budget + 0.3)
        metric = _without_search(space, metric, library, pool.trials, max(seconds, 0.2))
    members = library.members if options.ensemble else library.members[:1]
    answer = build_answer(members, metric, problem.classes, max(end, time.monotonic() + 0.1))
    if digest is not None:
        leaders = sorted(answer.weights, key=answer.weights.__getitem__, reverse=True)[:RECORDED_PIPELINES]
        record_in(options.trials, Record(digest, task.kind, features, [member.config for member in leaders]))
    library.keep(answer.weights)
    return answer, leaderboard(library, answer.weights, pool.trials, space.expr)


def _clock(budget: float, metric: Metric, end: float) -> Clock:
    """The search leaves time for the ensemble, which takes longer when every loss is a call to a scorer."""
    reserve = min(0.15 + budget * (0.02 if metric.is_vectorised else 0.06), budget / 2, 30)
    return Clock(end - reserve, budget * (0.25 if len(metric.task.splits) > 1 else 0.5))


def _starts(options: AutoOptions, space: PipelineSpace, features: dict[str, float]) -> list[Config]:
    knowledge = Knowledge.load(SHIPPED if isinstance(options.meta_learning, bool | np.bool_) else options.meta_learning)
    if options.trials is not None:
        knowledge = replace(knowledge, records=[*recorded_in(options.trials), *knowledge.records])
    starts = _adapted(knowledge.starts(space.task.kind, features), space)
    # A learner that no known table has seen gets its chance early if it is the user's own, and else at the end.
    rng, known = np.random.default_rng(space.task.seed), {config["learner"]["name"] for config in starts}
    for name in [name for name in space.learners if name not in known]:
        starts.insert(len(starts) if name in LEARNERS else 1, sample(space.branches[name], rng))
    return starts


def _adapted(configs: Iterable[Config], space: PipelineSpace) -> list[Config]:
    """The known tables are all narrow, so on a wide one each pipeline is also tried on the best columns alone."""
    if space.task.shape.columns > WIDE_COLUMNS:
        configs = [variant for config in configs for variant in (config | {"features": FEW_COLUMNS}, config)]
    return list(filter(None, map(space.adapt, configs)))


def _without_search(space: PipelineSpace, metric: Metric, library: Library, trials: Any, seconds: float) -> Metric:
    """Only built-in learners are trusted to run here, where nothing could stop them."""
    starts = _adapted(Knowledge.load().portfolios[space.task.kind], space)
    trusted = [c for c in starts if space.learners[name := c["learner"]["name"]] is LEARNERS[name]]
    error = no_model_error(library, trials)
    metric = last_resort(space, metric, trusted, library, seconds)
    if not library.members:
        raise error
    logger.warning("The search gave no model, so this one was trained in a hurry, here and on one fold. %s", error)
    return metric
