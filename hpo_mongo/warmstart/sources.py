"""Finding the earlier experiments that `warm_start` names."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.storage.ledger import Ledger
from hpo_mongo.storage.store import NoneOf

logger = logging.getLogger(__name__)

NEAREST = 5
MetaFeatures = dict[str, Any]


def checked_meta_features(features: Any) -> MetaFeatures:
    if not isinstance(features, Mapping) or not features:
        raise InvalidArgument(f"meta_features must be a dict such as {{'rows': 5000}}, but it is {features!r:.200}.")
    for name, value in features.items():
        if not isinstance(name, str) or not (
            isinstance(value, str) or (isinstance(value, Real) and math.isfinite(value))
        ):
            raise InvalidArgument(
                f"meta_features needs names with finite numbers or text, but {name!r} is {value!r:.80}."
            )
    return {name: str(value) if isinstance(value, str) else float(value) for name, value in features.items()}


def find_sources(ledger: Ledger, wanted: Any, features: MetaFeatures | None) -> list[Ledger]:
    """`wanted` is "nearest", or any number of `Trials` and keys of experiments in the same store as `ledger`."""
    if isinstance(wanted, str) and wanted == "nearest":
        return _nearest(ledger, features)
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str) and not hasattr(wanted, "_ledger")
    return [_named(ledger, source) for source in (wanted if several else [wanted])]


def _open(ledger: Ledger, exp_key: Any) -> Ledger:
    other = type(ledger)(ledger.store, exp_key)
    other.reload()
    return other


def _named(ledger: Ledger, source: Any) -> Ledger:
    if isinstance(source, str | int) and not isinstance(source, bool):
        found = _open(ledger, source)
        if not found.docs:
            where = "this database" if ledger.store.shared else "these trials; a key needs trials=MongoTrials(...)"
            raise InvalidArgument(f"warm_start names the experiment {source!r}, which is not in {where}.")
        return found
    if not isinstance(found := getattr(source, "_ledger", None), Ledger):  # type: ignore[assignment]
        raise InvalidArgument(f'warm_start takes "nearest" or a list of Trials and exp_keys, not {source!r:.200}.')
    found.refresh()
    return found


def _nearest(ledger: Ledger, features: MetaFeatures | None) -> list[Ledger]:
    if features is None:
        raise InvalidArgument('warm_start="nearest" needs meta_features={...} to measure nearness by.')
    if not ledger.store.shared:
        raise InvalidArgument('warm_start="nearest" searches a database. Use MongoTrials, or give a list of Trials.')
    records = ledger.store.experiments.read({"exp_key": NoneOf([ledger.exp_key])}, ("exp_key", "meta_features"))
    known = {record["exp_key"]: dict(record.get("meta_features") or ()) for record in records}
    keys = [key for key, theirs in known.items() if theirs.keys() & features.keys()]
    labels = set(ledger.experiment.space.labels if ledger.experiment.space else ())
    found = []
    for index in np.argsort(distances(features, [known[key] for key in keys]), kind="stable"):
        other = _open(ledger, keys[index])
        description = other.experiment.description
        if other.spent and description is not None and labels & description.by_label.keys():
            found.append(other)
        if len(found) == NEAREST:
            break
    if not found:
        logger.warning("No earlier experiment shares meta-features and parameters with this one, so it starts cold.")
    return found


def distances(ours: MetaFeatures, others: list[MetaFeatures]) -> list[float]:
    """L1, with each feature scaled to [0, 1] over all the experiments. Unequal text or a missing feature counts 1."""
    total = np.zeros(len(others))
    for name, value in ours.items():
        theirs = [other.get(name) for other in others]
        if isinstance(value, str):
            total += [other != value for other in theirs]
            continue
        numbers = np.array([value, *(other if isinstance(other, float) else np.nan for other in theirs)])
        # Sizes such as a count of rows differ by factors.
        if np.nanmin(numbers) > 0 and np.nanmax(numbers) > 10 * np.nanmin(numbers):
            numbers = np.log(numbers)
        spread = np.nanmax(numbers) - np.nanmin(numbers)
        total += np.nan_to_num(np.abs(numbers[1:] - numbers[0]) / (spread or 1.0), nan=1.0)
    return list(total)
