"""How the suite looks into a destination."""

from collections import Counter
from contextlib import nullcontext


class Warehouse:
    """An empty schema, database or dataset of one test's own."""

    connector = None
    port = None  # of the server, on loopback
    place = None  # the keys of a flow's `destination`, less `connection_id`

    def config(self, port):
        """A connection's settings for the server, as if it listened on that port."""
        raise NotImplementedError

    def for_release(self, commit):
        """A context in which the server takes what that release sends. Gives a controller's environment for it."""
        return nullcontext({})

    def records(self, table):
        """What a user's plain read gives, soft-deleted rows too: a dict for each row, or [] if there is no table.

        Values are None, bool, int, float, Decimal, str, bytes, date, datetime (aware for instants), and parsed JSON or its text.
        """
        raise NotImplementedError

    def latest(self, table):
        """The same for <table>_latest."""
        return self.records(f"{table}_latest")

    def last_snapshot(self, table):
        """The newest snapshot's number, as docs/syncing.md says to find it."""
        raise NotImplementedError

    def drop(self, table):
        """As a user would."""
        raise NotImplementedError

    def make_foreign(self, table):
        """A table of someone else's, with the one row {"id": 99}."""
        raise NotImplementedError

    def tamper(self, table, altered, removed, added):
        """As a user would, by the text column `id`: changes one row's `name`, deletes another, and inserts a third."""
        raise NotImplementedError

    def rows(self, table, *columns):
        return _sorted(self.records(table), columns)

    def live(self, table, *columns):
        return _sorted([record for record in self.records(table) if not record.get("_weir_deleted_at")], columns)

    def newest(self, table, *columns):
        return _sorted([record for record in self.latest(table) if not record.get("_weir_deleted_at")], columns)

    def snapshots(self, table, *columns):
        """The rows of each snapshot, oldest first."""
        records = self.records(table)
        numbers = sorted(Counter(record["_weir_snapshot"] for record in records))
        return [_sorted([record for record in records if record["_weir_snapshot"] == number], columns) for number in numbers]


def _sorted(records, columns):
    return sorted((tuple(record.get(column) for column in columns) for record in records), key=repr)
