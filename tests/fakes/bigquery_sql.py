"""The fake BigQuery's tables and SQL: ZetaSQL checks each statement, and DuckDB executes it.

DuckDB has no type as wide as BIGNUMERIC, so those values are kept as canonical text: they are equal when they should be, but sort as text.
"""

import functools
import itertools
import json
import re
import socket
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path

import duckdb
import sqlglot
from sqlglot import exp

TYPES = {"VARCHAR": "STRING", "BIGINT": "INT64", "INTEGER": "INT64", "HUGEINT": "INT64", "DOUBLE": "FLOAT64", "BOOLEAN": "BOOL", "BLOB": "BYTES",
         "DATE": "DATE", "TIME": "TIME", "TIMESTAMP": "DATETIME", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP", "DECIMAL(38,9)": "NUMERIC", "JSON": "BIGNUMERIC",
         'STRUCT("text" VARCHAR)': "JSON", "VARCHAR[]": "ARRAY<STRING>", "STRUCT(a BIGINT)": "STRUCT<a INT64>"}
# Per table: (most, in how many seconds).
LIMITS = {"loads": (1500, 86400), "DML statements": (25, 10), "metadata updates": (5, 10)}
# The bill goes by the columns in DuckDB's plans, so those must not depend on the data.
# DuckDB's JSON type, which is text with a name of its own, marks a BIGNUMERIC. A JSON value is a struct of its text.
MACROS = r"""SET GLOBAL TimeZone = 'UTC'; SET threads = 1;
SET disabled_optimizers = 'statistics_propagation,empty_result_pullup,late_materialization,join_filter_pushdown';
CREATE MACRO safe_bignumeric(x) AS CASE WHEN regexp_full_match(x::VARCHAR, '-?(0|[1-9]\d{0,37})(\.\d{1,38}0*)?')
    THEN regexp_replace(regexp_replace(x::VARCHAR, '(\.\d*?)0+$', '\1'), '\.$', '')::JSON END;
CREATE MACRO bignumeric(x) AS CASE WHEN x IS NOT NULL AND safe_bignumeric(x) IS NULL THEN error('Invalid BIGNUMERIC value') ELSE safe_bignumeric(x) END;
CREATE MACRO safe_int64(x) AS CASE WHEN regexp_full_match(x::VARCHAR, '[-+]?\d+') THEN TRY_CAST(x AS BIGINT) END;
CREATE MACRO json_text(x) AS CASE WHEN typeof(x) LIKE 'STRUCT("text"%' THEN to_json(x)->>'text' ELSE to_json(x)::VARCHAR END;
CREATE MACRO json_of(x) AS CASE WHEN x IS NOT NULL THEN {'text': json(x)::VARCHAR} END;
CREATE MACRO cell(line, path) AS CASE WHEN typeof(line) = 'VARCHAR' THEN json_extract_string(line::VARCHAR, path) ELSE json_value(json_text(line), path)->>'$' END"""


class Refusal(Exception):
    def __init__(self, reason, message, status=400):
        self.status, self.problem = status, {"reason": reason, "message": message}


def _adapt(node):
    if isinstance(node, exp.Table) and node.db:
        node.set("this", exp.to_identifier(f"{node.catalog}.{node.db}.{node.name}", quoted=True))
        node.set("db", None)
        node.set("catalog", None)
        node.meta.pop("quoted_table", None)
    elif isinstance(node, exp.Update):
        for assignment in node.expressions:
            assignment.this.set("table", None)
    elif isinstance(node, exp.Cast) and node.to.is_type("bigdecimal"):
        return exp.Anonymous(this="safe_bignumeric" if isinstance(node, exp.TryCast) else "bignumeric", expressions=[node.this])
    elif isinstance(node, exp.TryCast) and node.to.is_type("bigint"):
        return exp.Anonymous(this="safe_int64", expressions=[node.this])
    elif isinstance(node, exp.ColumnDef) and node.kind.is_type("json"):
        node.set("kind", exp.DataType.build("STRUCT<text STRING>", dialect="bigquery"))
    elif isinstance(node, exp.ColumnDef) and node.kind.is_type("bigdecimal", "decimal"):
        node.set("kind", exp.DataType.build("JSON" if node.kind.is_type("bigdecimal") else "DECIMAL(38, 9)"))
    return node


@functools.lru_cache(2000)
def translate(sql):
    for function, macro in (("JSON_VALUE(", "cell("), ("TO_JSON_STRING(", "json_text("), ("PARSE_JSON(", "json_of(")):
        sql = sql.replace(function, macro)
    tree = sqlglot.parse_one(sql, read="bigquery")
    for node in reversed(list(tree.walk())):
        adapted = _adapt(node)
        if adapted is not node:
            node.replace(adapted)
    return tree.sql("duckdb", copy=False)


def describe(connection, table):
    return [(row[0], TYPES[row[1]]) for row in connection.execute(f'DESCRIBE "{table}"').fetchall()]


class Analyzer:
    def __init__(self, package):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.process = subprocess.Popen(["node", Path(__file__).with_name("bigquery_zetasql.js"), package, str(port)],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    @functools.lru_cache(2000)
    def error(self, request):
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())["error"]


class Engine:
    """What all jobs share. Whoever uses it holds `lock`; a job gives that up between its statements."""

    def __init__(self, package):
        self.analyzer, self.duck = Analyzer(package), duckdb.connect(config={"autoinstall_known_extensions": False})
        self.duck.execute(MACROS)
        self.lock = threading.Condition()
        self.tables, self.shapes, self.serials = {}, {}, itertools.count(int(time.time() * 1000))
        self.uses, self.limits, self.speed = defaultdict(list), dict(LIMITS), 1
        self.mutating, self.mutated = {}, {}  # by table: the open transaction that has changed its rows, and the serial of the last change
        self.failures, self.log = [], []  # statements that fail, as patterns or [pattern, reason, message]; and statements that ran
        self.holds, self.conflicts, self.lenient = {}, 0, False
        self.scales, self.billed = {}, defaultdict(int)  # see bigquery_billing.py; and bytes by dataset

    def spend(self, quota, table):
        most, seconds = self.limits[quota]
        uses = self.uses[quota, table] = [use for use in self.uses[quota, table] if use > time.monotonic() - seconds / self.speed]
        if len(uses) >= most and quota == "loads":
            raise Refusal("quotaExceeded", "Quota exceeded: Your table exceeded quota for imports or query appends per table", 403)
        if len(uses) >= most:
            raise Refusal("jobRateLimitExceeded", f"Exceeded rate limits: too many {quota} for this table", 403)
        uses.append(time.monotonic())

    def pause(self, script, step):
        """Stops here if a test has asked for that, until the test takes its hold away. Each hold stops one job."""
        for name, hold in list(self.holds.items()):
            if not hold.get("reached") and re.search(hold["script"], script, re.S) and re.match(hold["before"], step):
                hold["reached"] = True
                self.lock.wait_for(lambda: name not in self.holds)

    def columns(self, table):
        if table not in self.shapes:
            self.shapes[table] = describe(self.duck, table)
        return self.shapes[table]

    def add_table(self, name, **resource):
        self.tables[name] = {"type": "TABLE", "creationTime": str(next(self.serials)), **resource}

    def drop(self, name):
        if name not in self.tables:
            raise Refusal("notFound", f"Not found: Table {name}", 404)
        self.duck.execute(f'DROP {self.tables.pop(name)["type"]} "{name}"')
        self.shapes.pop(name, None)
