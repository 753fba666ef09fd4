"""LightGBM with `scope.int`, the model kept in each result, and a refit from `space_eval`."""

import lightgbm
import numpy as np
from hyperopt import STATUS_OK, Trials, fmin, hp, space_eval, tpe
from hyperopt.pyll.base import scope

X = np.random.default_rng(0).normal(size=(120, 3))
y = X[:, 0] * X[:, 1]
space = {
    "num_leaves": scope.int(hp.quniform("num_leaves", 4, 16, 2)),
    "max_depth": hp.choice("max_depth", np.arange(2, 6, dtype=int)),
    "min_data_in_leaf": hp.uniformint("min_data_in_leaf", 2, 10),
    "learning_rate": hp.loguniform("learning_rate", np.log(0.01), np.log(0.5)),
    "verbose": -1,
    "num_threads": 1,
}


def objective(params):
    model = lightgbm.train(params, lightgbm.Dataset(X[:80], y[:80]), 5)
    return {"loss": np.mean((model.predict(X[80:]) - y[80:]) ** 2), "status": STATUS_OK, "model": model}


trials = Trials()
best = fmin(fn=objective, space=space, algo=tpe.suggest, max_evals=8, trials=trials, verbose=False)
params = space_eval(space, best)
print({name: type(value).__name__ for name, value in params.items()})
print(isinstance(best["num_leaves"], float), params["max_depth"] - best["max_depth"])
print(objective(params)["loss"] == min(trials.losses()))
print(type(trials.results[np.argmin([r["loss"] for r in trials.results])]["model"]).__name__)
