"""One table's trouble under a log stays its own, loses nothing, and is told."""

from contextlib import closing, contextmanager

import pytest

from conformance.log import follow, loaded
from harness.lab import sync
from harness.postgres import PASSWORD, Postgres
from harness.waiting import eventually
from test_log import ITEMS, SLOTS, look_again, mirrored, reads, reason_of

TWO = "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1, 0); INSERT INTO u VALUES (1, 0)"


def write_as_new_role(lab):
    lab.destination.sql(f"CREATE ROLE {lab.slug} LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE {lab.destination.name} TO {lab.slug}")
    lab.write_to("postgres", lab.place, url=lab.destination.server.url(lab.destination.name, lab.slug))


@contextmanager
def denied(lab):
    lab.destination.sql(f"REVOKE INSERT ON out.t FROM {lab.slug}")
    yield
    lab.destination.sql(f"GRANT INSERT ON out.t TO {lab.slug}")


@contextmanager
def locked(lab):
    with lab.destination.connect() as holder:
        holder.execute("LOCK out.t IN SHARE MODE")
        yield


def versions(lab, table):
    return lab.destination.column(f"SELECT n FROM out.{table} ORDER BY _weir_version")


def change_both(lab, number):
    lab.source.sql(f"UPDATE t SET n = {number}; UPDATE u SET n = {number}")
    eventually(lambda: versions(lab, "u")[-1] == number)


@pytest.mark.parametrize("trouble, kind", [(denied, "denied"), (locked, "locked")])
def test_a_stuck_table_holds_up_no_other_and_then_gets_every_version(lab, trouble, kind):
    lab.source.sql(TWO)
    write_as_new_role(lab)
    follow(lab, sync=sync("incremental", "append"))
    with trouble(lab):
        for number in (1, 2):
            change_both(lab, number)
        assert "wait in the source's log" in reason_of(lab, kind, "public.t")
        lab.backfill(entities=["u"])
        if trouble is denied:
            lab.weir.kill()
            lab.weir.start()
        change_both(lab, 3)
        assert versions(lab, "t") == [0]
    eventually(lambda: versions(lab, "t") == [0, 1, 2, 3])
    change_both(lab, 4)
    loaded(lab)
    assert versions(lab, "u") == [0, 1, 2, 3, 4] and reads(lab) == 3
    end = lab.source.value("SELECT pg_current_wal_lsn()")
    eventually(lambda: lab.source.value(f"SELECT confirmed_flush_lsn >= %s {SLOTS}", end))


def test_a_table_that_is_stuck_up_to_the_limit_lets_the_log_go_on_and_is_read_later(lab):
    lab.source.sql(f"{TWO}; INSERT INTO t VALUES (2, 0)")
    write_as_new_role(lab)
    lab.push(live={"log": "on", "log_limit": "1 MB"})
    loaded(lab)
    lab.destination.sql(f"REVOKE ALL ON out.t FROM {lab.slug}")
    lab.source.sql("UPDATE t SET n = 1; DELETE FROM t WHERE id = 2")
    reason_of(lab, "denied", "public.t")
    lab.source.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1500000))")
    end = lab.source.value("SELECT pg_current_wal_lsn()")
    eventually(lambda: lab.source.value(f"SELECT confirmed_flush_lsn >= %s {SLOTS}", end))
    assert "permission denied" in reason_of(lab, "not-followed", "public.t")
    lab.destination.sql(f"GRANT ALL ON out.t TO {lab.slug}")
    look_again(lab)
    mirrored(lab, "t", "id", "n")


def test_a_stuck_table_does_not_keep_the_source_from_restarting(lab):
    with closing(Postgres()) as server:
        lab.source = server.database()
        lab.read_from("postgres", url=lab.source.url)
        lab.source.sql(TWO)
        write_as_new_role(lab)
        follow(lab, sync=sync("incremental", "append"))
        with denied(lab):
            change_both(lab, 1)
            lab.source.close()
            server.stop()
        server.start()
        eventually(lambda: versions(lab, "t") == [0, 1])
        lab.remove()
        lab.weir.settle()


def test_an_open_transaction_a_changed_schema_and_a_table_that_left_are_told(lab):
    lab.source.sql(f"{ITEMS}; ALTER TABLE t ADD old int")
    with lab.source.connect() as writer:
        writer.execute("INSERT INTO t VALUES (4, 'd')")
        lab.push(live={"log": "on"})
        assert f"session {writer.info.backend_pid} " in reason_of(lab, "open-transaction")
    loaded(lab)

    lab.source.sql("ALTER TABLE t DROP old, ADD new int; UPDATE t SET v = 'A' WHERE id = 1")
    said = reason_of(lab, "schema-changed", "public.t")
    assert "`new` was added" in said and "`old` left the source" in said
    loaded(lab)

    with lab.source.connect() as writer:
        lab.source.sql(f"ALTER PUBLICATION {lab.status()['log']['slot']} DROP TABLE t; DELETE FROM t WHERE id = 2")
        writer.execute("UPDATE t SET v = 'C' WHERE id = 3")
        look_again(lab)
        assert "long transaction" in reason_of(lab, "not-followed", "public.t")
    look_again(lab)
    mirrored(lab, "t", "id", "v")
