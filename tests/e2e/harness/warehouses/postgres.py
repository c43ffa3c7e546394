from psycopg.rows import dict_row

from conformance.warehouse import Warehouse


class PostgresWarehouse(Warehouse):
    connector = "postgres"
    place = {"table": {"schema": "out"}}

    def __init__(self, database):
        self.database, self.port = database, database.server.port

    def config(self, port):
        return {"url": self.database.url.replace(f":{self.port}/", f":{port}/") + "?sslmode=disable"}

    def records(self, table):
        if not self.database.has(f"out.{table}"):
            return []
        cursor = self.database.sql(f"SELECT * FROM out.{table}")
        cursor.row_factory = dict_row
        return cursor.fetchall()

    def last_snapshot(self, table):
        return self.database.rows(f"SELECT last_snapshot FROM out._weir_tables WHERE table_name = '{table}'")[0][0]

    def drop(self, table):
        self.database.sql(f"DROP TABLE out.{table} CASCADE")

    def make_foreign(self, table):
        self.database.sql(f"CREATE SCHEMA IF NOT EXISTS out; CREATE TABLE out.{table} AS SELECT 99 AS id")

    def tamper(self, table, altered, removed, added):
        self.database.sql(f"UPDATE out.{table} SET name = 'tampered' WHERE id = '{altered}'; DELETE FROM out.{table} WHERE id = '{removed}';"
                          f"INSERT INTO out.{table} (id) VALUES ('{added}')")
