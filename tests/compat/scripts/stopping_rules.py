"""Start points, a tuned and mixed algorithm, early stopping and a save file."""

import functools

import numpy as np
from hyperopt import Trials, anneal, fmin, hp, mix, partial, rand, tpe
from hyperopt.early_stop import no_progress_loss
from hyperopt.fmin import generate_trials_to_calculate

space = [hp.uniform("x", -1, 1), hp.choice("scale", [1, 2])]
algo = partial(
    mix.suggest,
    p_suggest=[(0.1, rand.suggest), (0.2, anneal.suggest), (0.7, partial(tpe.suggest, n_startup_jobs=2))],
)
calls = []


def objective(args):
    x, scale = args
    calls.append(x)
    return scale * (1 + x * x)


run = functools.partial(fmin, objective, space, algo, rstate=np.random.default_rng(1), verbose=False)
trials = generate_trials_to_calculate([{"x": 0.0, "scale": 0}])
print(run(50, trials=trials, early_stop_fn=no_progress_loss(6)), len(trials))
print(run(3, points_to_evaluate=[{"x": 0.0, "scale": 0}], return_argmin=False))
trials = Trials()
run(50, trials=trials, loss_threshold=5)
print(len(trials))
for max_evals in (4, 6):
    calls.clear()
    run(max_evals, trials_save_file="saved.pkl")
    print(len(calls))
