"""The cases that wide.py times. A system is `package:variant`, where the variant is an optimizer or a store."""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from overhead import loss, mixed_params
from problems import Param
from tuners import OptunaStyle, draw, hp_space

import hpo_mongo
from hpo_mongo import MongoTrials, Search, Trials, hp, pruners

TEN = mixed_params(10)
MODELS = ("hpo_mongo:tpe", "hpo_mongo:auto", "hyperopt:tpe", "optuna:tpe")
OPTIMIZERS = ("rand", "qmc", "grid", "anneal", "tpe", "gp", "smac", "auto")
STORES = ("hpo_mongo:memory", "hpo_mongo:pool", "hpo_mongo:mongod")


@dataclass(frozen=True)
class Case:
    function: Callable[[Run, int], None]
    sizes: tuple[int, ...]
    systems: tuple[str, ...]


CASES: dict[str, Case] = {}


def case(sizes: tuple[int, ...], *systems: str) -> Callable[[Callable], None]:
    return lambda function: CASES.update({function.__name__: Case(function, sizes, systems)})


class Run:
    def __init__(self, system: str, url: str, stack: contextlib.ExitStack) -> None:
        self.package, self.variant = system.split(":")
        self.api, self.url, self._stack = importlib.import_module(self.package), url, stack

    @contextlib.contextmanager
    def timed(self, step: str = "") -> Iterator[None]:
        started = time.perf_counter()
        yield
        print(json.dumps([step, time.perf_counter() - started]), flush=True)

    def start_worker(self, *flags: str) -> None:
        command = [sys.executable, "-m", "hpo_mongo_workers", f"--mongo={self.url}", "--poll-interval=0.1", *flags]
        worker = self._stack.enter_context(subprocess.Popen(command))
        self._stack.callback(worker.terminate)
        while not MongoTrials(self.url).handle.store.presence.size():
            time.sleep(0.1)

    def place(self, workers: int = 2) -> dict[str, Any]:
        """The arguments of `fmin` for this variant's store."""
        if self.variant == "mongod":
            if workers:
                self.start_worker(f"--slots={workers}")
            return {"trials": MongoTrials(self.url, "wide")}
        if self.variant == "mongomock":
            return {"trials": MongoTrials("mongomock://wide")}
        return {"trials": self.api.Trials()} | ({"n_workers": workers} if self.variant == "pool" else {})

    def fmin(self, objective: Callable, space: Any, n: int, algo: str = "tpe", **options: Any) -> None:
        rstate, suggest = np.random.default_rng(0), getattr(self.api, algo).suggest
        self.api.fmin(objective, space, suggest, n, rstate=rstate, verbose=False, **options)

    def study(self, algo: str = "tpe", **options: Any) -> Any:
        sampler = OptunaStyle("optuna", algo, (), 0).study.sampler
        if self.variant == "journal":
            journal = importlib.import_module("optuna.storages.journal")
            options["storage"] = journal.JournalStorage(journal.JournalFileBackend("journal"))
        return self.api.create_study(sampler=sampler, study_name="wide", load_if_exists=True, **options)

    def search(self, params: tuple[Param, ...], n: int, algo: str = "tpe", **options: Any) -> None:
        if self.package == "optuna":
            self.study(algo).optimize(lambda trial: loss(draw(trial, params)), n_trials=n)
        else:
            self.fmin(lambda point: float(len(repr(point)) % 97), hp_space(self.api.hp, params), n, algo, **options)

    def timed_search(self, params: tuple[Param, ...], n: int) -> None:
        self.search(TEN, 25, self.variant)  # pays for lazy imports
        with self.timed():
            self.search(params, n, self.variant)


@case((50, 500), *MODELS)
def parameters(run: Run, size: int) -> None:
    """40 trials on this many parameters"""
    run.timed_search(mixed_params(size), 40)


@case((1, 10), *MODELS)
def nesting(run: Run, size: int) -> None:
    """100 trials on choices nested this deep"""
    under = [None, *((f"c{level}", "on") for level in range(size))]
    choices = [Param(f"c{level}", "choice", choices=("on", "off"), when=under[level]) for level in range(size)]
    run.timed_search((*choices, *(Param(f"x{n}", "float", 0, 1, when=when) for n, when in enumerate(under))), 100)


@case((1000, 10_000), *MODELS)
def options(run: Run, size: int) -> None:
    """40 trials on a choice of this many options"""
    run.timed_search((Param("c", "choice", choices=tuple(map(str, range(size)))), Param("x", "float", 0, 1)), 40)


@case((2**20, 2**31), *MODELS)
def randint(run: Run, size: int) -> None:
    """40 trials on a randint this wide"""
    run.search(TEN, 25, run.variant)
    with run.timed():
        if run.package == "optuna":
            run.study().optimize(lambda trial: trial.suggest_int("n", 0, size - 1) % 97, n_trials=40)
        else:
            run.fmin(lambda n: n % 97, run.api.hp.randint("n", size), 40, run.variant)


@case((30, 300), *(f"hpo_mongo:{name}" for name in OPTIMIZERS), "hyperopt:anneal")
def optimizers(run: Run, size: int) -> None:
    """this many trials on 10 parameters"""
    run.timed_search(TEN, size)


@case((100, 1000), *STORES, "hpo_mongo:mongomock", "hyperopt:memory", "optuna:memory", "optuna:journal")
def stores(run: Run, size: int) -> None:
    """this many free trials under TPE; the pool and mongod have two slots"""
    place = {} if run.package == "optuna" else run.place()
    run.search(TEN, 25)
    with run.timed():
        run.search(TEN, size, **place)


@case((10_000, 100_000), "hpo_mongo:memory", "hpo_mongo:mongod", "hyperopt:memory", "optuna:memory", "optuna:journal")
def history(run: Run, size: int) -> None:
    """calls on this many finished trials"""
    importlib.import_module("pandas")
    (optuna_history if run.package == "optuna" else hyperopt_history)(run, size)


def hyperopt_history(run: Run, size: int) -> None:
    made, space = Trials(), hp_space(run.api.hp, TEN)
    domain = hpo_mongo.Domain(loss, hp_space(hp, TEN))
    docs = hpo_mongo.rand.suggest(made.new_trial_ids(size), domain, made, 0)
    for doc, value in zip(docs, np.random.default_rng(0).random(size).tolist(), strict=True):
        doc.update(state=2, result={"status": "ok", "loss": value})
    made.insert_trial_docs(docs)
    made.refresh()
    if run.variant == "mongod":
        hpo_mongo.copy_trials(made, run.place(workers=1)["trials"])
        with run.timed("open"):
            trials = MongoTrials(run.url, "wide")
    else:
        trials = made if run.package == "hpo_mongo" else run.api.trials_from_docs(docs, validate=False)
    with run.timed("best_trial"):
        assert trials.best_trial
    if run.package == "hpo_mongo":
        with run.timed("DataFrame"):
            trials.to_dataframe()
    with run.timed("save file"):
        Path("saved").write_bytes(pickle.dumps(trials))
    with run.timed("load file"):
        hpo_mongo.load_trials("saved") if run.package == "hpo_mongo" else pickle.loads(Path("saved").read_bytes())
    with run.timed("resume for 3"):
        run.fmin(lambda point: 1.0, space, size + 3, trials=trials)


def optuna_history(run: Run, size: int) -> None:
    study, rng, model = run.study(), np.random.default_rng(0), OptunaStyle("optuna", "rand", TEN, 0)
    points = [model.ask()[1] for _ in range(100)]
    create = partial(run.api.trial.create_trial, distributions=model.study.trials[0].distributions)
    study.add_trials(create(params=points[n % 100], value=rng.random()) for n in range(size))
    if run.variant == "journal":
        with run.timed("open"):
            study = run.study()
    with run.timed("best_trial"):
        assert study.best_trial
    with run.timed("DataFrame"):
        study.trials_dataframe()
    with run.timed("save file"):
        Path("saved").write_bytes(pickle.dumps(study))
    with run.timed("load file"):
        pickle.loads(Path("saved").read_bytes())
    with run.timed("resume for 3"):
        study.optimize(lambda trial: loss(draw(trial, TEN)), n_trials=3)


@case((2000, 20_000), "hpo_mongo:memory", "hyperopt:memory")
def callbacks(run: Run, size: int) -> None:
    """this many random trials, with a callback after each"""
    rule = importlib.import_module(f"{run.package}.early_stop").no_progress_loss(10**9)
    own = {"early_stop_fn": lambda trials: (trials.trials[-1]["result"]["loss"] < 0, [])}
    steps = {"no callback": {}, "no_progress_loss": {"early_stop_fn": rule}, "reads trials.trials": own}
    for step, extra in (steps | {"trials_save_file": {"trials_save_file": "saved"}}).items():
        with run.timed(step):
            run.search(TEN[:2], size, "rand", **extra)


@case((50, 500), "hpo_mongo:pool", "hpo_mongo:mongod")
def closure(run: Run, size: int) -> None:
    """20 trials of an objective that holds this many megabytes"""
    place, data = run.place(), np.random.default_rng(0).random(size * 125_000)
    with run.timed():
        run.fmin(lambda x: x + data[-1], hp.uniform("x", 0, 1), 20, **place)


@case((1000, 10_000), *STORES, "optuna:memory")
def reports(run: Run, size: int) -> None:
    """8 trials that each report this many steps to the median pruner"""

    def train(report: Callable[[float, int], Any]) -> float:
        for step in range(1, size + 1):
            report(1 / step, step)
        return 1 / size

    place = {} if run.package == "optuna" else run.place()
    with run.timed():
        if run.package == "optuna":
            run.study().optimize(lambda t: train(lambda *point: t.report(*point) or t.should_prune()), n_trials=8)
        else:
            run.fmin(lambda x: train(hpo_mongo.report), hp.uniform("x", 0, 1), 8, pruner=pruners.Median(), **place)


@case((100, 1000), "hpo_mongo:memory", "hpo_mongo:mongod", "optuna:memory", "optuna:journal")
def ask_tell(run: Run, size: int) -> None:
    """this many asks and tells under TPE"""
    if run.package == "optuna":
        study = run.study()
        with run.timed():
            for trial in (study.ask() for _ in range(size)):
                study.tell(trial, loss(draw(trial, TEN)))
        return
    search = Search(hp_space(hp, TEN), hpo_mongo.tpe.suggest, run.place(workers=0)["trials"])
    with run.timed():
        for trial in (search.ask() for _ in range(size)):
            search.tell(trial.tid, loss(trial.params))


@case((100, 1000), "hpo_mongo:tpe", "hpo_mongo:auto", "optuna:tpe")
def objectives(run: Run, size: int) -> None:
    """this many trials on two objectives, and their front"""

    def losses(point: dict) -> list[float]:
        return [loss(point), math.hypot(point["p0"] - 3, point["p2"])]

    run.search(TEN, 25, run.variant)
    with run.timed():
        if run.package == "optuna":
            study = run.study(directions=["minimize"] * 2)
            study.optimize(lambda trial: losses(draw(trial, TEN)), n_trials=size)
            assert study.best_trials
        else:
            trials, space = Trials(), hp_space(hp, TEN)
            run.fmin(lambda point: {"status": "ok", "losses": losses(point)}, space, size, run.variant, trials=trials)
            assert trials.pareto_front


@case((20, 200), "hpo_mongo:mongod")
def experiments(run: Run, size: int) -> None:
    """a search of 30 trials in a database of this many experiments"""
    space, past = hp_space(hp, TEN), Trials()
    run.fmin(loss, space, 50, trials=past)
    opened = run.place()["trials"]
    for number in range(size):
        hpo_mongo.copy_trials(past, other := opened.view(f"past{number}"))
        other._ledger.experiment.update(meta_features=[["rows", float(number)]])
    for step, extra in {"cold": {}, "nearest": {"warm_start": "nearest", "meta_features": {"rows": 3}}}.items():
        with run.timed(step):
            run.fmin(lambda point: point["p0"] ** 2, space, 30, trials=MongoTrials(run.url, step), **extra)


@case((0, 20), "hpo_mongo:mongod")
def latency(run: Run, size: int) -> None:
    """160 trials of half a second on 8 slots (10 s of work), with this many milliseconds to the server"""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
    relay = importlib.import_module("support.relay").Relay(urlsplit(run.url).port)
    relay.delay, run.url = size / 1000, relay.url(run.url)
    place = run.place(workers=8)
    with run.timed():
        run.fmin(lambda point: time.sleep(0.5) or point["p0"], hp_space(hp, TEN), 160, **place)


@case((20_000, 200_000), "hpo_mongo:automl")
def automl(run: Run, size: int) -> None:
    """a budget of 15 s on this many rows of 30 columns"""
    from sklearn.datasets import make_classification

    from hpo_mongo.automl import AutoClassifier

    X, y = make_classification(size, 30, n_informative=12, random_state=0)
    with run.timed("fit"):
        model = AutoClassifier(time_budget=15, show_progressbar=False, random_state=0).fit(X, y)
    with run.timed("predict"):
        model.predict(X)
