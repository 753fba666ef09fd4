"""TPE's options, checked."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass

from hpo_mongo.exceptions import InvalidArgument

_DENSITIES = ("parzen", "mixture")


@dataclass(frozen=True)
class Options:
    """`tpe.suggest` documents each one."""

    prior_weight: float = 1.0
    n_startup_jobs: int | None = None
    n_EI_candidates: int | None = None
    gamma: float | None = None
    quantile: float | None = None
    linear_forgetting: int | None = None
    density: str = "parzen"

    def __post_init__(self) -> None:
        self._require("prior_weight", 0, math.inf, "a number that is 0 or more")
        self._require("n_startup_jobs", -math.inf, math.inf, "a number")
        self._require("n_EI_candidates", 1, math.inf, "1 or more")
        self._require("gamma", 1e-300, math.inf, "a positive number")
        self._require("quantile", 1e-300, 1, "above 0 and below 1")
        self._require("linear_forgetting", 0, math.inf, "a number of trials")
        if self.gamma is not None and self.quantile is not None:
            raise InvalidArgument("gamma and quantile both set the number of good trials: give only one of them")
        if self.density not in _DENSITIES:
            raise InvalidArgument(f"density must be one of {_DENSITIES}, not {self.density!r}")

    def _require(self, name: str, least: float, below: float, wanted: str) -> None:
        value = getattr(self, name)
        if value is None and name != "prior_weight":
            return
        if not isinstance(value, numbers.Real) or not least <= float(value) < below:
            raise InvalidArgument(f"{name} must be {wanted}, not {value!r}")

    @property
    def most_good(self) -> int:
        return 100 if self.quantile is not None else 25 if self.gamma is not None else 16

    def n_good(self, n_results: int) -> int:
        if self.quantile is not None:
            wanted = self.quantile * n_results
        elif self.gamma is not None:
            wanted = self.gamma * math.sqrt(n_results)
        else:
            wanted = 3.1 + 0.125 * n_results
        return min(math.ceil(wanted), self.most_good)
