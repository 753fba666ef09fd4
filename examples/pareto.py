"""Trade a tree's error against its size, with a limit on its depth."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from hpo_mongo import STATUS_OK, Trials, fmin, hp, space_eval

x_train, x_valid, y_train, y_valid = train_test_split(*load_digits(return_X_y=True), random_state=0)


def objective(params):
    tree = DecisionTreeClassifier(random_state=0, **params).fit(x_train, y_train)
    return {
        "status": STATUS_OK,
        "losses": [1 - tree.score(x_valid, y_valid), tree.get_n_leaves()],
        "constraints": [tree.get_depth() - 9],  # feasible when at most 0
    }


space = {
    "criterion": hp.choice("criterion", ["gini", "entropy"]),
    "ccp_alpha": hp.float("ccp_alpha", 1e-4, 0.1, log=True),
    "min_samples_leaf": hp.int("min_samples_leaf", 1, 50, log=True),
}
trials = Trials()
fmin(objective, space, max_evals=30, trials=trials, rstate=0)
for trial in trials.pareto_front:
    error, leaves = trial["result"]["losses"]
    print(f"error {error:.3f} with {leaves:3.0f} leaves: {space_eval(space, trial['misc']['vals'])}")
