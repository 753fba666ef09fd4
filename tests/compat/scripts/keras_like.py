"""A nested space for a network, an objective that changes its argument, and pruning of inactive values."""

from hyperopt import STATUS_FAIL, STATUS_OK, Trials, fmin, hp, rand, space_eval
from hyperopt.pyll.stochastic import sample
from numpy.random import default_rng

third = {"layers": "three", "units3": 2 ** (4 + hp.randint("units3", 3)), "dropout3": hp.uniform("dropout3", 0, 0.5)}
space = {
    "choice": hp.choice("num_layers", [{"layers": "two"}, third]),
    "units": [hp.choice(f"units{i}", [32, 64]) for i in (1, 2)],
    "optimizer": hp.pchoice("optimizer", [(0.7, ("adam", 10 ** -hp.uniform("lr", 2, 4))), (0.3, ("sgd", 0.1))]),
    "class_weight": {0: 1, 1: hp.lognormal("weight", 0, 1)},
    "epochs": 10,
}
shapes = set()


def f_nn(params):
    del params["epochs"]
    choice = params.pop("choice")
    shapes.add((choice["layers"], len(choice), type(params["units"]).__name__, *params["class_weight"]))
    if params["optimizer"][0] == "sgd":
        return {"status": STATUS_FAIL}
    return {"loss": -sum(params["units"]) - choice.get("units3", 0), "status": STATUS_OK}


trials = Trials()
best = fmin(f_nn, space, rand.suggest, 40, trials=trials, rstate=default_rng(0), verbose=False)
print(sorted(shapes), sorted(set(trials.statuses())), sorted(trials.vals))
print(best == {name: values[0] for name, values in trials.best_trial["misc"]["vals"].items() if values})
print(space_eval(space, best)["choice"]["layers"], list(sample(space)))
