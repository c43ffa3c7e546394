"""Writers of every kind on a source, while the replicas that follow it are killed, frozen and replaced."""

import random
import threading

import psycopg
import pytest

from conformance.log import LARGE, loaded, same_rows
from conformance.verify import verified
from harness.lab import Lab, sync
from harness.replicas import freeze, start_replicas, thaw
from harness.waiting import eventually
from harness.warehouses.postgres import PostgresWarehouse

KEYS = 3000
STATEMENTS = [
    *["UPDATE accounts SET balance = balance + 1 WHERE id = {key}"] * 4,
    "INSERT INTO accounts VALUES ({key}, 0, NULL) ON CONFLICT DO NOTHING",
    "DELETE FROM accounts WHERE id = {key}",
    "UPDATE accounts SET id = {other} WHERE id = {key}",
    f"UPDATE accounts SET doc = {LARGE.format('{other}')} WHERE id = {{key}}",
    "UPDATE accounts SET balance = balance - 1 WHERE id BETWEEN {key} AND {key} + 50",
    "UPDATE tallies SET n = n + 1 WHERE id = mod({key}, 3)",
]
# On a busy machine the writers would else outrun the follower for ever.
FAR_AHEAD = "SELECT FROM pg_replication_slots WHERE database = current_database() AND pg_current_wal_lsn() - confirmed_flush_lsn > 4e6"


def write(source, seed, stop):
    rng = random.Random(seed)
    with source.connect() as connection:
        while not stop.wait(0.002):
            if connection.execute(FAR_AHEAD).rowcount:
                connection.rollback()
                stop.wait(0.1)
                continue
            try:
                for statement in rng.choices(STATEMENTS, k=rng.randint(1, 4)):
                    connection.execute(statement.format(key=rng.randrange(KEYS), other=rng.randrange(KEYS)))
                connection.commit() if rng.random() < 0.9 else connection.rollback()
            except (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected):
                connection.rollback()


@pytest.mark.parametrize("seed", [1, 2])
def test_the_destination_ends_equal_and_verify_agrees(make_weir, workspace, postgres, tmp_path, seed):
    rng, state = random.Random(seed), postgres.database("state")
    replicas = start_replicas(make_weir, tmp_path, state, 2)
    lab = Lab(replicas[0], workspace, postgres)
    lab.source.sql(f"""ALTER DATABASE {lab.source.name} SET deadlock_timeout = '20ms';
        CREATE TABLE accounts (id int PRIMARY KEY, balance int, doc text); CREATE TABLE tallies (id int PRIMARY KEY, n int);
        INSERT INTO accounts SELECT n, 0, CASE WHEN mod(n, 10) = 0 THEN {LARGE.format('a')} END FROM generate_series(0, {KEYS}, 2) n;
        INSERT INTO tallies VALUES (0, 0), (1, 0), (2, 0)""")
    stop = threading.Event()
    writers = [threading.Thread(target=write, args=(lab.source, f"{seed}-{number}", stop)) for number in range(3)]

    def progress():
        return state.value("SELECT coalesce(sum(total_events), 0) FROM weir.entities")

    def await_progress():
        before = progress()
        eventually(lambda: progress() > before + 200, 60)

    try:
        for writer in writers:
            writer.start()
        lab.push(live={"log": "on"}, sync=sync("full", batch_size=100, delete_mode=rng.choice(["hard", "soft"])),
                 layouts=[{"entity": "accounts"}, {"entity": "tallies", "mode": "incremental", "write_mode": "append"}])
        for number in range(6):
            await_progress()
            victim = rng.choice(replicas)
            victim.queue(lab.slug, "backfill")
            if number == 3:
                freeze(victim)
                state.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
                # The source ends a frozen reader by itself. Only one seed waits for that.
                if seed != 1:
                    lab.source.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database()")
                await_progress()
                thaw(victim)
            else:
                rng.choice([victim.kill, victim.kill, victim.stop])()
                victim.start()
        loaded(lab)
        assert verified(lab, "--entity", "accounts", status=0) == []
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    warehouse = PostgresWarehouse(lab.destination)
    same_rows(lab, warehouse.live, "accounts", "id", "balance", "doc")
    same_rows(lab, warehouse.newest, "tallies", "id", "n")
    assert verified(lab, "--entity", "accounts", status=0) == []
    for counts in lab.destination.column("SELECT array_agg(n ORDER BY _weir_version) FROM out.tallies GROUP BY id"):
        assert counts == sorted(set(counts)) and counts[1:] == list(range(counts[1], counts[-1] + 1))
    lab.close()
    lab.weir.settle()
