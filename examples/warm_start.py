"""Tune an SVM on one data set, and let the search on another start from what was learned."""

from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from hpo_mongo import MongoTrials, fmin, hp

space = {"C": hp.float("C", 1e-3, 1e3, log=True), "gamma": hp.float("gamma", 1e-5, 10, log=True)}

for name, load, max_evals in [("wine", load_wine, 25), ("cancer", load_breast_cancer, 5)]:
    x, y = load(return_X_y=True)
    trials = MongoTrials("mongomock://svm", exp_key=name)
    fmin(
        lambda params, x=x, y=y: 1 - cross_val_score(SVC(**params), scale(x), y, cv=3).mean(),
        space,
        max_evals=max_evals,
        trials=trials,
        warm_start="nearest",
        meta_features={"rows": len(x), "columns": x.shape[1]},
        rstate=0,
    )
    print(f"{name}: first error {trials.losses()[0]:.3f}, best {trials.best_loss:.3f} after {max_evals} trials")
