import base64
import hashlib
import json
import uuid
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from urllib.error import HTTPError

import pytest

from conformance.warehouse import Warehouse
from fakes.bigquery import FakeBigQuery
from harness.controller import Controller
from harness.waiting import eventually
from harness.workspace import Workspace

LOCATION = "europe-west4"
READERS = {"INTEGER": int, "FLOAT": float, "BOOLEAN": "true".__eq__, "NUMERIC": Decimal, "BIGNUMERIC": Decimal, "BYTES": base64.b64decode,
           "DATE": date.fromisoformat, "DATETIME": datetime.fromisoformat, "TIMESTAMP": datetime.fromisoformat}


class BigQueryWarehouse(Warehouse):
    connector = "bigquery"

    def __init__(self, fake):
        self.fake, self.port, self.dataset = fake, fake.port, f"out_{uuid.uuid4().hex[:8]}"
        self.place = {"table": {"schema": self.dataset}}
        fake.control(datasets={self.dataset: LOCATION}, failures=[], limits={}, scales={}, log=True, release="all")

    def config(self, port):
        return {"project": self.fake.project, "service_account_key": self.fake.key(), "api_url": f"http://127.0.0.1:{port}"}

    @contextmanager
    def for_release(self, commit):
        """0.1.0 put statements in a transaction that BigQuery does not list for one."""
        self.fake.control(lenient=True)
        try:
            yield self.fake.environment()
        finally:
            self.fake.control(lenient=False)

    def sql(self, script, table="t"):
        """{} in the script is the table."""
        id, query = uuid.uuid4().hex, script.replace("{}", f"`{self.fake.project}.{self.dataset}.{table}`")
        self.fake.api("POST", "jobs", {"jobReference": {"jobId": id, "location": LOCATION}, "configuration": {"query": {"query": query, "useLegacySql": False}}})
        while (status := self.fake.api("GET", f"jobs/{id}?location={LOCATION}")["status"])["state"] != "DONE":
            pass
        assert status == {"state": "DONE"}, status

    def resource(self, table, suffix=""):
        return self.fake.api("GET", f"datasets/{self.dataset}/tables/{table}{suffix}")

    def billed(self):
        """The bytes that queries of the dataset have been billed for."""
        return self.fake.control()["billed"].get(self.dataset, 0)

    def scale(self, table, size):
        """From now on each row stands for so many that the table, as it is now, has `size` bytes. So does each of its versions."""
        pattern = rf"\.{self.dataset}\.({table}|_weir_versions_\w+)$"
        self.fake.control(scales={pattern: 1})
        self.fake.control(scales={pattern: size / int(self.resource(table)["numBytes"])})

    def types(self, table):
        return {field["name"]: field["type"] for field in self.resource(table)["schema"]["fields"]}

    def tables(self):
        return [name.rpartition(".")[2] for name in self.fake.control()["tables"] if f".{self.dataset}." in name]

    def records(self, table):
        try:
            rows, types = self.resource(table, "/data")["rows"], self.types(table)
        except HTTPError as failure:
            assert failure.code == 404
            return []
        return [{name: cell["v"] if cell["v"] is None else READERS.get(kind, str)(cell["v"]) for (name, kind), cell in zip(types.items(), row["f"])}
                for row in rows]

    def last_snapshot(self, table):
        return json.loads(self.records(f"_weir_table_{hashlib.sha256(table.encode()).hexdigest()[:16]}")[0]["record"])["last_snapshot"]

    def drop(self, table):
        self.sql("DROP TABLE {}", table)

    def make_foreign(self, table):
        self.sql("CREATE TABLE {} AS SELECT 99 AS id", table)

    def tamper(self, table, altered, removed, added):
        self.sql(f"UPDATE {{}} SET name = 'tampered' WHERE id = '{altered}'; DELETE FROM {{}} WHERE id = '{removed}';"
                 f"INSERT INTO {{}} (id) VALUES ('{added}')", table)


class Gate:
    """As conformance/overlaps.py describes. The held transaction stops just before its COMMIT."""

    def __init__(self, fake):
        self.fake, self.port = fake, fake.port

    def hold(self, table):
        self.conflicts = self.fake.control()["conflicts"]
        self.fake.control(hold={"gate": {"script": rf"(INSERT|MERGE) INTO `[^`]+\.{table}`", "before": "COMMIT"}})

    def is_reached(self):
        return self.fake.is_holding("gate")

    def is_contended(self):
        return self.fake.control()["conflicts"] > self.conflicts

    def release(self):
        self.fake.control(release="all")
        eventually(lambda: self.fake.control()["running"] == 0)


@pytest.fixture(scope="module")
def bigquery(tmp_path_factory):
    fake = FakeBigQuery(tmp_path_factory.mktemp("bigquery"))
    yield fake
    fake.close()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres, bigquery):
    """A controller that knows only the fake's addresses."""
    folder = tmp_path_factory.mktemp("shared")
    space = Workspace(folder / "workspace")
    controller = Controller(folder / "weir", space.origin, postgres.database("state"), env=bigquery.environment()).start()
    yield controller, space
    controller.stop()


@pytest.fixture
def warehouse(bigquery):
    return BigQueryWarehouse(bigquery)
