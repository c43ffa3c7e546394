"""The bytes that the fake BigQuery bills for a statement, by Google's "On-demand query size calculation".

A statement is billed for each column that it reads, in full, and for at least 10 MiB of each table that it names. An UPDATE,
a DELETE or a MERGE with either is also billed for all of its table. Only constant bounds on the partition column spare
partitions. The fake knows no clustering, and takes each partition that is read to be updated too, so it errs on the high side.

A test's table is far below the minimum, unless the test has each of its rows stand for many: control(scales={pattern: rows}).
"""

import json
import re

LEAST = 10 << 20
FIXED_SIZES = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32}
BOUNDS = r"t\.`{}` (?:BETWEEN TIMESTAMP '([^']+)' AND TIMESTAMP '([^']+)'|IS NULL(?! OR t\.`\w+` IS NOT NULL))"


def scale_of(engine, table):
    return next((rows for pattern, rows in engine.scales.items() if re.search(pattern, table)), None)


def column_sizes(engine, duck, table, where="TRUE"):
    """Logical bytes. NULL has none."""
    def size(name, kind):
        if kind in ("STRING", "BYTES"):
            return f"""coalesce(sum(2 + {"strlen" if kind == "STRING" else "octet_length"}("{name}")), 0)"""
        return f'count("{name}") * {FIXED_SIZES.get(kind, 8)}'

    columns = engine.columns(table)
    sizes = duck.execute(f'SELECT {", ".join(size(*column) for column in columns)} FROM "{table}" WHERE {where}').fetchone()
    return {name: int(size * scale_of(engine, table)) for (name, _), size in zip(columns, sizes)}


def _partitions_read(engine, table, sql):
    partitioning = engine.tables[table].get("timePartitioning")
    bounds = re.findall(BOUNDS.format(partitioning["field"]), sql) if partitioning else []
    if not bounds or re.search(rf"(FROM|JOIN) `{re.escape(table)}`(?! t WHERE)", sql):
        return "TRUE"
    partition = f"""date_trunc('{partitioning["type"]}', "{partitioning["field"]}")"""
    return " OR ".join(f"{partition} BETWEEN date_trunc('{partitioning['type']}', TIMESTAMPTZ '{first}') AND TIMESTAMPTZ '{last}'"
                       if first else f"{partition} IS NULL" for first, last in bounds)


def _words_of_scans(nodes, table):
    """DuckDB's plan says which columns each scan gives or filters by."""
    words = set()
    for node in nodes:
        scan = node["extra_info"]
        if table in str(scan.get("Table")):
            words.update(re.findall(r"\w+", f"{scan.get('Projections')} {scan.get('Filters', '')}"))
        words |= _words_of_scans(node["children"], table)
    return words


def billed_bytes(engine, duck, sql, temporary, explain):
    """Call it before the statement runs. `explain` gives DuckDB's plan of it."""
    if not re.match(r"SELECT|INSERT|UPDATE|DELETE|MERGE|ASSERT|CREATE (OR REPLACE )?TEMP", sql):
        return 0
    target = re.match(r"(?:UPDATE|DELETE FROM|MERGE INTO(?=.* WHEN MATCHED)) `([^`]+)`", sql, re.S)
    named = set(re.findall(r"(?:FROM|JOIN|UPDATE|MERGE INTO) `([\w-]+\.\w+\.[^`]+)`", sql))
    total = LEAST * len(set(re.findall(r"(?:FROM|JOIN) (\w+)", sql)) & set(temporary))
    for table in named:
        read = 0
        if scale_of(engine, table) and not sql.startswith("ASSERT"):
            sizes = column_sizes(engine, duck, table, _partitions_read(engine, table, sql))
            words = _words_of_scans(json.loads(explain()), table)
            read = sum(size for name, size in sizes.items() if name in words) + (sum(sizes.values()) if target and target[1] == table else 0)
        total += max(read, LEAST)
    return total
