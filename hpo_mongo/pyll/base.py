"""The names that hyperopt keeps in `pyll.base`."""

from hpo_mongo.pyll.evaluate import GarbageCollected, rec_eval
from hpo_mongo.pyll.graph import Apply, Literal, MissingArgument, apply, as_apply, clone, clone_merge, dfs, toposort
from hpo_mongo.pyll.symbols import Lambda, SymbolTable, SymbolTableEntry, p0, p1, p2, p3, p4, scope

__all__ = [
    "Apply",
    "GarbageCollected",
    "Lambda",
    "Literal",
    "MissingArgument",
    "SymbolTable",
    "SymbolTableEntry",
    "apply",
    "as_apply",
    "clone",
    "clone_merge",
    "dfs",
    "p0",
    "p1",
    "p2",
    "p3",
    "p4",
    "rec_eval",
    "scope",
    "toposort",
]
