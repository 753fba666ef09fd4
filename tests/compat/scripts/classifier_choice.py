"""A class that chooses among scikit-learn models, built by `scope.define`, some of which raise."""

from hyperopt import Trials, hp, rand, space_eval
from hyperopt.pyll import scope
from numpy.random import default_rng
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier


@scope.define
def neighbours(k, weights="uniform"):
    return KNeighborsClassifier(int(k), weights=weights)


class Tuner:
    def __init__(self):
        self.X, self.y = make_blobs(40, centers=[[0, 0], [30, 30]], random_state=0)
        working = scope.neighbours(hp.quniform("k", 1, 5, 1), weights=hp.choice("weights", ["uniform", "distance"]))
        self.space = hp.choice("model", [GaussianNB(), working, scope.neighbours(0)])
        self.trials = Trials()

    def objective(self, model):
        return -model.fit(self.X, self.y).score(self.X, self.y)

    def run(self):
        options = {"rstate": default_rng(0), "catch_eval_exceptions": True}
        return self.trials.fmin(self.objective, self.space, rand.suggest, 15, **options)


tuner = Tuner()
print(tuner.objective(space_eval(tuner.space, tuner.run())), set(tuner.trials.vals["model"]) == {0, 1})
print(len(tuner.trials) + tuner.trials.count_by_state_unsynced(3))
print({doc["misc"]["error"][0] for doc in tuner.trials._dynamic_trials if doc["state"] == 3})
scope.undefine(neighbours)
