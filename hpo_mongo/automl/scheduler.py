"""The `algo` of an AutoML search: the meta-learned pipelines first, then an optimizer's, all within the time left."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hpo_mongo import STATUS_OK, STATUS_PRUNED, rand
from hpo_mongo.automl.bagging import Config
from hpo_mongo.automl.costs import Costs
from hpo_mongo.automl.library import Library
from hpo_mongo.automl.objective import TERMS, Terms
from hpo_mongo.automl.space import PipelineSpace
from hpo_mongo.documents import TrialDoc, Vals, new_misc, new_trial, vals_of
from hpo_mongo.exceptions import InvalidTrial

Algo = Callable[..., list[TrialDoc]]
REDRAWS = 8
RANDOM_DRAWS = 60
RACE_RANK = 8
MAX_CRASHES = 2


@dataclass(frozen=True)
class Clock:
    """When the search ends by `time.monotonic()`, and the most seconds for one pipeline."""

    end: float
    per_trial: float

    def allowance(self) -> float:
        return min(self.per_trial, self.end - time.monotonic())


class Scheduler:
    def __init__(
        self, space: PipelineSpace, starts: Iterable[Config], algo: Algo | None, library: Library, clock: Clock
    ) -> None:
        self._space, self._algo, self._library, self._clock = space, algo, library, clock
        self._starts = list(starts)
        self._costs = Costs(space.task, space.learners)
        self._observed: set[int] = set()
        self._crashes: Counter[str] = Counter()

    def __call__(self, new_ids: Sequence[int], domain: Any, trials: Any, seed: int) -> list[TrialDoc]:
        self._observe(domain, trials)
        tried = {_key(vals_of(doc)) for doc in [*trials.trials, *trials.failed]}
        rng, docs = np.random.default_rng(seed), []
        for tid in new_ids:
            doc = self._start(tid, domain, trials, tried) or self._challenger(tid, domain, trials, tried, rng)
            if doc is None:
                break
            tried.add(_key(vals_of(doc)))
            docs.append(doc)
        return docs

    def _observe(self, domain: Any, trials: Any) -> None:
        self._library.collect()
        for tid, result in self._library.results.items():
            if tid not in self._observed and result["status"] in (STATUS_OK, STATUS_PRUNED):
                self._observed.add(tid)
                config, folds = result["pipeline"], len(self._space.task.splits)
                seconds = result["seconds"] * folds / result.get("step", folds)
                # A learner that was stopped by the clock shows only that it needs at least so long.
                known = config["learner"]["name"] in self._space.learners
                if known and not (result["hurried"] and seconds < self._costs.full(config)):
                    self._costs.observe(config, seconds)
        crashed = [doc for doc in trials.failed if doc["misc"].get("space") == domain.space.fingerprint]
        self._crashes = Counter(domain.space.point(vals_of(doc))["learner"]["name"] for doc in crashed)

    def _affordable(self, config: Config) -> bool:
        name = config["learner"]["name"]
        # Each crash or hang costs a new process, so a learner that has more of those than results is given up.
        successes = sum(member.config["learner"]["name"] == name for member in self._library.members)
        return self._crashes[name] < MAX_CRASHES + successes and self._costs.least(config) <= self._clock.allowance()

    def _start(self, tid: int, domain: Any, trials: Any, tried: set[Any]) -> TrialDoc | None:
        """One that is too slow stays in the list, since measured times may yet show that it is not."""
        starts, allowance = list(filter(self._affordable, self._starts)), self._clock.allowance()
        if tried:
            # They were ranked on small tables. On a large one, those that would be cut short wait for the others.
            starts.sort(key=lambda config: max(self._costs.full(config), allowance))
        for config in starts:
            self._starts.remove(config)
            try:
                vals = domain.space.vals_from(config)
            except InvalidTrial:
                continue  # recorded when its learner had other options
            if _key(vals) not in tried:
                misc = new_misc(tid, domain.params, vals, domain.cmd, domain.workdir)
                return self._with_terms(new_trial(tid, misc, trials.exp_key), trials, racing=False)
        return None

    def _challenger(
        self, tid: int, domain: Any, trials: Any, tried: set[Any], rng: np.random.Generator
    ) -> TrialDoc | None:
        """A proposal is taken with odds in inverse proportion to its cost, so that cheap ones are tried more often."""
        fallback, least = None, math.inf
        for draw, doc in enumerate(self._draws(tid, domain, trials, rng)):
            config = domain.space.point(vals_of(doc))
            if _key(vals_of(doc)) not in tried and self._affordable(config):
                cost = self._costs.full(config)
                if cost * rng.random() <= self._clock.per_trial / 8:
                    return self._with_terms(doc, trials, racing=True)
                if cost < least:
                    fallback, least = doc, cost
            if fallback is not None and draw + 1 >= REDRAWS:
                break
        return fallback and self._with_terms(fallback, trials, racing=True)

    def _draws(self, tid: int, domain: Any, trials: Any, rng: np.random.Generator) -> Iterator[TrialDoc]:
        """The optimizer's proposals and, in case it insists on what there is no time for, random ones."""
        for algo in [self._algo] * REDRAWS + [rand.suggest] * RANDOM_DRAWS:
            if self._algo is None or algo is None or self._clock.allowance() <= 0:
                return
            yield from algo([tid], domain, trials, int(rng.integers(2**31)))

    def _with_terms(self, doc: TrialDoc, trials: Any, racing: bool) -> TrialDoc:
        """A challenger stays in the race while it keeps up with one of the leading pipelines on the same folds."""
        leaders = [member.result for member in self._library.members[:RACE_RANK]]
        bar = max(result["early_loss"] for result in leaders) if racing and len(leaders) == RACE_RANK else None
        # The score may be undefined on the first folds alone, as AUC is where they lack a rare class.
        is_known = leaders and math.isfinite(leaders[0]["early_loss"])
        shift = leaders[0]["loss"] - leaders[0]["early_loss"] if is_known else 0.0
        deadline = None if trials.asynchronous else time.time() + self._clock.end - time.monotonic()
        doc["misc"][TERMS] = asdict(Terms(self._clock.allowance(), deadline, bar, shift))
        return doc


def _key(vals: Vals) -> frozenset[tuple[str, Any]]:
    return frozenset(vals.items())
