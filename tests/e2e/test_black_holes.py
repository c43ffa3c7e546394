"""Connections of every kind go silent at once, as when a NAT forgets them. All cases share the one long wait."""

import contextlib
import os
import threading
import time

import pytest

from conformance.log import follow
from fakes.stripe import FakeStripe
from harness.controller import Controller
from harness.gate import Gate
from harness.lab import Lab, sync
from harness.mysql import MySQL
from harness.network import SUBNET, Network
from harness.postgres import PASSWORD, Postgres
from harness.waiting import eventually
from harness.warehouses.clickhouse import ClickHouse, ClickHouseWarehouse, engine
from harness.warehouses.mongodb import MongoDB, MongoWarehouse, mongod
from harness.workspace import Workspace

RECOVERY, SLOW_READER = 90, 60  # seconds
TABLE, ROWS = "CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t (id) VALUES (1), (2), (3), (4), (5)"
MORE_THAN_SOCKETS_HOLD = "INSERT INTO t VALUES (1, repeat('x', 30000000))"


def by_file(database):
    """An address that does not use the network."""
    return f"postgresql://tester:{PASSWORD}@/{database.name}?host={database.server.folder}&port={database.server.port}"


class Site:
    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.network = stack.enter_context(Network())
        self.postgres = stack.enter_context(contextlib.closing(Postgres()))
        with open(self.postgres.folder / "data/pg_hba.conf", "a") as rules:
            rules.write(f"host all all {SUBNET} scram-sha-256\n")
        self.postgres.admin.sql("SELECT pg_reload_conf()")
        self.shared = self.controller("weir", state_over_network=False)

    def controller(self, name, state_over_network):
        workspace, state = Workspace(self.folder / f"{name}-workspace"), self.postgres.database("state")
        weir = Controller(self.folder / name, workspace.origin, state, ["--workers", "12"],
                          env={} if state_over_network else {"WEIR_STATE_URL": by_file(state)})
        self.stack.callback(weir.stop)
        return self.network.start(weir), workspace

    def lab(self, over_network, controller=None):
        """Only the side that is named uses the network."""
        lab = Lab(*(controller or self.shared), self.postgres)
        lab.source.sql(TABLE)
        if over_network != "source":
            lab.read_from("postgres", url=by_file(lab.source))
        if over_network != "destination":
            lab.write_to("postgres", lab.place, url=by_file(lab.destination))
        return lab


# Each case gives a flow that is ready to run, the gate that will hold its run, and a test that the run is done.

def source_case(lab, sql):
    """The read's next word goes into the hole. That of a view waits behind the gate for as long as it takes."""
    sql("CREATE VIEW v AS SELECT * FROM t")
    lab.push(layouts=[{"entity": "v"}], sync=sync("full", "overwrite", batch_size=1))
    lab.run()
    sql(ROWS)
    return lab, Gate(lab.destination).before_checkpoints(), lambda: lab.destination.count("out.v") == 5


def destination_case(lab, count):
    """The destination is open, and its first rows go into the hole."""
    gate = Gate(lab.source)
    lab.source.sql(f"{ROWS}; CREATE VIEW v AS SELECT * FROM t WHERE gate.pass()")
    lab.push(layouts=[{"entity": "v"}], sync=sync("full", "overwrite"))
    return lab, gate, lambda: count("v") == 5


def warehouse_case(site, warehouse):
    lab = site.lab("destination")
    lab.write_to(warehouse.connector, warehouse.place, **warehouse.config(warehouse.port))
    return destination_case(lab, lambda table: len(warehouse.records(table)))


class HeldReply:
    """As a Gate, for a fake provider's next page."""

    def __init__(self, fake, part):
        self.asked, self.opened = threading.Event(), threading.Event()
        self.open = self.opened.set
        fake.intercept(part, lambda reply: (self.asked.set(), self.opened.wait(60), reply)[-1], times=1)

    def reached(self):
        assert self.asked.wait(30)


def provider_case(site, stripe):
    lab = site.lab("source")
    stripe.load("customers", [{}] * 5)
    lab.read_from("stripe", **stripe.config)
    lab.push(entities={"filter": ["customers"]})
    return lab, HeldReply(stripe, "/v1/customers"), lambda: lab.destination.count("out.customers") == 5


def state_case(site):
    """The run has ended only once the state says so."""
    lab = site.lab(None, site.controller("other", state_over_network=True))
    _, gate, has_rows = destination_case(lab, lambda table: lab.destination.count(f"out.{table}"))
    return lab, gate, lambda: has_rows() and lab.status()["lastSuccessAt"]


def closed_window_case(site):
    """The server reads nothing of a COPY until the gate opens."""
    lab = site.lab("destination")
    lab.push(sync=sync("incremental"))
    lab.run()
    lab.source.sql(MORE_THAN_SOCKETS_HOLD)
    return lab, Gate(lab.destination).before_inserts("out.t"), lambda: lab.destination.count("out.t") == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
def test_every_kind_of_connection_recovers_from_a_black_hole_and_a_slow_server_is_left_alone(tmp_path):
    mongod(), engine()  # these may download, which takes the machine's own network
    with contextlib.ExitStack() as stack:
        site = Site(stack, tmp_path)
        shop = stack.enter_context(MySQL("mariadb", tmp_path / "mysql")).database()
        mongodb = stack.enter_context(MongoDB(tmp_path / "mongodb"))
        (tmp_path / "clickhouse").mkdir()
        clickhouse = stack.enter_context(contextlib.closing(ClickHouse(tmp_path / "clickhouse")))

        slow, slow_gate, slow_is_done = closed_window_case(site)
        from_postgres, from_mysql, to_postgres = site.lab("source"), site.lab("source"), site.lab("destination")
        shop.sql(TABLE)
        from_mysql.read_from("mysql", url=shop.url)
        held = {"postgres source": source_case(from_postgres, from_postgres.source.sql),
                "mysql source": source_case(from_mysql, shop.sql),
                "postgres destination": destination_case(to_postgres, lambda table: to_postgres.destination.count(f"out.{table}")),
                "closed window": closed_window_case(site),
                "mongodb": warehouse_case(site, MongoWarehouse(mongodb)),
                "clickhouse": warehouse_case(site, ClickHouseWarehouse(clickhouse)),
                "provider": provider_case(site, stack.enter_context(FakeStripe())),
                "state": state_case(site)}
        logged = site.lab("source")
        follow(logged)
        for lab, gate, _ in held.values():
            lab.weir.queue(lab.slug)
        for _, gate, _ in held.values():
            gate.reached()
        # The slow server's connection is to be a new one.
        eventually(lambda: not slow.destination.rows("SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'weir'"))

        site.network.forget_connections()
        deadline = time.monotonic() + RECOVERY
        slow.weir.queue(slow.slug)
        slow_session = slow_gate.reached()
        for _, gate, _ in held.values():
            gate.open()
        logged.source.sql(ROWS)
        ends = {name: is_done for name, (_, _, is_done) in held.items()}
        ends["log"] = lambda: logged.destination.count("out.t") == 5

        time.sleep(SLOW_READER)
        assert slow_gate.reached() == slow_session
        slow_gate.open()
        ends["slow server"] = slow_is_done
        with contextlib.suppress(AssertionError):
            eventually(lambda: all(is_done() for is_done in ends.values()), deadline - time.monotonic())
        assert [name for name, is_done in ends.items() if not is_done()] == [], slow.weir.log()
        assert slow.weir.log().count("has not answered for 40 seconds") >= len(held) - 1
