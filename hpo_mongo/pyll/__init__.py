"""Lazy expression graphs, the language in which spaces are written."""

from hpo_mongo.pyll import base, stochastic
from hpo_mongo.pyll.base import Apply, Literal, as_apply, clone, clone_merge, dfs, rec_eval, scope, toposort

__all__ = [
    "Apply",
    "Literal",
    "as_apply",
    "base",
    "clone",
    "clone_merge",
    "dfs",
    "rec_eval",
    "scope",
    "stochastic",
    "toposort",
]
