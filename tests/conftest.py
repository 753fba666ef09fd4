"""Fixtures for tests with a real mongod and real processes."""

import collections
import contextlib
import os
import signal
import uuid

import pymongo
import pytest

from hpo_mongo.exceptions import MongodNotFound
from hpo_mongo.storage.server import INSTALL_HINT, LocalMongod, find_mongod

pytest.register_assert_rewrite("support")

from support.processes import Processes  # noqa: E402
from support.relay import Relay  # noqa: E402

NO_MONGOD = "needs a mongod on PATH"
USER_SETTINGS = ("HPO_MONGO_URL", "HPO_SECRET", "HPO_SHIP_EXCLUDE", "HPO_SHIP_MAX_MB", "HYPEROPT_FMIN_SEED")


def pytest_configure(config):
    # A developer's own settings must never point a test at their database.
    for name in USER_SETTINGS:
        os.environ.pop(name, None)
    # A shell starts a background job with SIGINT ignored, and the scripts that tests interrupt would inherit that.
    if not hasattr(config, "workerinput"):
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter):
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if NO_MONGOD in str(report.longrepr)]
    if skipped:
        terminalreporter.section(f"{len(skipped)} tests were skipped because there is no mongod on PATH", yellow=True)
        for path, count in sorted(collections.Counter(report.nodeid.split("::")[0] for report in skipped).items()):
            terminalreporter.line(f"{count:5}  {path}")
        terminalreporter.line(INSTALL_HINT)


@pytest.fixture(scope="session")
def require_mongod():
    """Skip the test if no mongod is installed, or fail it under HPO_REQUIRE_MONGOD=1."""
    try:
        find_mongod()
    except MongodNotFound as error:
        if os.environ.get("HPO_REQUIRE_MONGOD") == "1":
            pytest.fail(f"HPO_REQUIRE_MONGOD is set. {error}", pytrace=False)
        pytest.skip(NO_MONGOD)


@pytest.fixture(scope="session")
def mongod(require_mongod, tmp_path_factory):
    """The server that this pytest process shares among its tests. No test may stop it."""
    with LocalMongod(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture(scope="session")
def mongo_client(mongod):
    with pymongo.MongoClient(mongod.url()) as client:
        yield client


@pytest.fixture
def mongo_db(mongo_client):
    """An empty database of the test's own."""
    database = mongo_client[f"test_{uuid.uuid4().hex[:12]}"]
    yield database
    mongo_client.drop_database(database)


@pytest.fixture
def mongo_url(mongod, mongo_db):
    """The URL of `mongo_db`."""
    return mongod.url(mongo_db.name)


@pytest.fixture
def mock_url():
    return f"mongomock://test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def start_mongod(require_mongod, tmp_path_factory):
    """`start_mongod(**options)` gives a running server that the test may stop, kill and restart."""
    servers = []

    def start(folder=None, **options):
        servers.append(LocalMongod(folder or tmp_path_factory.mktemp("mongod"), **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def processes(tmp_path_factory):
    with contextlib.closing(Processes(tmp_path_factory.mktemp("processes"))) as started:
        yield started


@pytest.fixture
def relay(mongod):
    """A relay in front of the shared server."""
    with contextlib.closing(Relay(mongod.port)) as opened:
        yield opened
