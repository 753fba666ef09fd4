"""One more trial at a time, with the trials pickled between the steps."""

import os
import pickle

import hyperopt


def run_a_trial():
    trials = hyperopt.Trials()
    if os.path.exists("results.pkl"):
        with open("results.pkl", "rb") as file:
            trials = pickle.load(file)
    space, max_evals = hyperopt.hp.normal("x", 0, 2), len(trials.trials) + 1
    hyperopt.fmin(abs, space, hyperopt.tpe.suggest, max_evals, trials=trials, show_progressbar=False)
    with open("results.pkl", "wb") as file:
        pickle.dump(trials, file)
    return trials


for _ in range(23):
    trials = run_a_trial()
print(trials.tids, len(set(trials.losses())), abs(trials.argmin["x"]) == min(trials.losses()))
