"""Sources, destinations and state behind a real PgBouncer, and under a role's own time limits."""

import threading
import time
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from conformance.log import follow
from harness.controller import weir_command
from harness.lab import Lab, sync
from harness.pgbouncer import PgBouncer
from harness.waiting import eventually
from harness.workspace import flow
from test_log import ITEMS, error_of, mirrored

REFUSAL = "a pooler in transaction or statement mode"
SET_BY_A_CLIENT = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' OR setting = 'weir'"


def refusal_of(weir, url):
    return weir.api("POST", "/connections", {"name": "pooled", "connector": "postgres", "config": {"url": url}}, status=400)["error"]


def left_on_sessions(url, count):
    """Holds that many of the pool's sessions at once."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(psycopg.connect(url)) for _ in range(count)]
        return {name for session in sessions for name, in session.execute(SET_BY_A_CLIENT)}


@contextmanager
def application(url, clients):
    """Keeps the pool busy with short statements."""
    stop = threading.Event()

    def work():
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as session:
            while not stop.is_set():
                session.execute("SELECT pg_sleep(random() / 500)")

    threads = [threading.Thread(target=work) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_source_destination_and_state_share_one_default_pool_in_session_mode(make_weir, workspace, postgres):
    database = postgres.database()
    for number in range(12):
        database.sql(f"CREATE TABLE t{number} AS SELECT n AS id, md5(n::text) AS v FROM generate_series(1, 500) n; ALTER TABLE t{number} ADD PRIMARY KEY (id)")
    with PgBouncer(postgres) as pooler:
        weir = make_weir(env={"WEIR_STATE_URL": pooler.url(database)}, state=None).start()
        weir.connect("from", url=pooler.url(database))
        weir.connect("to", url=pooler.url(database))
        workspace.push({"flows/shop.yml": flow("from", "to", sync=sync("incremental"), entities={"filter": [f"t{number}" for number in range(12)]})})
        weir.apply()
        weir.run("shop")
        weir.kill()
        database.sql("UPDATE t3 SET v = 'changed' WHERE id = 1")
        weir.start().run("shop")
        weir.cli("sync", "verify", "shop")
        weir.stop()
        assert left_on_sessions(pooler.url(database), 20) == set()
    assert [database.count(f"out.t{number}") for number in range(12)] == [500] * 12
    assert database.value("SELECT v FROM out.t3 WHERE id = 1") == "changed"


def test_a_full_pool_in_session_mode_is_not_taken_for_a_shared_one(lab, postgres):
    lab.source.sql(ITEMS)
    with PgBouncer(postgres, default_pool_size=1) as pooler:
        lab.read_from("postgres", url=pooler.url(lab.source))
        lab.push()
        lab.run()
    assert lab.destination.count("out.t") == 3


@pytest.mark.parametrize("settings, clients", [
    ({}, 0), ({"server_round_robin": 1}, 0), ({"default_pool_size": 1}, 0), ({"pool_mode": "statement"}, 0), ({}, 2), ({}, 8),
], ids=["idle", "in-rotation", "one-session", "statement-mode", "busy", "overloaded"])
def test_a_pooler_that_shares_sessions_is_refused_by_name_and_nothing_stays_behind(lab, postgres, settings, clients):
    settings = {"pool_mode": "transaction", "default_pool_size": 4, **settings}
    size = 1 if settings["pool_mode"] == "statement" else settings["default_pool_size"]
    with PgBouncer(postgres, **settings) as pooler:
        url = pooler.url(lab.source)
        if settings["pool_mode"] == "transaction":
            left_on_sessions(url, size)
        with application(url, clients):
            for _ in range(25 if clients else 2):
                assert REFUSAL in refusal_of(lab.weir, url)
        if settings["pool_mode"] == "transaction":
            assert left_on_sessions(url, size) == set()


def test_state_behind_a_transaction_pooler_is_refused_at_the_start(postgres, workspace, tmp_path):
    state = postgres.database()
    with PgBouncer(postgres, pool_mode="transaction") as pooler:
        result = weir_command("serve", "--once", "--repo", workspace.origin, "--data-dir", tmp_path / "data", "--state-url", pooler.url(state), status=1)
    assert "state database" in result.output and REFUSAL in result.output
    assert not state.has("weir.streams")


def test_a_log_behind_a_pooler_says_to_connect_directly(lab, postgres):
    lab.source.sql(ITEMS)
    with PgBouncer(postgres) as pooler:
        lab.read_from("postgres", url=pooler.url(lab.source))
        lab.push(live={"log": "on"})
        error_of(lab, "point the connection at the server itself")
        lab.remove()
        lab.weir.settle()


def test_a_replication_parameter_in_the_address_is_refused(lab):
    assert "remove `replication`" in refusal_of(lab.weir, f"{lab.source.url}?replication=database")


def test_a_roles_time_limits_break_no_stream(make_weir, workspace, postgres):
    weir = make_weir()
    postgres.admin.sql(f"ALTER DATABASE {weir.state.name} SET idle_session_timeout = '300ms'")
    postgres.admin.sql(f"ALTER DATABASE {weir.state.name} SET default_transaction_isolation = serializable")
    lab = Lab(weir.start(), workspace, postgres)
    lab.source.sql(ITEMS)
    lab.destination.sql("SELECT")
    for database in (lab.source, lab.destination):
        for limit in ("idle_session_timeout", "idle_in_transaction_session_timeout", "statement_timeout"):
            postgres.admin.sql(f"ALTER DATABASE {database.name} SET {limit} = '300ms'")
    follow(lab)
    sessions = "SELECT pid FROM pg_stat_activity WHERE datname = ANY (%s) AND application_name LIKE 'weir%%' AND backend_type = 'walsender'"
    senders = postgres.admin.column(sessions, [lab.source.name])
    for number in (4, 5):
        time.sleep(1)
        lab.source.sql("INSERT INTO t VALUES (%s, 'late')", number)
        mirrored(lab, "t", "id", "v")
        lab.backfill()
    assert senders == postgres.admin.column(sessions, [lab.source.name]) != []
    eventually(lambda: lab.status()["error"] is None)
    assert '"warn' not in weir.log().lower()
    lab.close()
