"""Whatever an objective returns comes back from BSON as it went in."""

import bson
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpo_mongo.storage.results import LazyResult, Packed, pack, unpack

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=HealthCheck)
texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("$.\0\ud800"), max_size=6)
keys = texts | st.integers() | st.none() | st.tuples(st.integers())
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([2**31, 2**63, -(2**63) - 1]),
    st.floats(),
    texts,
    st.binary(max_size=6),
    st.datetimes(),
    st.floats(width=32).map(np.float32),
    st.lists(st.integers(0, 9), max_size=40).map(np.array),
    st.integers(0, 30_000).map(lambda n: "é" * n),
    st.frozensets(st.integers(), max_size=1),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
results = st.builds(
    lambda extra, loss: {**extra, "status": "ok", "loss": loss}, st.dictionaries(keys, values, max_size=5), st.floats()
)


def stored(result):
    packed = pack(result)
    return Packed(bson.decode(bson.encode({"result": packed.plain}))["result"], packed.pickles)


def exactly(result):
    """repr tells a tuple from a list and numpy's numbers from Python's, and makes NaN equal itself."""
    return {key: repr(value) for key, value in result.items()}


@seeded
@given(results)
def test_a_result_survives_bson(result):
    packed = stored(result)
    assert repr(packed.plain["loss"]) == repr(result["loss"])
    assert exactly(unpack(packed)) == exactly(result)


@seeded
@given(results)
def test_a_lazy_result_fetches_nothing_for_its_loss_and_copies_whole(result):
    packed, fetched = stored(result), []
    lazy = LazyResult(packed.plain, [(key, lambda d=data: fetched.append(d) or d) for key, data in packed.pickles])
    assert (lazy["status"], repr(lazy.get("loss")), fetched) == ("ok", repr(result["loss"]), [])
    assert exactly(dict(lazy)) == exactly(result)


def test_very_wide_and_very_deep_results_keep_the_document_small():
    deep = []
    for _ in range(150):  # MongoDB nests 100 levels
        deep = [deep]
    result = {**{f"metric{n}": "x" * 150 for n in range(20_000)}, "deep": deep, "status": "ok", "loss": 1.0}
    packed = stored(result)
    assert len(bson.encode(packed.plain)) < 300_000
    assert packed.plain["loss"] == 1.0
    assert unpack(packed) == result
