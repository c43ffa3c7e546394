"""Writers change a source while Weir is killed and its connections are cut. Every mode must end exactly right.

WEIR_TORTURE_SEED and WEIR_TORTURE_ROUNDS make it another test, or a longer one.
"""

import os
import random
import signal
import threading
import time

import psycopg
import pytest

from conformance.log import follow
from harness.gate import Gate
from harness.lab import Lab
from harness.replicas import freeze
from harness.waiting import eventually

SEED = int(os.environ.get("WEIR_TORTURE_SEED", "1"))
ROUNDS = int(os.environ.get("WEIR_TORTURE_ROUNDS", "14"))
ROWS = 3000
MODES = {
    "incremental_dedup": ("incremental", "append_dedup"), "incremental_append": ("incremental", "append"),
    "full_dedup": ("full", "append_dedup"), "full_append": ("full", "append"), "overwrite": ("full", "overwrite"),
}


def write(source, rng, stop, own):
    """Transactions that commit late, with tied and NULL cursors. Each writer has its own ids, so none deadlock."""
    with source.connect() as connection:
        while not stop.is_set():
            row = rng.randrange(own, ROWS + 300, 3)
            cursor = rng.choice(["now()", "date_trunc('second', now())", "NULL"])
            for table in MODES:
                connection.execute(f"INSERT INTO {table} VALUES (%s, 0, {cursor}) ON CONFLICT (id) DO UPDATE"
                                   f" SET version = {table}.version + 1, updated_at = excluded.updated_at", (row,))
            if rng.random() < 0.2:
                connection.execute("DELETE FROM overwrite WHERE id = %s", (rng.randrange(own, ROWS, 3),))
            time.sleep(rng.choice([0.005, 0.02, 0.4]))
            connection.commit()


def cut_connections(postgres, database):
    postgres.admin.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s AND application_name LIKE 'weir%%'",
                       database.name)


def test_every_mode_survives_kills_and_cuts(weir, workspace, postgres):
    rng, stop = random.Random(SEED), threading.Event()
    lab = Lab(weir, workspace, postgres)
    source, out = lab.source, lab.destination
    for table in MODES:
        source.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, version int, updated_at timestamptz);"
                   f"INSERT INTO {table} SELECT n, 0, now() FROM generate_series(0, {ROWS}) n")
    layouts = [{"entity": table, "mode": mode, "write_mode": write_mode} for table, (mode, write_mode) in MODES.items()]
    writers = [threading.Thread(target=write, args=(source, random.Random(rng.random()), stop, own)) for own in range(3)]
    for writer in writers:
        writer.start()
    try:
        lab.push(live={"poll": "every 1s"}, sync={"batch_size": 50}, layouts=layouts)
        for _ in range(ROUNDS):
            time.sleep(rng.uniform(0.05, 0.9))
            victim = rng.choice([None, None, source, out, weir.state])
            if victim:
                cut_connections(postgres, victim)
            else:
                weir.kill()
                weir.start()
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    lab.push(sync={"batch_size": 50}, layouts=layouts)
    lab.run(ok=None)
    lab.run()

    def rows(database, relation):
        return database.rows(f"SELECT id, version, updated_at FROM {relation} ORDER BY id")

    last = "out.full_append WHERE _weir_snapshot = (SELECT max(_weir_snapshot) FROM out.full_append)"
    for table, result in {**{table: f"out.{table}" for table in MODES}, "incremental_append": "out.incremental_append_latest",
                          "full_append": last}.items():
        assert rows(out, result) == rows(source, table), table
    assert out.rows("SELECT id FROM out.incremental_append GROUP BY id, version HAVING count(*) > 1") == []
    snapshots = out.rows("SELECT count(*), count(DISTINCT id) FROM out.full_append GROUP BY _weir_snapshot")
    assert all(total == distinct > ROWS for total, distinct in snapshots)
    assert len(snapshots) == weir.state.value("SELECT count(*) FROM weir.runs WHERE entity = 'public.full_append' AND state = 'succeeded'")


def test_a_killed_load_goes_on_from_its_checkpoint(weir, workspace, postgres):
    lab = Lab(weir, workspace, postgres)
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 30000)")
    lab.push(sync={"batch_size": 100})
    ids = weir.queue(lab.slug)
    eventually(lambda: lab.destination.count("out.t") > 0)
    weir.kill()
    # A read that started over would bring this row back.
    lab.destination.sql("DELETE FROM out.t WHERE id = 1")
    assert lab.destination.count("out.t") < 29999
    assert weir.start().wait(ids)[0]["rowsRead"] == 30000
    assert lab.destination.value("SELECT count(DISTINCT id) FROM out.t") == lab.destination.count("out.t") == 29999


def test_a_frozen_worker_is_taken_over_and_fenced_off(make_weir, workspace, postgres):
    first = make_weir().start()
    lab = Lab(first, workspace, postgres)
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 30000)")
    lab.push(sync={"mode": "incremental", "write_mode": "append", "batch_size": 100})
    ids = first.queue(lab.slug)
    eventually(lambda: lab.destination.count("out.t") > 0)

    def freeze_holding_the_lock():
        first.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(0.05)
            lab.destination.sql("SELECT FROM out._weir_tables FOR UPDATE NOWAIT")
        except psycopg.errors.LockNotAvailable:
            return True
        first.process.send_signal(signal.SIGCONT)

    eventually(freeze_holding_the_lock)
    second = make_weir("--key-file", first.data_dir / "key", state=first.state).start()
    second.wait(ids, seconds=30)
    first.process.send_signal(signal.SIGCONT)
    first.stop()
    assert lab.destination.value("SELECT count(DISTINCT id) FROM out.t") == lab.destination.count("out.t") == 30000
    assert second.runs(ids)[0]["status"] == "succeeded"


def test_a_frozen_read_that_nobody_takes_over_does_not_hold_up_the_log(make_weir, workspace, postgres):
    first = make_weir().start()
    lab = Lab(first, workspace, postgres)
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    follow(lab)
    with lab.destination.connect() as holder:
        holder.execute("LOCK out.t")
        first.queue(lab.slug, "backfill")
        eventually(lambda: lab.destination.rows("SELECT FROM pg_locks WHERE relation = 'out.t'::regclass AND NOT granted"))
        freeze(first)
    with pytest.raises(psycopg.errors.LockNotAvailable):
        lab.destination.sql("SELECT FROM out._weir_tables FOR UPDATE NOWAIT")
    first.state.sql("DELETE FROM weir.jobs WHERE kind = 'backfill'")
    cut_connections(postgres, first.state)
    make_weir("--key-file", first.data_dir / "key", state=first.state).start()
    lab.source.sql("INSERT INTO t VALUES (2)")
    eventually(lambda: lab.destination.count("out.t") == 2)


def test_a_slow_read_keeps_its_session_while_the_log_waits_for_it(weir, workspace, postgres):
    lab = Lab(weir, workspace, postgres)
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    follow(lab)
    waits = "SELECT query_start FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name LIKE %s"
    gate = Gate(lab.destination).before_checkpoints()
    ids = weir.queue(lab.slug, "backfill")
    reading = gate.reached()
    lab.source.sql("INSERT INTO t VALUES (2)")
    # Anyone but the stream's own read would be given up on after two tries.
    tries = set()
    eventually(lambda: tries.update(lab.destination.rows(waits, "weir % event %")) or len(tries) == 3)
    assert gate.reached() == reading
    gate.open()
    weir.wait(ids)
    eventually(lambda: lab.destination.count("out.t") == 2)
    assert "failed" not in weir.log()
