"""Stop poor LightGBM trials early, by reporting the validation loss from a callback."""

import lightgbm
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from hpo_mongo import Trials, fmin, hp, pruners, report

x_train, x_valid, y_train, y_valid = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
ROUNDS = 100


def objective(params):
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1, **params},
        lightgbm.Dataset(x_train, y_train),
        ROUNDS,
        valid_sets=[lightgbm.Dataset(x_valid, y_valid)],
        callbacks=[lambda env: report(env.evaluation_result_list[0][2], env.iteration + 1)],
    )
    return booster.best_score["valid_0"]["binary_logloss"]


space = {
    "learning_rate": hp.float("learning_rate", 0.01, 0.5, log=True),
    "num_leaves": hp.int("num_leaves", 2, 32, log=True),
    "feature_fraction": hp.float("feature_fraction", 0.2, 1.0),
}
trials = Trials()
fmin(objective, space, max_evals=25, trials=trials, pruner=pruners.ASHA(), rstate=0)
rounds = sum(trial["last_step"] for trial in trials)
print(f"{trials.statuses().count('pruned')} trials were pruned; {rounds} rounds were trained, not {25 * ROUNDS}.")
print(trials.best_params, trials.best_loss)
