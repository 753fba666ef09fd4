"""The functions and classes of a user's script, which travel by value, on their way to a child and back."""

import pickle
import threading

import pytest
from faults.pool import X

from hpo_mongo import JOB_STATE_DONE, MongoTrials, Trials, current_trial, fmin, rand
from hpo_mongo.exceptions import CannotShip
from hpo_mongo.execution import shipping

QUIET = {"verbose": False, "rstate": 0}


def test_an_objective_can_pickle_what_its_script_defines(processes):
    processes.script("""
        import multiprocessing, pickle
        from hpo_mongo import Trials, fmin, hp, rand

        class Model:
            weight = 3

        def objective(x):
            scores = [pickle.loads(pickle.dumps(model)).weight]
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    scores += pool.map_async(fold_score, [1, 2]).get(90)
            return {"status": "ok", "loss": x, "scores": scores}

        def fold_score(fold):
            return fold * model.weight

        model, trials = Model(), Trials()
        fmin(objective, hp.uniform("x", 0, 1), rand.suggest, 1, trials=trials, n_workers=1)
        assert trials.results[0]["scores"] == [3, 3, 6, 3, 6]
    """).finish()


def test_a_scripts_cached_functions_and_properties_travel(processes):
    processes.script("""
        import functools
        from hpo_mongo import Trials, fmin, hp, rand

        @functools.lru_cache(maxsize=7)
        def factorial(n):
            return n * factorial(n - 1) if n else 1

        class Objective:
            @functools.cached_property
            def data(self):
                return factorial(4)

            @functools.cache
            def weight(self):
                return factorial.cache_info().maxsize

            def __call__(self, x):
                return self.data + self.weight()

        trials = Trials()
        fmin(Objective(), hp.uniform("x", 0, 1), rand.suggest, 1, trials=trials, n_workers=1)
        assert trials.losses() == [31]
    """).finish()


def test_the_drivers_environment_and_global_generators_stay_behind(monkeypatch):
    monkeypatch.setenv("HPO_SECRET", "not for the database")
    cell = {}
    exec("from os import environ; from random import random; from numpy.random import rand", cell)
    payload = shipping.dumps(eval("lambda: (environ, random, rand)", cell)).payload
    assert b"not for the database" not in payload
    environ, draw, numpy_draw = pickle.loads(payload)()
    assert environ is cell["environ"]
    assert draw.__self__ is cell["random"].__self__
    assert numpy_draw.__self__ is cell["rand"].__self__


def test_a_notebooks_magic_is_named_as_the_obstacle():
    cell = {"get_ipython": threading.Lock().locked}
    exec("def objective(x): get_ipython().system('train')", cell)
    with pytest.raises(CannotShip, match="!command"):
        fmin(cell["objective"], X, rand.suggest, 1, n_workers=1, **QUIET)


def test_an_objective_logs_at_the_level_that_its_script_set(processes):
    output = processes.script("""
        import logging
        from hpo_mongo import fmin, hp, rand

        def objective(x):
            logging.getLogger("training").info("epoch %d", 1)
            logging.getLogger("training").debug("batch %d", 1)
            return x

        logging.basicConfig(level=logging.INFO)
        fmin(objective, hp.uniform("x", 0, 1), rand.suggest, 1, n_workers=1)
    """).finish()
    assert "epoch 1" in output
    assert "batch 1" not in output


def test_a_local_child_sees_the_scripts_arguments(processes):
    (processes.project / "flags.py").write_text("import sys\nGIVEN = sys.argv[1:]")
    source = """
        import flags
        from hpo_mongo import Trials, fmin, hp, rand

        trials = Trials()
        fmin(lambda x: len(flags.GIVEN[:9]), hp.uniform("x", 0, 1), rand.suggest, 1, trials=trials, n_workers=1)
        assert trials.losses() == [2]
    """
    processes.script(source, "--epochs", "5").finish()


@pytest.mark.parametrize("store", ["memory", "mock_url"])
def test_reading_a_result_leaves_its_class_as_it_is(request, store, tmp_path):
    data = [1]

    class Model:
        def size(self):
            return len(data)

    def objective(x):
        return {"status": "ok", "loss": Model().size(), "model": Model(), "attachments": {"copy": Model()}}

    trials = Trials() if store == "memory" else MongoTrials(request.getfixturevalue(store))
    for n in (1, 2):
        fmin(objective, X, rand.suggest, n, trials=trials, n_workers=1, trials_save_file=tmp_path / "saved", **QUIET)
        assert type(trials.results[0]["model"]) is type(trials.trial_attachments(trials.trials[0])["copy"]) is Model
        data.append(n)
    assert trials.losses() == [1, 2]


def test_a_local_rerun_gets_a_checkpoint_and_attachments_of_any_class():
    class Model:
        epoch = 7

    def objective(x):
        trial = current_trial()
        if trial.attempt == 1:
            trial.checkpoint({"model": Model()})
            raise KeyboardInterrupt
        assert "could not be pickled" in trial.trials.attachments["lock"]
        return trial.last_checkpoint["model"].epoch + trial.trials.attachments["shared"].epoch

    trials = Trials()
    trials.attachments.update(shared=Model(), lock=threading.Lock())
    with pytest.raises(KeyboardInterrupt):
        fmin(objective, X, rand.suggest, 1, trials=trials, **QUIET)
    fmin(objective, X, rand.suggest, 1, trials=trials, n_workers=1, **QUIET)
    assert trials.losses() == [14]


class Unloadable(Exception):
    def __init__(self, first, second):
        super().__init__(first)


class Unsavable:
    def __reduce__(self):
        raise RuntimeError("only through inheritance")


@pytest.mark.parametrize("field", ["unloadable", "unsavable"])
@pytest.mark.parametrize("store", ["memory", "mock_url"])
def test_no_field_of_a_result_costs_the_save_file(request, store, field, tmp_path):
    def objective(x):
        return {"status": "ok", "loss": x, "odd": Unloadable(1, 2) if field == "unloadable" else Unsavable()}

    trials = Trials() if store == "memory" else MongoTrials(request.getfixturevalue(store))
    fmin(objective, X, rand.suggest, 2, trials=trials, trials_save_file=tmp_path / "saved", **QUIET)
    saved = pickle.loads((tmp_path / "saved").read_bytes())
    assert [doc["state"] for doc in saved] == [JOB_STATE_DONE] * 2
    assert saved.losses() == trials.losses()
