import stat

import psutil
import pymongo
import pytest
from pymongo.errors import AutoReconnect, OperationFailure
from support.certificates import self_signed
from support.waiting import wait_until

from hpo_mongo.exceptions import DatabaseError, MongodNotFound
from hpo_mongo.storage.server import LocalMongod
from hpo_mongo.storage.url import parse_url


def test_without_a_mongod_it_says_how_to_install_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MongodNotFound, match="conda-forge"):
        LocalMongod(tmp_path).start()


def test_a_guarded_server_keeps_its_data_and_url_through_a_crash(start_mongod, tmp_path):
    options = {"replica_set": "rs", "tls": self_signed(tmp_path)}
    server = start_mongod(auth=True, **options)
    url, password = server.url(), parse_url(server.url())[2]
    assert server.url_file.read_text() == url + "\n"
    assert stat.S_IMODE(server.url_file.stat().st_mode) == 0o600
    process = psutil.Process(server.pid)
    assert password not in " ".join(process.cmdline()) + server.log_file.read_text() + repr(server)
    assert {link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}
    with pymongo.MongoClient(url) as client:
        assert client.admin.command("hello")["setName"] == "rs"
        client.hpo.jobs.insert_one({"tid": 0})
    server.kill()
    assert server.pid is None

    assert start_mongod(server.folder, **options).url() == url
    with pymongo.MongoClient(url) as client:
        assert client.hpo.jobs.count_documents({}) == 1
    with pymongo.MongoClient(url.replace(f"hpo:{password}@", "")) as client, pytest.raises(OperationFailure):
        client.hpo.jobs.count_documents({})


def test_a_port_or_folder_in_use_is_an_error_and_harms_nothing(mongod, mongo_client, tmp_path):
    with pytest.raises(DatabaseError, match="port in use"):
        LocalMongod(tmp_path, mongod.port).start()
    with pytest.raises(DatabaseError, match="Another mongod instance is already running"):
        LocalMongod(mongod.folder).start()
    assert mongod.url_file.read_text().strip() == mongod.url()
    assert mongo_client.admin.command("ping")["ok"]


@pytest.mark.parametrize("late", [0.0, 0.2])
def test_the_relay_loses_a_reply_but_not_the_request(relay, mongo_url, mongo_db, late):
    with pymongo.MongoClient(relay.url(mongo_url)) as client:
        jobs = client.get_default_database().jobs
        relay.drop_reply(b"insert", b"second", late=late)
        jobs.insert_one({"_id": "first"})
        with pytest.raises(AutoReconnect):
            jobs.insert_one({"_id": "second"})
        wait_until(lambda: relay.dropped == 1, "the reply to be lost")
        assert jobs.count_documents({}) == 2


def test_the_relay_cuts_and_restores(relay, mongo_url):
    with pymongo.MongoClient(relay.url(mongo_url), serverSelectionTimeoutMS=200) as client:
        relay.cut()
        with pytest.raises(AutoReconnect):
            client.admin.command("ping")
    relay.restore()
    with pymongo.MongoClient(relay.url(mongo_url)) as client:
        assert client.admin.command("ping")["ok"]
