"""The parts that pipelines are made of."""

from hpo_mongo.automl.components import boosting, forests, gaussian, kernel_ridge, linear, mlp, neighbours, svm

LEARNERS = {
    learner.name: learner
    for learner in (
        boosting.BOOSTING,
        forests.RANDOM_FOREST,
        forests.EXTRA_TREES,
        linear.LINEAR,
        svm.SVM,
        kernel_ridge.KERNEL_RIDGE,
        mlp.MLP,
        neighbours.NEIGHBOURS,
        gaussian.NAIVE_BAYES,
        gaussian.DISCRIMINANT,
    )
}
