"""The fake BigQuery keeps the rules for transactions and bills that Weir is tested by."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from harness.waiting import eventually
from harness.warehouses import bigquery as fixtures

bigquery, warehouse = fixtures.bigquery, fixtures.warehouse


def transaction(*statements):
    return ";".join(["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"])


@pytest.mark.parametrize("statement", ["ASSERT TRUE AS 'x'", "CREATE OR REPLACE TEMP TABLE a AS SELECT 1 AS n"])
def test_a_transaction_takes_unlisted_statements_only_when_lenient(bigquery, warehouse, statement):
    with pytest.raises(AssertionError, match="not supported in a transaction"):
        warehouse.sql(transaction(statement))
    bigquery.control(lenient=True)
    warehouse.sql(transaction(statement))
    bigquery.control(lenient=False)


@pytest.mark.parametrize("before, other, cancelled, rows", [
    ("COMMIT", "DELETE FROM {} WHERE n = 2", "other", [2, 2, 10]),
    ("UPDATE", "DELETE FROM {} WHERE n = 2", "held", [1]),
    ("UPDATE", "INSERT INTO {} (n) VALUES (3)", None, [2, 2, 3, 10])])
def test_transactions_read_a_snapshot_and_only_one_may_change_a_tables_rows(bigquery, warehouse, before, other, cancelled, rows):
    warehouse.sql("CREATE TABLE {} (n INT64); INSERT INTO {} (n) VALUES (1), (2)")
    bigquery.control(hold={"held": {"script": "UPDATE", "before": before}})
    with ThreadPoolExecutor() as pool:
        jobs = {"held": pool.submit(warehouse.sql, transaction("UPDATE {} SET n = 10 WHERE n = 1", "INSERT INTO {} (n) SELECT COUNT(*) FROM {}"))}
        eventually(lambda: bigquery.is_holding("held"))
        jobs["other"] = pool.submit(warehouse.sql, transaction(other))
        jobs["other"].exception()
        bigquery.control(release="held")
    assert [name for name, job in jobs.items() if job.exception()] == ([cancelled] if cancelled else [])
    assert not cancelled or "concurrent update" in str(jobs[cancelled].exception())
    assert sorted(n for n, in warehouse.rows("t", "n")) == rows


@pytest.mark.parametrize("script, mebibytes", [
    ("SELECT SUM(a) FROM {}", 100),
    ("SELECT t.a FROM (SELECT * FROM {} WHERE b > 0) t", 200),
    ("SELECT COUNT(*) FROM {}; SELECT 1", 10),
    ("UPDATE {} SET a = 0 WHERE b = 1", 100 + 300),
    ("MERGE INTO {} t USING (SELECT 1 AS a) s ON t.a = s.a WHEN NOT MATCHED THEN INSERT (a) VALUES (s.a)", 100),
    ("MERGE INTO {} t USING (SELECT 1 AS a) s ON t.a = s.a WHEN MATCHED THEN DELETE", 100 + 300),
    ("DELETE FROM {} t WHERE t.`at` BETWEEN TIMESTAMP '2026-01-01 05:00:00+00' AND TIMESTAMP '2026-01-01 06:00:00+00'", 50 + 150),
    ("SELECT SUM(a) FROM {}; SELECT ERROR(CAST(b AS STRING)) FROM {}", 100)])
def test_a_script_is_billed_for_the_columns_that_it_reads_and_the_partitions_that_it_may_change(warehouse, script, mebibytes):
    warehouse.sql("CREATE TABLE {} (a INT64, b INT64, `at` TIMESTAMP) PARTITION BY TIMESTAMP_TRUNC(`at`, DAY);"
                  "INSERT INTO {} (a, b, `at`) VALUES (1, 1, TIMESTAMP '2026-01-01 00:00:00+00'), (2, 2, TIMESTAMP '2026-01-02 00:00:00+00')")
    warehouse.scale("t", 300 << 20)
    before = warehouse.billed()
    with pytest.raises(AssertionError) if "ERROR" in script else nullcontext():
        warehouse.sql(script)
    assert warehouse.billed() - before == mebibytes << 20
