"""Prune a scikit-learn model that is trained one epoch at a time."""

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

from hpo_mongo import Trials, fmin, hp, pruners, report

x, y = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(x / 16, y, random_state=0)


def objective(params):
    model = SGDClassifier(loss="log_loss", learning_rate="constant", random_state=0, **params)
    for epoch in range(1, 11):
        model.partial_fit(x_train, y_train, classes=range(10))
        error = 1 - model.score(x_valid, y_valid)
        report(error, epoch)
    return error


space = {"eta0": hp.float("eta0", 1e-4, 1, log=True), "alpha": hp.float("alpha", 1e-6, 0.1, log=True)}
trials = Trials()
fmin(objective, space, max_evals=15, trials=trials, pruner=pruners.Median(), rstate=0)
print(trials.to_dataframe()[["status", "loss", "eta0", "alpha"]])
