"""The driver: the one loop that proposes trials and waits for them."""

from hpo_mongo.driver.session import search
from hpo_mongo.driver.settings import Settings

__all__ = ["Settings", "search"]
