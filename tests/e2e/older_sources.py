"""The PostgreSQL versions that can be a source, but neither a destination nor the state. scripts/versions runs this."""

from contextlib import closing

import pytest

from harness.postgres import Postgres, programs_of
from test_odd_databases import PATHS, bring, read_from_new


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("major", [13, 14])
def test_rows_arrive_equal(lab, major, path):
    columns = "id, amount, at, tags, doc, feeling::text"
    with closing(Postgres(programs=programs_of(major))) as server:
        read_from_new(lab, server)
        lab.source.sql("""CREATE TYPE mood AS ENUM ('ok', 'sad');
            CREATE TABLE t (id int PRIMARY KEY, amount numeric(12, 2), at timestamptz, tags text[], doc jsonb, feeling mood)""")
        bring(lab, path, """INSERT INTO t SELECT n, n / 7.0, now(), ARRAY['a,b', n::text], jsonb_build_object('n', n), 'sad'
                            FROM generate_series(1, 1000) n""", 1000)
        assert lab.destination.rows(f"SELECT {columns} FROM out.t ORDER BY id") == lab.source.rows(f"SELECT {columns} FROM t ORDER BY id")
        lab.remove()
        lab.weir.settle()
