import contextlib

import pytest
from faults.gate import Gate
from faults.pool import Pool


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture
def pool_at(processes):
    with contextlib.ExitStack() as stack:
        yield lambda url: stack.enter_context(contextlib.closing(Pool(url, processes)))


@pytest.fixture
def pool(mongo_url, pool_at):
    return pool_at(mongo_url)
