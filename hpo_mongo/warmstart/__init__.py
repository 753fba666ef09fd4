"""Starting a search from what earlier experiments found."""

from hpo_mongo.warmstart.sources import checked_meta_features, find_sources
from hpo_mongo.warmstart.steering import WarmStarted

__all__ = ["WarmStarted", "checked_meta_features", "find_sources"]
