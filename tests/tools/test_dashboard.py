"""The dashboard's server: who may look, and what it answers."""

import pickle
import re

import pytest

from hpo_mongo import Search, hp, rand
from hpo_mongo.dashboard import app
from hpo_mongo.dashboard.app import create_app
from hpo_mongo.exceptions import InvalidArgument
from hpo_mongo.storage import connection
from hpo_mongo.storage.mongo import MongoStore
from hpo_mongo.storage.mongo_reader import MongoReader


def client_of(url, **options):
    return create_app(MongoReader(MongoStore(url)), **options).test_client()


def tids_on(response):
    return [int(tid) for tid in re.findall(r"tid=(\d+)", response.text)]


def test_without_a_token_only_loopback_names_are_answered(filled):
    client = client_of(filled.url)
    for host in ("localhost:8765", "127.0.0.1", "[::1]:80"):
        assert client.get("/", headers={"Host": host}).status_code == 200
    for host in ("other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid:8765", "a@localhost"):
        response = client.get("/figures?key=main", headers={"Host": host})
        assert response.status_code in (400, 403)
        assert "filled" not in response.text
    assert {client.open("/", method=method).status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_any_other_address_needs_a_token(filled):
    with pytest.raises(InvalidArgument, match="needs a token"):
        client_of(filled.url, host="0.0.0.0")
    client = client_of(filled.url, host="0.0.0.0", token="sesame")
    for path in ("/", "/?token=", "/?token=sesam", "/figures?key=main", "/trial?key=main&tid=0", "/nowhere"):
        response = client.get(path)
        assert (response.status_code, "filled" in response.text) == (401, False)
    assert client.get("/", headers={"Authorization": "Bearer sesame"}).status_code == 200
    response = client.get("/trials?key=main&token=sesame", follow_redirects=True)
    assert (response.status_code, response.request.query_string) == (200, b"key=main")
    cookie = response.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "sesame" not in cookie


def test_one_experiment_can_be_shown_alone(filled):
    client = client_of(filled.url, exp_key="pareto")
    assert "key=main" not in client.get("/").text
    assert len(tids_on(client.get("/trials?key=main"))) == 4


@pytest.mark.parametrize("sort", ["tid", "-tid", "loss", "-params.batch"])
def test_pages_hold_each_trial_once(filled, monkeypatch, sort):
    monkeypatch.setattr(app, "PAGE_SIZE", 10)
    client = client_of(filled.url)
    listed = [tid for page in (1, 2, 3) for tid in tids_on(client.get(f"/trials?key=main&sort={sort}&page={page}"))]
    assert listed == [row["tid"] for row in filled.json("trials", "--exp-key=main", f"--sort={sort}")]


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("/experiment?key=gone", 404, "There is no experiment"),
        ("/trial?key=main&tid=99", 404, "has no trial 99"),
        ("/trials?key=main&sort=speed", 400, "There is no column"),
        ("/figures?key=main&name=pie", 400, "Name any of the figures"),
    ],
)
def test_a_bad_address_is_explained(filled, path, code, cause):
    response = client_of(filled.url).get(path)
    assert (response.status_code, cause in response.text) == (code, True)


def test_an_outage_is_shown_and_outlasted(relay, filled, monkeypatch):
    client = client_of(relay.url(filled.url))
    relay.cut()
    with monkeypatch.context() as patch:
        patch.setattr(connection, "START_SECONDS", 0.3)
        response = client.get("/")
    assert (response.status_code, "does not answer" in response.text) == (503, True)
    relay.restore()
    assert client.get("/").status_code == 200


def test_a_saved_file_is_read_again_when_it_changes(tmp_path):
    search, path = Search(hp.uniform("x", 0, 1), rand.suggest), tmp_path / "saved.pkl"
    client = create_app(path).test_client()
    for losses in ([3.0], [3.0, 2.0]):
        search.tell(search.ask(), losses[-1])
        path.write_bytes(pickle.dumps(search.trials))
        assert client.get("/figures").json["panels"]["history"]["figure"]["data"][0]["y"] == losses


def test_hyperopts_experiments_are_drawn(hyperopts):
    panels = client_of(hyperopts.url).get("/figures?key=None").json["panels"]
    assert {name for name, panel in panels.items() if "empty" in panel} == {"curves", "pareto"}
