"""One query job of the fake BigQuery: its statements, variables, temporary tables and transaction.

The statements of different jobs interleave. As BigQuery's "Multi-statement transactions" says, a transaction reads one
snapshot, takes only some kinds of statement, and is cancelled if it updates or deletes rows of a table in which another
has since done so. Such a statement outside a transaction waits. Reads and inserts conflict with nothing.
"""

import json
import re

import duckdb
import sqlglot

from bigquery_billing import billed_bytes
from bigquery_sql import Refusal, describe, translate

NAME = r"`([^`]+)`"
LONGEST_QUERY = 1 << 20
# The page lists these. SET is from "Procedural language", which allows it anywhere in a script.
IN_TRANSACTIONS = r"(SELECT|INSERT|UPDATE|DELETE|MERGE|TRUNCATE TABLE|CREATE TEMP TABLE|DROP TABLE \w+|SET|COMMIT TRANSACTION)\b"
ALSO_WHEN_LENIENT = "ASSERT |CREATE OR REPLACE TEMP TABLE "


def _split(text, separator):
    """At separators outside quotes and brackets."""
    parts, depth = [""], 0
    for token in re.findall(r"""`[^`]*`|'(?:\\.|[^'\\])*'|\w+|.""", text, re.S):
        depth += (token == "(") - (token == ")")
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


class Script:
    def __init__(self, engine, text, parameters):
        self.engine, self.text, self.parameters = engine, text, parameters
        self.variables, self.temporary, self.row_count, self.billed = {}, {}, 0, 0
        self.began = None  # the serial at which its transaction did

    def run(self):
        """The last statement's column names and rows."""
        if len(self.text) > LONGEST_QUERY:
            raise Refusal("invalid", "The query is too large. The maximum standard SQL query length is 1024.00K characters")
        statements, self.duck = _split(self.text, ";"), self.engine.duck.cursor()
        try:
            return [self._step(sql, len(statements) > 1) for sql in statements][-1] or ([], [])
        finally:
            self.duck.close()  # which rolls back
            self._end_transaction(committed=False)

    def _step(self, sql, in_script):
        self.engine.lock.wait(0.0002)  # lets another job's statement in
        self.engine.pause(self.text, sql)
        try:
            return self._statement(sql)
        except duckdb.TransactionException as failure:
            raise self._conflict(failure) from failure
        except (duckdb.Error, sqlglot.errors.SqlglotError) as failure:
            raise Refusal("invalidQuery", str(failure).removeprefix("Invalid Input Error: ")) from failure
        except Refusal as refusal:
            if not in_script or self.engine.lenient:
                raise
            # BigQuery's docs do not promise that a script's failure has the reason of its statement's, so here it never does.
            raise Refusal("invalidQuery", f"Query error: {refusal.problem['message']} at [1:1]") from refusal

    def _statement(self, sql):
        for failure in self.engine.failures:
            pattern, *problem = [failure, "invalidQuery", "The test made this statement fail"] if isinstance(failure, str) else failure
            if re.search(pattern, sql):
                raise Refusal(*problem)
        if self.began and not re.match(IN_TRANSACTIONS, sql) and not (self.engine.lenient and re.match(ALSO_WHEN_LENIENT, sql)):
            raise Refusal("invalidQuery", f"This statement is not supported in a transaction: {sql[:40]}")
        self.engine.log.append(sql)
        if sql == "BEGIN TRANSACTION":
            # DuckDB takes its snapshot at the first look into the database.
            self.duck.execute("BEGIN; SELECT safe_int64(0)")
            self.began = next(self.engine.serials)
        elif sql == "COMMIT TRANSACTION":
            self.duck.execute("COMMIT")
            self._end_transaction(committed=True)
        elif match := re.fullmatch(r"DECLARE (\w+) INT64 DEFAULT (\d+)", sql):
            self.variables[match[1]] = int(match[2])
        elif match := re.fullmatch(r"SET (\w+) = \1 \+ @@row_count", sql):
            self.variables[match[1]] += self.row_count
        elif sql.removeprefix("SELECT ") in self.variables:
            return ["f0_"], [(self.variables[sql.removeprefix("SELECT ")],)]
        else:
            self._check(sql)
            self._check_filters(sql)
            billed = billed_bytes(self.engine, self.duck, sql, self.temporary, lambda: self._execute(sql, before="EXPLAIN (FORMAT JSON) ").fetchone()[1])
            result = self._define(sql) if sql.startswith(("CREATE", "ALTER", "DROP")) else self._manipulate(sql)
            self.billed += billed  # but not if the statement failed
            return result

    def _conflict(self, table):
        self.engine.conflicts += 1
        return Refusal("invalidQuery", f"Transaction is aborted due to concurrent update against table {table}")

    def _note_mutation(self, table):
        engine = self.engine
        if not self.began:
            engine.mutated[table] = next(engine.serials)
        elif engine.mutated.get(table, 0) > self.began or engine.mutating.setdefault(table, self) is not self:
            raise self._conflict(table)

    def _end_transaction(self, committed):
        engine, self.began = self.engine, None
        for table in [table for table, script in engine.mutating.items() if script is self]:
            del engine.mutating[table]
            if committed:
                engine.mutated[table] = next(engine.serials)
        engine.lock.notify_all()

    def _check(self, sql):
        """Tables get plain names, so that the same statement about another table need not be analyzed again."""
        names = list(dict.fromkeys(re.findall(r"`([\w-]+\.\w+\.[^`]+)`", sql)))
        tables = {name: columns for name, columns in sorted(self.temporary.items()) if name in sql}
        for number, name in enumerate(names):
            sql = sql.replace(f"`{name}`", f"table{number}")
            if name in self.engine.tables:
                tables[f"table{number}"] = self.engine.columns(name)
        types = {name: "INT64" if isinstance(value, int) else "STRING" for name, value in self.parameters.items() if f"@{name}" in sql}
        if error := self.engine.analyzer.error(json.dumps({"sql": sql, "tables": tables, "parameters": types})):
            raise Refusal("notFound", f"Not found: {error}") if "Table not found" in error else Refusal("invalidQuery", error)

    def _check_filters(self, sql):
        """Stricter than BigQuery, as it knows only the forms of filter that Weir writes: one for each reading of the table."""
        for name, table in self.engine.tables.items():
            reads = len(re.findall(rf"(?:FROM|JOIN|UPDATE|MERGE INTO) `{re.escape(name)}`", sql)) if table.get("requirePartitionFilter") else 0
            if reads and reads > len(re.findall(rf"(?:WHERE|AND) \(?t\.`{table['timePartitioning']['field']}` (?:IS NULL|BETWEEN)", sql)):
                raise Refusal("invalidQuery", f"Cannot query over table '{name}' without a filter that can be used for partition elimination")

    def _execute(self, sql, more="", before=""):
        translated = before + translate(sql) + more
        return self.duck.execute(translated, {name: value for name, value in self.parameters.items() if re.search(rf"\${name}\b", translated)})

    def _manipulate(self, sql):
        if match := re.fullmatch(r"ASSERT (.*) AS '(.*)'", sql, re.S):
            if not self._execute(f"SELECT {match[1]}").fetchone()[0]:
                raise Refusal("invalidQuery", match[2])
            return None
        if sql.startswith("SELECT"):
            result = self._execute(sql)
            return [column[0] for column in result.description], result.fetchall()
        table = re.search(NAME, sql)[1]
        self.engine.spend("DML statements", table)
        mutates = not sql.startswith("INSERT")
        if mutates and not self.began:
            self.engine.lock.wait_for(lambda: table not in self.engine.mutating)
        if sql.startswith("MERGE"):
            mutates = self._merge(sql)
        else:
            self.row_count = self._execute(sql).fetchone()[0]
        if mutates and self.row_count:
            self._note_mutation(table)

    def _merge(self, sql):
        """Says whether it did more than insert."""
        if match := re.match(r"MERGE INTO (\S+ \w+) USING (.*) s ON (.*?) WHEN MATCHED", sql, re.S):
            # DuckDB would take either row.
            twice = f"SELECT 1 FROM {match[1]} JOIN {match[2]} s ON {match[3]} GROUP BY {match[1].split()[1]}.rowid HAVING COUNT(*) > 1"
            if self._execute(twice).fetchone():
                raise Refusal("invalidQuery", "UPDATE/MERGE must match at most one source row for each target row")
        actions = self._execute(sql, " RETURNING merge_action").fetchall()
        self.row_count = len(actions)
        return any(action != "INSERT" for action, in actions)

    def _define(self, sql):
        if match := re.match(r"CREATE (?:OR REPLACE )?TEMP TABLE (\w+)", sql):
            self._execute(sql)
            self.temporary[match[1]] = describe(self.duck, match[1])
            return
        if match := re.fullmatch(r"DROP TABLE (\w+)", sql):
            self._execute(sql)
            del self.temporary[match[1]]
            return
        name = re.search(NAME, sql)[1]
        if sql.startswith("DROP"):
            if name in self.engine.tables or "IF EXISTS" not in sql:
                self.engine.drop(name)
        elif sql.startswith("ALTER"):
            self.engine.spend("metadata updates", name)
            self.engine.shapes.clear()
            self._alter(name, _split(sql.split("`", 2)[2], ","))
        elif match := re.fullmatch(r"(CREATE OR REPLACE VIEW \S+) OPTIONS \(description = '(.*?)'\)( AS .*)", sql, re.S):
            self._execute(match[1] + match[3])
            self.engine.add_table(name, type="VIEW", description=match[2])
            self.engine.shapes.pop(name, None)
        elif name not in self.engine.tables or "IF NOT EXISTS" not in sql:
            self._create(name, sql)

    def _create(self, name, sql):
        if name in self.engine.tables:
            raise Refusal("duplicate", f"Already Exists: Table {name}", 409)
        head, tail = re.fullmatch(r"(.*?)( AS SELECT .*|)", sql, re.S).groups()
        head, _, cluster = head.partition(" CLUSTER BY ")
        head, _, partition = head.partition(" PARTITION BY ")
        self._execute(head + tail)
        self.engine.add_table(name)
        if partition:
            match = re.fullmatch(r"(?:\w+_TRUNC\()?`?(\w+)`?(?:, (\w+)\))?", partition)
            self.engine.tables[name]["timePartitioning"] = {"field": match[1], "type": match[2] or "DAY"}
        if cluster:
            self.engine.tables[name]["clustering"] = {"fields": re.findall(r"\w+", cluster)}

    def _alter(self, name, actions):
        if match := re.fullmatch(r"RENAME TO `?([^`]+)`?", actions[0]):
            renamed = f"{name.rpartition('.')[0]}.{match[1]}"
            self.duck.execute(f'ALTER TABLE "{name}" RENAME TO "{renamed}"')
            self.engine.tables[renamed] = self.engine.tables.pop(name)
            return
        table = self.engine.tables[name]
        if match := re.fullmatch(r"SET OPTIONS \(require_partition_filter = (TRUE|FALSE)\)", actions[0]):
            table["requirePartitionFilter"] = match[1] == "TRUE"
            return
        pinned = [table.get("timePartitioning", {}).get("field"), *table.get("clustering", {}).get("fields", [])]
        self.duck.execute("BEGIN")
        for action in actions:
            if not action.startswith("ADD") and re.search(NAME, action)[1] in pinned:
                raise Refusal("invalidQuery", "A partitioning or clustering column cannot be renamed or dropped")
            self._execute(f"ALTER TABLE `{name}` {action}")
        self.duck.execute("COMMIT")
