"""Large PostgreSQL tables: read in ranges, loaded in lanes, and compared by their bytes."""

import random

import pytest

from harness.controller import Controller
from harness.lab import sync
from harness.postgres import PASSWORD
from harness.waiting import eventually
from harness.workspace import Workspace

ROWS = 6000
KEYS = {"whole numbers": ("id", "n AS id"), "scattered": ("id", "md5(n::text)::uuid AS id"),
        "composite": ("part, id", """(ARRAY['a', 'B', 'é', ''''])[mod(n, 4) + 1] COLLATE "en-x-icu" AS part, int4send(n) AS id""")}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("shared")
    space = Workspace(folder / "workspace")
    controller = Controller(folder / "weir", space.origin, postgres.database("state"), ["--lanes", "3"]).start()
    yield controller, space
    controller.stop()


def fill(lab, kind="whole numbers"):
    key, columns = KEYS[kind]
    lab.source.sql(f"""CREATE TABLE t AS SELECT {columns}, n, nullif(mod(n, 3), 0) AS v FROM generate_series(1, {ROWS}) n;
                       ALTER TABLE t ADD PRIMARY KEY ({key}); ANALYZE t""")


def assert_equal(lab):
    select = "SELECT id, n, v FROM {} ORDER BY n"
    assert lab.destination.rows(select.format("out.t")) == lab.source.rows(select.format("t"))


def sessions(database):
    return database.server.admin.value("SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND application_name LIKE 'weir%%'"
                                       " AND application_name <> 'weir lookout'", database.name)


def start_slowly(lab):
    """Returns the runs once both sides have their lanes."""
    lab.destination.sql("""CREATE SCHEMA out; CREATE TABLE pace AS SELECT 0.001 AS seconds;
        CREATE TABLE out.t (id int, n int, v int CHECK (n <> 4444), slow text DEFAULT NULL)""")
    lab.destination.sql("""CREATE FUNCTION pause() RETURNS text LANGUAGE sql AS 'SELECT pg_sleep(seconds)::text FROM public.pace WHERE seconds > 0';
        ALTER TABLE out.t ALTER slow SET DEFAULT pause()""")
    lab.push(sync=sync("incremental", batch_size=100))
    ids = lab.weir.queue(lab.slug)
    eventually(lambda: sessions(lab.source) >= 4 and sessions(lab.destination) >= 4)
    return ids


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("write_mode, delete_mode", [("append_dedup", "soft"), ("overwrite", "hard")])
def test_every_kind_of_key_arrives_once_and_a_resync_touches_only_what_changed(lab, kind, write_mode, delete_mode):
    fill(lab, kind)
    lab.push(sync=sync("full", write_mode, batch_size=200, delete_mode=delete_mode), resync={"sweep_deletes": "on"})
    assert lab.run()[0]["rowsWritten"] == ROWS
    assert lab.run()[0]["rowsWritten"] == 0
    lab.source.sql("UPDATE t SET v = CASE WHEN v IS NULL THEN 0 END WHERE mod(n, 100) = 0; DELETE FROM t WHERE mod(n, 1000) = 1")
    lab.destination.sql("DELETE FROM out.t WHERE mod(n, 1000) = 2")
    [run] = lab.run()
    assert (run["rowsWritten"], run["rowsDeleted"]) == (ROWS // 100 + 6, 6)
    if delete_mode == "soft":
        lab.destination.sql("DELETE FROM out.t WHERE _weir_deleted_at IS NOT NULL; UPDATE out.t SET _weir_deleted_at = now() WHERE n = 77")
        assert lab.run()[0]["rowsWritten"] == 1
    assert_equal(lab)


def test_ranges_share_one_snapshot_and_a_refused_row_is_picked_out_of_its_lane(lab):
    fill(lab)
    before = lab.source.rows("SELECT id, n FROM t WHERE n <> 4444 ORDER BY id")
    ids = start_slowly(lab)
    lab.source.sql(f"UPDATE t SET id = -id WHERE id > {ROWS // 2}; UPDATE t SET id = id + {ROWS} WHERE id BETWEEN 1 AND 100")
    lab.destination.sql("UPDATE pace SET seconds = 0")
    [run] = lab.weir.wait(ids)
    assert (run["rowsWritten"], run["rowsRejected"]) == (ROWS - 1, 1)
    assert lab.destination.rows("SELECT id, n FROM out.t ORDER BY id") == before


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_and_lost_lanes_miss_and_double_nothing(lab, seed):
    rng = random.Random(seed)
    fill(lab)
    lab.source.sql("DELETE FROM t WHERE n = 4444")
    ids = start_slowly(lab)
    for victim in rng.sample([None, lab.source, lab.destination], 3):
        stored = lab.destination.count("out.t")
        eventually(lambda: lab.destination.count("out.t") > stored + 300)
        if victim:
            victim.sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()
                          AND application_name LIKE 'weir%' AND application_name <> 'weir lookout' ORDER BY backend_start DESC LIMIT 1""")
        else:
            lab.weir.kill()
            lab.weir.start()
    lab.destination.sql("UPDATE pace SET seconds = 0")
    lab.weir.wait(ids)
    assert_equal(lab)


def test_a_role_with_few_connections_is_read_over_one(lab, postgres):
    fill(lab)
    lab.source.sql(f"CREATE ROLE {lab.slug}_few LOGIN CONNECTION LIMIT 3 PASSWORD '{PASSWORD}'; GRANT SELECT ON t TO {lab.slug}_few")
    lab.read_from("postgres", url=postgres.url(lab.source.name, f"{lab.slug}_few"))
    lab.push(sync=sync("full", batch_size=100))
    lab.run()
    assert_equal(lab)


def test_rows_that_trade_unique_values_are_replaced_beside_unchanged_ones(lab):
    fill(lab)
    lab.push(sync=sync("full", "overwrite"))
    lab.run()
    lab.destination.sql("CREATE UNIQUE INDEX ON out.t (n)")
    lab.source.sql("UPDATE t SET n = 3 - n WHERE n < 3; DELETE FROM t WHERE n = 9")
    [run] = lab.run()
    assert (run["rowsWritten"], run["rowsDeleted"]) == (2, 1)
    assert_equal(lab)
