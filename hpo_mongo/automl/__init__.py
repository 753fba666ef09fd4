"""AutoML for tables, as scikit-learn estimators. It needs the `automl` extra."""

from hpo_mongo.exceptions import needing_extra

with needing_extra("automl"):
    from hpo_mongo.automl.components import LEARNERS
    from hpo_mongo.automl.components.base import Fold, Learner
    from hpo_mongo.automl.estimators import AutoClassifier, AutoRegressor

__all__ = ["LEARNERS", "AutoClassifier", "AutoRegressor", "Fold", "Learner"]
