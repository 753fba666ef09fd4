"""A three-member replica set on loopback that elects quickly."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pymongo
from support.relay import Relay
from support.waiting import wait_until

from hpo_mongo.storage.server import HOST, LocalMongod


class ReplicaSet:
    def __init__(self, folder, relayed=False):
        """With `relayed`, clients and the other members reach each member through a relay."""
        self._relayed, self.relays = relayed, []
        self.members = [LocalMongod(folder / str(n), replica_set="rs", initiate=False) for n in range(3)]

    @property
    def url(self):
        return f"mongodb://{','.join(self.hosts)}/hpo?replicaSet=rs"

    @property
    def hosts(self):
        return [f"{HOST}:{end.port}" for end in self.relays or self.members]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.push(self)
            with ThreadPoolExecutor() as threads:
                list(threads.map(LocalMongod.start, self.members))
            self.relays = [Relay(member.port) for member in self.members if self._relayed]
            members = [{"_id": n, "host": host} for n, host in enumerate(self.hosts)]
            settings = {"electionTimeoutMillis": 1500, "heartbeatIntervalMillis": 300}
            self.command(self.members[0], "replSetInitiate", {"_id": "rs", "members": members, "settings": settings})
            wait_until(lambda: all(self._role(member) for member in self.members), "the members to join", 120)
            self.primary()
            stack.pop_all()
        return self

    def __exit__(self, *exception):
        for member in self.members:
            member.kill()
        for relay in self.relays:
            relay.close()

    @staticmethod
    def command(member, *arguments, seconds=60, **options):
        with pymongo.MongoClient(HOST, member.port, directConnection=True, timeoutMS=1000 * seconds) as client:
            return client.admin.command(*arguments, **options)

    def _role(self, member):
        with contextlib.suppress(pymongo.errors.PyMongoError):
            hello = self.command(member, "hello", seconds=1)
            return "primary" if hello["isWritablePrimary"] else hello["secondary"]
        return None

    def primary(self):
        def find():
            return next((member for member in self.members if member.pid and self._role(member) == "primary"), None)

        return wait_until(find, "a primary", 120)
