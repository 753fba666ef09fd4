"""Search spaces: a graph compiled to flat columns, and its description as plain data."""

from hpo_mongo.space.description import Description, ParameterInfo
from hpo_mongo.space.parameter import Parameter
from hpo_mongo.space.space import Space

__all__ = ["Description", "Parameter", "ParameterInfo", "Space"]
