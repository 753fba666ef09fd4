"""`as_hyperopt()`, in processes of its own, because this one has the real hyperopt."""

import hyperopt
import pytest
from support.processes import write_files

import hpo_mongo
from hpo_mongo import MongoTrials, fmin, hp, rand
from hpo_mongo.exceptions import AlreadyImported, BadSearchSpace

LIBRARY = """
    from hyperopt import STATUS_OK, hp
    from hyperopt.pyll import scope

    @scope.define
    def doubled(x):
        return 2 * x

    SPACE = scope.doubled(hp.uniform("x", 0, 1))

    def objective(x):
        import hyperopt.base
        return {"loss": x, "status": STATUS_OK, "package": hyperopt.base.__name__}
"""
DRIVER = """
    import sys
    import hpo_mongo
    hpo_mongo.as_hyperopt()
    import library
    from hyperopt import Trials, fmin, rand
    from hyperopt.mongoexp import MongoTrials

    trials, options = (MongoTrials(sys.argv[1], "aliased"), {}) if sys.argv[1:] else (Trials(), {"n_workers": 1})
    fmin(library.objective, library.SPACE, rand.suggest, 2, trials=trials, verbose=False, **options)
    assert trials.losses() == [2 * x for x in trials.vals["x"]]
    assert [result["package"] for result in trials.results] == ["hpo_mongo.base"] * 2
"""


def test_every_form_of_import_gives_this_package(processes):
    source = """
        import importlib.util, sys
        import hpo_mongo
        hpo_mongo.as_hyperopt()
        hpo_mongo.as_hyperopt()
        import hyperopt.pyll.stochastic as stochastic
        import hyperopt.fmin
        from hyperopt import *
        from hyperopt.fmin import generate_trials_to_calculate
        from hyperopt.pyll.base import scope

        assert hyperopt is hpo_mongo and stochastic is hpo_mongo.pyll.stochastic and scope is hpo_mongo.pyll.scope
        assert callable(hyperopt.fmin) and Trials is type(generate_trials_to_calculate([]))
        assert (stochastic.__name__, hp.__spec__.name) == ("hpo_mongo.pyll.stochastic", "hpo_mongo.hp")
        assert importlib.util.find_spec("hyperopt.vectorize") is None
        assert not any("/hyperopt/" in str(getattr(module, "__file__", "")) for module in sys.modules.values())
    """
    processes.script(source).finish()


def test_it_is_refused_once_hyperopt_is_imported():
    with pytest.raises(AlreadyImported, match="before importing"):
        hpo_mongo.as_hyperopt()


def test_a_space_of_real_hyperopt_is_not_taken_for_a_constant():
    with pytest.raises(BadSearchSpace, match="as_hyperopt"):
        fmin(len, {"x": hyperopt.hp.uniform("x", 0, 1)}, rand.suggest, 1)


@pytest.mark.parametrize("algo", [hyperopt.rand.suggest, hyperopt.partial(hyperopt.tpe.suggest, gamma=0.5)])
def test_an_algorithm_of_real_hyperopt_is_refused_with_the_remedy(algo):
    with pytest.raises(ValueError, match="from hpo_mongo"):
        fmin(abs, hp.uniform("x", 0, 1), algo, 1)


def test_it_holds_on_local_workers(processes):
    write_files(processes.project, {"library.py": LIBRARY})
    processes.script(DRIVER).finish()


@pytest.mark.parametrize("flags", [[], ["--no-subprocesses"]])
def test_it_holds_on_a_worker_for_that_experiment_alone(processes, mongo_url, flags):
    def package(x):
        import hyperopt

        return {"loss": x, "status": "ok", "package": hyperopt.__name__}

    write_files(processes.project, {"library.py": LIBRARY})
    processes.worker(mongo_url, *flags)
    processes.script(DRIVER, mongo_url).finish()
    trials = MongoTrials(mongo_url, exp_key="plain")
    fmin(package, hp.uniform("x", 0, 1), rand.suggest, 1, timeout=120, trials=trials, verbose=False)
    assert trials.results[0]["package"] == "hyperopt"
