"""One conditional space over whole pipelines, holding only the combinations that can work on the table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpo_mongo import hp
from hpo_mongo.automl.bagging import Config, data_options
from hpo_mongo.automl.components import LEARNERS, data
from hpo_mongo.automl.components.base import Learner
from hpo_mongo.automl.components.features import PREPROCESSORS
from hpo_mongo.automl.task import Task
from hpo_mongo.exceptions import InvalidArgument

NO_FEATURES = {"name": "none"}


def choose_learners(wanted: Iterable[str | Learner] | None, task: Task) -> dict[str, Learner]:
    """Those of the wanted learners, by default the built-in ones, that can do the task."""
    chosen: dict[str, Learner] = {}
    for entry in LEARNERS if wanted is None else wanted:
        learner = LEARNERS.get(entry) if isinstance(entry, str) else entry
        if not isinstance(learner, Learner):
            raise InvalidArgument(f"`learners` holds {entry!r}, which is neither a Learner nor one of {list(LEARNERS)}")
        if chosen.setdefault(learner.name, learner) is not learner:
            raise InvalidArgument(f"Two learners are named {learner.name!r}")
        if "name" in learner.space:
            raise InvalidArgument(f"The space of learner {learner.name!r} may not have a parameter called 'name'")
        if not learner.features or not PREPROCESSORS.keys() >= set(learner.features):
            raise InvalidArgument(f"The features of learner {learner.name!r} must be some of {list(PREPROCESSORS)}")
    able = {
        name: learner for name, learner in chosen.items() if task.kind in learner.tasks and _features(learner, task)
    }
    if not able:
        table = "a sparse table" if task.is_sparse else "this table"
        raise InvalidArgument(f"None of the learners {list(chosen)} can do a {task.kind} on {table}")
    return able


def _features(learner: Learner, task: Task) -> list[str]:
    return [name for name in learner.features if not task.is_sparse or (learner.sparse and PREPROCESSORS[name].sparse)]


class PipelineSpace:
    """Without `preprocessing` each learner gets only what it needs to run."""

    def __init__(self, task: Task, learners: Mapping[str, Learner], preprocessing: bool) -> None:
        self.task, self.learners, self._preprocessing = task, learners, preprocessing
        # Learners share these, so that what the search finds out with one serves the others.
        self._shared = {
            "imputation": hp.choice("imputation", data.IMPUTATIONS),
            "scaling": hp.choice("scaling", data.SCALINGS),
            "balancing": hp.pchoice("balancing", list(zip((0.85, 0.15), data.BALANCINGS, strict=True))),
        }
        self.branches = {name: self._branch(learner) for name, learner in learners.items()}
        self.expr = hp.choice("learner", list(self.branches.values()))

    def _branch(self, learner: Learner) -> dict[str, Any]:
        task, name = self.task, learner.name
        branch: dict[str, Any] = {"learner": {"name": name, **learner.space}, "features": NO_FEATURES}
        if not self._preprocessing:
            return branch
        branch["features"] = _feature_choice(f"{name}.features", _features(learner, task))
        if task.levels:
            encodings = data.SCALED_ENCODINGS if learner.scaled else data.TREE_ENCODINGS
            branch["encoding"] = hp.choice(f"{name}.encoding", encodings)
        relevant = {
            "imputation": task.has_missing and not learner.missing,
            "scaling": learner.scaled and task.n_numeric and not task.is_sparse,
            "balancing": task.n_classes,
        }
        return branch | {key: self._shared[key] for key, matters in relevant.items() if matters}

    def adapt(self, config: Config) -> Config | None:
        """A pipeline from another table with the options that exist here, or None if its parts do not."""
        learner = self.learners.get(config["learner"]["name"])
        if learner is None or config["learner"].keys() != {"name", *learner.space}:
            return None
        if not self._preprocessing:
            return {"learner": config["learner"], "features": NO_FEATURES}
        if config["features"]["name"] not in _features(learner, self.task):
            return None
        imputation, encoding, scaling = data_options(config, learner)
        full = {"imputation": imputation, "encoding": encoding, "scaling": scaling, "balancing": "none"} | config
        return {key: full[key] for key in self.branches[learner.name]}


def _feature_choice(label: str, names: Sequence[str]) -> Any:
    """A table is most often best left as it is, so "none" is as likely as all the others together."""
    odds = [max(1, len(names) - 1) if name == "none" else 1 for name in names]
    options = [{"name": name, **PREPROCESSORS[name].space} for name in names]
    return hp.pchoice(label, [(share / sum(odds), option) for share, option in zip(odds, options, strict=True)])
