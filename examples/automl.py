"""AutoML on a table: fit for a few seconds, read the leaderboard, and save a model that loads without hpo_mongo."""

import pickle
import tempfile

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from hpo_mongo.automl import AutoClassifier

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = AutoClassifier(time_budget=4, scoring="neg_log_loss", random_state=0).fit(X_train, y_train)
print(model.leaderboard()[["learner", "features", "score", "weight", "seconds"]].head(10))

with tempfile.TemporaryFile() as file:
    pickle.dump(model.export(), file)
    file.seek(0)
    exported = pickle.load(file)
print(f"Test log loss {log_loss(y_test, exported.predict_proba(X_test)):.3f}")
print(f"Test accuracy {exported.score(X_test, y_test):.1%}")
