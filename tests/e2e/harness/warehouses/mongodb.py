"""A real MongoDB server that asks for a login, and a database of it as a Warehouse."""

import itertools
import json
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pymongo
from bson.decimal128 import Decimal128

from conformance.warehouse import Warehouse
from harness.tools import from_conda_forge
from harness.waiting import eventually, free_port

PASSWORD, MICROS = "writer-password", "_weir_us_"


def mongod():
    return from_conda_forge("mongodb", "mongod", "mongodb=8.0")


class MongoDB:
    """Keeps its files in `directory`. The user `writer` has only the readWrite role. Use it in a `with`."""

    def __init__(self, directory, replica_set=False, addresses="127.0.0.1", options=()):
        self.replica_set, self.addresses, self.options = replica_set, addresses, options
        self.directory, self.port, self.numbers = Path(directory), free_port(), itertools.count(1)

    def _replication(self):
        """Only a replica set has transactions."""
        if not self.replica_set:
            return []
        key = self.directory / "key"
        key.write_text("onlyforthistest")
        key.chmod(0o600)
        return ["--replSet", "one", "--keyFile", key]

    def __enter__(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        self.process = subprocess.Popen(
            [mongod(), "--dbpath", self.directory, "--bind_ip", self.addresses, *self.options, "--port", str(self.port),
             "--auth", "--nounixsocket", "--wiredTigerCacheSizeGB", "0.5", "--logpath", self.directory / "log",
             "--setParameter", "diagnosticDataCollectionEnabled=false", "--setParameter", "scramSHA256IterationCount=5000", *self._replication()], stdout=subprocess.DEVNULL)
        try:
            log = self.directory / "log"
            eventually(lambda: log.exists() and "Waiting for connections" in log.read_text(), 60, "MongoDB to start")
            with pymongo.MongoClient("127.0.0.1", self.port) as first:
                if self.replica_set:
                    first.admin.command("replSetInitiate", {"_id": "one", "members": [{"_id": 0, "host": f"127.0.0.1:{self.port}"}]})
                    eventually(lambda: first.admin.command("ismaster")["ismaster"])
                first.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
            self.client = pymongo.MongoClient("127.0.0.1", self.port, username="root", password=PASSWORD, tz_aware=True)
            self.client.admin.command("createUser", "writer", pwd=PASSWORD, roles=[])
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory)


def _exact(document):
    """Reads a document as docs/destinations/mongodb.md says to."""
    record = {name: value.to_decimal() if isinstance(value, Decimal128) else value for name, value in document.items()}
    for name in [name for name in record if name.startswith(MICROS)]:
        record[name.removeprefix(MICROS)] += timedelta(microseconds=record.pop(name))
    return record


class MongoWarehouse(Warehouse):
    connector = "mongodb"

    def __init__(self, server):
        self.port, self.database = server.port, server.client[f"out{next(server.numbers)}"]
        self.place = {"database_name": self.database.name}
        server.client.admin.command("grantRolesToUser", "writer", roles=[{"role": "readWrite", "db": self.database.name}])

    def config(self, port, password=PASSWORD):
        return {"url": f"mongodb://writer:{password}@127.0.0.1:{port}/?authSource=admin"}

    def records(self, table):
        return [_exact(document) for document in self.database[table].find()]

    def last_snapshot(self, table):
        return json.loads(self.database["_weir_tables"].find_one({"_id": table})["record"])["last_snapshot"]

    def drop(self, table):
        self.database.drop_collection(table)

    def make_foreign(self, table):
        self.database[table].insert_one({"id": 99})

    def tamper(self, table, altered, removed, added):
        self.database[table].update_one({"id": altered}, {"$set": {"name": "tampered"}})
        self.database[table].delete_one({"id": removed})
        self.database[table].insert_one({"id": added})
