"""A short run of scripts/chaos, with each kind of fault."""

import pytest
from faults import chaos


@pytest.mark.timeout(400)
def test_the_books_balance_after_every_kind_of_fault(require_mongod, tmp_path):
    summary, problems = chaos.run(tmp_path, trials=120, faults=sum(chaos.DECK.values()), seed=0)
    assert problems == []
    assert summary["acknowledged"] > 60
    assert summary["reruns"]
