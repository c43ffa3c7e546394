"""Values arrive exactly, tables grow, and what does not fit is kept with its reason."""

import json
import uuid
from datetime import date, datetime, timezone
from decimal import Decimal

from harness.lab import sync

TEXT = "é'\"\\\t\n😀 {x} $1 ?"

# A column's type, its value as SQL, and how to read back what any destination gives for it.
ORDINARY = [
    ("boolean", "true", bool, True), ("smallint", "-32768", int, -32768), ("bigint", "9223372036854775807", int, 2**63 - 1),
    ("double precision", "0.1::float8 + 0.2", float, 0.1 + 0.2), ("real", "1.5", float, 1.5),
    ("numeric(20, 4)", "1234567890123456.7891", Decimal, Decimal("1234567890123456.7891")),
    ("numeric", "-0.000001", Decimal, Decimal("-0.000001")), ("text", f"$t${TEXT}$t$", str, TEXT), ("text", "''", str, ""),
    ("bytea", r"'\x00ff0a'", bytes, b"\x00\xff\n"), ("date", "'1969-12-31'", lambda value: str(value)[:10], str(date(1969, 12, 31))),
    ("timestamptz", "'2027-01-02 03:04:05.678+01'", lambda value: value, datetime(2027, 1, 2, 2, 4, 5, 678000, timezone.utc)),
    ("uuid", f"'{uuid.UUID(int=7)}'", str, str(uuid.UUID(int=7))),
    ("jsonb", """'{"a": [1, {"b": null}], "c": "d"}'""", lambda value: json.loads(value) if isinstance(value, str) else value,
     {"a": [1, {"b": None}], "c": "d"}),
]


def instant(value):
    return value if isinstance(value, datetime) else datetime.fromisoformat(value)


# These may be widened or rejected, but never rounded.
EXTREME = [
    ("numeric", "1" * 60 + "." + "1" * 45, Decimal, Decimal("1" * 60 + "." + "1" * 45)), ("numeric", "1e-50", Decimal, Decimal("1e-50")),
    ("timestamptz", "'2027-01-02 03:04:05.678901Z'", instant, datetime(2027, 1, 2, 3, 4, 5, 678901, timezone.utc)),
    ("timestamptz", "'1500-01-01 00:00:00Z'", instant, datetime(1500, 1, 1, tzinfo=timezone.utc)),
    ("date", "'9999-12-31'", lambda value: str(value)[:10], "9999-12-31"), ("double precision", "'-Infinity'", float, float("-inf")),
    ("numeric", "'NaN'", lambda value: str(value).lower(), "nan"),
]


def load(site, cases, rows):
    columns = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(cases))
    site.source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); " + "; ".join(rows))
    site.push()
    return site.run()[0]


def rejects(site):
    return site.weir.api("GET", f"/flows/{site.slug}/rejects")["rejects"]


class Values:
    def test_ordinary_values_and_nulls_arrive_exactly(self, site, warehouse):
        load(site, ORDINARY, [f"INSERT INTO t VALUES (1, {', '.join(case[1] for case in ORDINARY)})", "INSERT INTO t VALUES (2)"])
        full, blank = sorted(warehouse.records("t"), key=lambda record: record["id"])
        assert [read(full[f"c{n}"]) for n, (_, _, read, _) in enumerate(ORDINARY)] == [case[3] for case in ORDINARY]
        assert [blank.get(f"c{n}") for n in range(len(ORDINARY))] == [None] * len(ORDINARY)
        assert site.run()[0]["rowsWritten"] == 0

    def test_extreme_values_arrive_exactly_or_are_rejected(self, site, warehouse):
        run = load(site, EXTREME, [f"INSERT INTO t (id, c{n}) VALUES ({n}, {case[1]})" for n, case in enumerate(EXTREME)])
        landed = {record["id"]: record for record in warehouse.records("t")}
        assert {n: EXTREME[n][2](record[f"c{n}"]) for n, record in landed.items()} == {n: EXTREME[n][3] for n in landed}
        refused = [int(json.loads(reject["record"])["id"]) for reject in rejects(site) if reject["reason"]]
        assert sorted([*landed, *refused]) == list(range(len(EXTREME))) and run["rowsRejected"] == len(refused)

    def test_a_row_with_no_key_is_kept_once_among_the_rejects(self, site, warehouse):
        site.source.sql("CREATE TABLE t (id int, s text); INSERT INTO t VALUES (1, 'a'), (NULL, 'lost'), (2, 'b')")
        site.push(layouts=[{"entity": "t", "primary_key": ["id"]}])
        assert [site.run()[0]["rowsRejected"] for _ in range(2)] == [1, 1]
        assert warehouse.rows("t", "id") == [(1,), (2,)]
        [reject] = rejects(site)
        assert (reject["table"], json.loads(reject["record"])) == ("t", {"id": None, "s": "lost"}) and "NULL" in reject["reason"]

    def test_a_value_that_cannot_be_coerced_is_kept_among_the_rejects_as_it_came(self, site, warehouse):
        query = "SELECT * FROM (VALUES (1, '12', 'Y'), (2, '12abc', 'n'), (3, '7', 'maybe')) t(id, n, flag)"
        site.push(source={"type": "database", "query": query}, table={"table_name": "t"}, conflict={"key_columns": ["id"]},
                  type_coercions=[{"column": "n", "targetType": "integer"}, {"column": "flag", "targetType": "boolean"}])
        assert site.run()[0]["rowsRejected"] == 2 and warehouse.rows("t", "n", "flag") == [(12, True)]
        kept = "".join(reject["record"] for reject in rejects(site))
        assert "12abc" in kept and "maybe" in kept

    def test_tables_only_grow(self, site, warehouse):
        site.source.sql("CREATE TABLE t (id int PRIMARY KEY, old text, n int, code int); INSERT INTO t VALUES (1, 'kept', 7, 8), (2, 'too', 0, 0)")
        site.push(sync=sync("incremental"))
        site.run()
        site.source.sql("ALTER TABLE t DROP old, ALTER id TYPE bigint, ALTER n TYPE numeric(12, 2), ALTER code TYPE text, ADD plan text DEFAULT 'free';"
                        "DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (9007199254740993, 1.25, 'x')")
        site.run()
        rows = [(id, old, Decimal(n), str(code), plan) for id, old, n, code, plan in warehouse.rows("t", "id", "old", "n", "code", "plan")]
        assert rows == [(1, "kept", 7, "8", "free"), (2, "too", 0, "0", None), (9007199254740993, None, Decimal("1.25"), "x", "free")]

    def test_awkward_names_each_get_a_column(self, site, warehouse):
        names = ["select", "a b", "a_b", "A_B", "a.b", "$x", "1st", "_id", "_weir_synced_at", "é`\"'\\"]
        columns = ", ".join('"{}" text'.format(name.replace('"', '""')) for name in names)
        site.source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {', '.join(repr(f'v{n}') for n in range(len(names)))})")
        site.push()
        site.run()
        [record] = warehouse.records("t")
        assert {f"v{n}" for n in range(len(names))} <= set(map(str, record.values()))

    def test_a_deselected_column_goes_from_a_full_table_and_those_rows_count_as_changed(self, site, warehouse):
        site.source.sql("CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 's'), (2, 's'), (3, NULL)")
        site.push(layouts=[{"entity": "t"}])
        site.run()
        before = dict(warehouse.rows("t", "id", "_weir_synced_at"))
        site.source.sql("DELETE FROM t WHERE id = 2")
        site.push(layouts=[{"entity": "t", "exclude_columns": ["secret"]}])
        site.run()
        assert warehouse.rows("t", "id", "secret") == [(1, None), (2, None), (3, None)]
        assert [id for id, at in warehouse.rows("t", "id", "_weir_synced_at") if at > before[id]] == [1, 2]
