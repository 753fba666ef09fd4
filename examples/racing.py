"""Tune a support vector machine by racing over ten folds: a poor setting is dropped after one or two of them."""

from collections import Counter

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hpo_mongo import Trials, current_trial, fmin, hp, partial, smac

X, y = load_breast_cancer(return_X_y=True)
FOLDS = list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))


def fold_error(params):
    train, test = FOLDS[current_trial().instance]
    model = make_pipeline(StandardScaler(), SVC(**params)).fit(X[train], y[train])
    return 1 - model.score(X[test], y[test])


space = {"C": hp.float("C", 1e-3, 1e3, log=True), "gamma": hp.float("gamma", 1e-5, 10, log=True)}
trials = Trials()
fmin(fold_error, space, algo=partial(smac.suggest, instances=len(FOLDS)), max_evals=120, trials=trials, rstate=0)

runs = Counter(trial["misc"]["run"]["config"] for trial in trials)
best = trials.best_trial["misc"]["run"]["config"]
errors = [trial["result"]["loss"] for trial in trials if trial["misc"]["run"]["config"] == best]
print(f"{len(trials)} fits tried {len(runs)} settings; full cross-validation would have tried {len(trials) // 10}")
print(f"best: {trials.best_params}, with an error of {sum(errors) / len(errors):.3f} over {len(errors)} folds")
