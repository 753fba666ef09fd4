"""hyperopt's other names for `hp`, and its view of a space's conditions."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from hpo_mongo import hp
from hpo_mongo.exceptions import DuplicateLabel
from hpo_mongo.pyll import as_apply
from hpo_mongo.pyll import scope as scope
from hpo_mongo.space.compile import Compiled

hp_choice, hp_pchoice, hp_randint = hp.choice, hp.pchoice, hp.randint
hp_uniform, hp_quniform, hp_uniformint = hp.uniform, hp.quniform, hp.uniformint
hp_loguniform, hp_qloguniform = hp.loguniform, hp.qloguniform
hp_normal, hp_qnormal, hp_lognormal, hp_qlognormal = hp.normal, hp.qnormal, hp.lognormal, hp.qlognormal


class Cond(NamedTuple):
    """The parameter `name` has the raw value `val`."""

    name: str
    val: Any
    op: str

    def __repr__(self) -> str:
        return f"Cond{{{self.name} {self.op} {self.val}}}"


EQ = partial(Cond, op="=")


def expr_to_config(expr: Any, conditions: tuple[Any, ...] | None, hps: dict[str, dict[str, Any]]) -> None:
    """Fill `hps` with the `label`, distribution `node` and `conditions` of each parameter.

    The conditions are a set of alternatives. Each is the tuple given here, followed by the `EQ`s that must hold.
    """
    parameters = Compiled(as_apply(expr)).parameters

    def equals(column: int, option: int) -> Cond:
        parent = parameters[column]
        return EQ(parent.label, parent.scale.value_of(parent.scale.first + option))

    for parameter in parameters:
        entry = hps.setdefault(parameter.label, {"node": parameter.node, "conditions": set(), "label": parameter.label})
        if entry["node"] is not parameter.node:
            raise DuplicateLabel(f"two parameters have the label {parameter.label!r}")
        for terms in parameter.conditions or [()]:
            entry["conditions"].add((*(conditions or ()), *(equals(*term) for term in terms)))
