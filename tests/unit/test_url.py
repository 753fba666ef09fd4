import random
import socket
import traceback
from urllib.parse import quote, quote_plus

import pytest
from hyperopt import mongoexp as hyperopt_mongoexp
from hypothesis import given, settings
from hypothesis import strategies as st
from pymongo.uri_parser import parse_uri

from hpo_mongo.exceptions import InvalidUrl
from hpo_mongo.storage.url import Address, as_mongo_str, parse_url

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12)
names = st.text("abcXYZ019_-é", min_size=1, max_size=10)


@pytest.fixture(autouse=True)
def no_network_and_no_password_file(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("Reading a URL looked a name up."))


@pytest.mark.parametrize(
    ("text", "uri", "database", "collection"),
    [
        ("mongo://h:1234/db/mine", "mongodb://h:1234/db", "db", "mine"),
        ("mongo://h/db", "mongodb://h/db", "db", "jobs"),
        ("mongo://h/db/", "mongodb://h/db", "db", "jobs"),
        ("mongo://h/db/a.b", "mongodb://h/db", "db", "a.b"),
        ("h:1234/db/mine", "mongodb://h:1234/db", "db", "mine"),
        (" h/db\n", "mongodb://h/db", "db", "jobs"),
        ("h", "mongodb://h/", "hyperopt", "jobs"),
        ("u:p@h/db", "mongodb://u:p@h/db", "db", "jobs"),
        ("mongodb://h?w=2", "mongodb://h/?w=2", "hyperopt", "jobs"),
        ("mongodb://h/db.mine", "mongodb://h/db", "db", "mine"),
        ("mongodb://a:1,b,c:3/db/x?replicaSet=rs", "mongodb://a:1,b,c:3/db?replicaSet=rs", "db", "x"),
        ("mongodb://[::1]:5,[fe80::1]/db", "mongodb://[::1]:5,[fe80::1]/db", "db", "jobs"),
        ("mongodb://%2Ftmp%2Fm.sock/db/x", "mongodb://%2Ftmp%2Fm.sock/db", "db", "x"),
        ("mongodb://h/db?w=1;journal=true", "mongodb://h/db?w=1&journal=true", "db", "jobs"),
        ("mongodb://h/db?appName=me@lab", "mongodb://h/db?appName=me@lab", "db", "jobs"),
        ("mongodb+srv://u:p@c.invalid/db/x?w=majority", "mongodb+srv://u:p@c.invalid/db?w=majority", "db", "x"),
        ("mongo://u:p%40x@h/d/jobs?tls=true", "mongodb://u:p%40x@h/d?tls=true", "d", "jobs"),
        ("mongo://u:p@x+y:z%@h/d", "mongodb://u:p%40x%2By%3Az%25@h/d", "d", "jobs"),
        ("mongodb://u@h/?authMechanism=GSSAPI", "mongodb://u@h/?authMechanism=GSSAPI", "hyperopt", "jobs"),
    ],
)
def test_every_form_of_address(text, uri, database, collection):
    address = Address.parse(text)
    assert (address.uri, address.database, address.collection, address.mock) == (uri, database, collection, None)


def test_repeated_options_are_all_passed_on():
    query = "readPreference=secondary&readPreferenceTags=dc:ny&readPreferenceTags="
    address = Address.parse(f"mongodb://h/db?{query}")
    assert address.uri.endswith(query)
    assert address.options["readpreference"] == "secondary"


@pytest.mark.parametrize(
    ("text", "database", "collection"),
    [("mongomock://a", "hyperopt", "jobs"), ("mongomock://a/d", "d", "jobs"), ("mongomock://a/d/c", "d", "c")],
)
def test_mongomock(text, database, collection):
    address = Address.parse(text)
    assert (address.mock, address.database, address.collection) == ("a", database, collection)


def test_none_means_the_environment(monkeypatch):
    with pytest.raises(InvalidUrl, match="HPO_MONGO_URL"):
        Address.parse(None)
    monkeypatch.setenv("HPO_MONGO_URL", "h/db")
    assert Address.parse(None) == Address.parse("mongo://h/db")


def test_a_user_without_a_password_reads_the_password_file(tmp_path):
    with pytest.raises(InvalidUrl, match=r"\.hyperopt"):
        Address.parse("mongo://ann@h/db")
    (tmp_path / ".hyperopt").write_text("s/cret\n")
    address = Address.parse("mongo://ann@h/db")
    assert (address.uri, address.has_password) == ("mongodb://ann:s%2Fcret@h/db", True)
    assert address.public == "mongo://ann@h/db"


def test_secrets_are_masked():
    address = Address.parse(
        "mongodb://u:one@h/db/c?tls=true&tlsCertificateKeyFilePassword=two&authMechanismProperties=AWS_SESSION_TOKEN:x"
    )
    masked = "mongodb://u:***@h/db/c?tls=true&tlsCertificateKeyFilePassword=***&authMechanismProperties=***"
    assert address.public == str(address) == repr(address) == masked
    assert address.options["tlscertificatekeyfilepassword"] == "two"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no host"),
        ("mongomock://", "no name"),
        ("mongo+ssh://h:1/d/jobs", "ssh -N -L"),
        ("ssh+mongo://h:1/d/jobs", "ssh -N -L"),
        ("http://h/d", "scheme"),
        ("h:port/d", "port"),
        ("h:70000/d", "port"),
        ("::1/d", "IPv6"),
        ("h/d/c/extra", "more parts"),
        ("h//c", "no database"),
        ("h/a b", "database name"),
        ("h/d/a$b", "collection name"),
        ("h/d?tls", "NAME=VALUE"),
        ("mongodb+srv://h:1/d", "no port"),
        (27017, "not a string"),
    ],
)
def test_a_bad_address_names_its_fault(text, cause):
    with pytest.raises(InvalidUrl, match=cause):
        Address.parse(text)


@seeded
@given(st.sampled_from(["mongo://", "mongodb://", ""]), words, words, names, names)
def test_pymongo_reads_back_any_encoded_login(scheme, user, password, database, collection):
    encode = quote_plus if scheme == "mongodb://" else quote
    login = f"{encode(user, safe='')}:{encode(password, safe='')}"
    address = Address.parse(f"{scheme}{login}@h:7/{database}/{collection}?authSource=x")
    parsed = parse_uri(address.uri)
    assert (parsed["username"], parsed["password"], parsed["database"]) == (user, password, database)
    assert (parsed["nodelist"], address.options) == ([("h", 7)], {"authsource": "x"})
    again = Address.parse(address.public)
    assert (again.database, again.collection, again.public) == (database, collection, address.public)


@seeded
@given(st.text("m:/@?&=%[],.1 +;", max_size=25) | st.text(max_size=25))
def test_any_text_is_read_or_refused(text):
    try:
        address = Address.parse(text)
    except InvalidUrl:
        return
    assert Address.parse(address.public).collection == address.collection


def shown(text):
    """Everything that reading `text` could put before someone's eyes."""
    try:
        return repr(Address.parse(text))
    except InvalidUrl as error:
        return "".join(traceback.format_exception(error)) + repr(error.__context__) + repr(error.__cause__)


def test_no_piece_of_an_unescaped_password_is_ever_shown():
    rng = random.Random(0)
    pieces, marks = ["Zq7", "4711", "wXy"], [*"/?@:#%&=[],; .", "://", "%zz", ""]
    for _ in range(4000):
        password = "".join(rng.choice(marks) + rng.choice(pieces) for _ in range(rng.randint(1, 3)))
        scheme = rng.choice(["mongo://", "mongodb://", "mongodb+srv://", "mongo+ssh://", "mongodb:/", "x://", ""])
        text = f"{scheme}ann:{password}@{rng.choice(['h', 'h:1/d/c', 'h:x/d', '', 'h/d?w=1', '[/d', 'h/d/c/e'])}"
        output = shown(text)
        assert not any(piece in output for piece in pieces), text


@pytest.mark.parametrize(
    "url", ["mongo://h:1/d/jobs", "mongo://u:p@10.0.0.1:27017/d/c?authSource=admin", "mongo://u@h:1/d/c"]
)
def test_parse_url_agrees_with_hyperopt(url, tmp_path):
    pwfile = tmp_path / "pw"
    pwfile.write_text("from file\n")
    assert parse_url(url) == hyperopt_mongoexp.parse_url(url)
    assert parse_url(url, pwfile) == hyperopt_mongoexp.parse_url(url, pwfile)


def test_parse_url_takes_what_hyperopt_refuses():
    assert parse_url("mongodb+srv://c.invalid/db/jobs") == (
        ("mongodb+srv", None, None, "c.invalid", 27017, "db", "jobs", None)
    )
    assert parse_url("mongo://u:p%40x@127.0.0.1:27101/d/jobs?tls=true")[2] == "p@x"


def test_as_mongo_str():
    assert as_mongo_str("h:1/d") == as_mongo_str("mongo://h:1/d") == "mongo://h:1/d"
    assert as_mongo_str("mongodb://h/d") == "mongodb://h/d"
