"""hyperopt's adaptive TPE is served by `auto`, which also needs no tuning of its own."""

from hpo_mongo.auto import suggest as suggest
