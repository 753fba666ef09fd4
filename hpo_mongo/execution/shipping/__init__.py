"""Sending an objective to another process, with the user's own modules that it reaches."""

from hpo_mongo.execution.shipping.archive import Module, install
from hpo_mongo.execution.shipping.shipment import Shipment, dumps

__all__ = ["Module", "Shipment", "dumps", "install"]
