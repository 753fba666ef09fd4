import pytest

from hpo_mongo.storage.ledger import MemoryLedger
from hpo_mongo.storage.memory import MemoryStore
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_ledger import MongoLedger


@pytest.fixture(params=["memory", "mock_url", "mongo_url"])
def store(request):
    store = MemoryStore() if request.param == "memory" else MongoStore(request.getfixturevalue(request.param))
    store.prepare()
    yield store
    if store.shared:
        store.connection.close()


@pytest.fixture
def new_ledger(store):
    def make(exp_key="a"):
        ledger = (MongoLedger if store.shared else MemoryLedger)(store, exp_key)
        ledger.prepare()
        return ledger

    return make
