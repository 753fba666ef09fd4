"""From the arguments of `fit` to a task with its folds and its metric."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from hpo_mongo.automl import inputs
from hpo_mongo.automl.costs import thinned
from hpo_mongo.automl.experiment import Plan, stored_plan
from hpo_mongo.automl.metric import Metric
from hpo_mongo.automl.options import AutoOptions
from hpo_mongo.automl.plain import Array
from hpo_mongo.automl.table import encode
from hpo_mongo.automl.task import Shape, Task, count_folds, given_splits, own_splits, shape_of, usable_splits


@dataclass(frozen=True)
class Problem:
    metric: Metric
    classes: Array | None
    encoder: Pipeline
    plan: Plan


def pose(options: AutoOptions, data: Any, y: Any, weight: Any, groups: Any, classification: bool) -> Problem:
    rows = data.shape[0]
    classes, target = inputs.checked_labels(y, rows) if classification else (None, inputs.checked_numbers(y, rows))
    weight, groups = inputs.checked_weights(weight, rows), inputs.checked_groups(groups, rows)
    n_classes, table = 0 if classes is None else len(classes), encode(data)
    plan = _plan(options, shape_of(table.x, n_classes))
    if options.cv is None or isinstance(options.cv, Integral):
        splits = own_splits(target, n_classes, groups, plan.n_folds, plan.seed)
    else:
        splits = given_splits(options.cv, data, target if classes is None else classes[target], groups)
    splits = usable_splits(splits, target, n_classes, weight)
    task = thinned(Task(table.x, table.levels, target, n_classes, weight, splits, plan.seed), options.time_budget)
    return Problem(_metric(task, options.scoring, classes, data), classes, table.encoder, plan)


def _plan(options: AutoOptions, shape: Shape) -> Plan:
    if options.trials is not None and (plan := stored_plan(options.trials)):
        return plan
    seed = int(check_random_state(options.random_state).randint(2**30))
    return Plan(seed, int(options.cv) if isinstance(options.cv, Integral) else count_folds(shape, options.time_budget))


def _metric(task: Task, scoring: Any, classes: Array | None, data: Any) -> Metric:
    if scoring is None:
        return Metric.smooth(task)
    metric = Metric(task, scoring, classes)
    # scikit-learn's own scorers never look at X, so for those it need not travel to the workers.
    if callable(scoring) and not type(scoring).__module__.startswith("sklearn."):
        metric = replace(metric, inputs=data)
    metric.check()
    return metric
