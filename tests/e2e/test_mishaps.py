"""One thing breaks at random under polls, webhooks and logs. Exactly the streams that need it say so, and the others go on.

WEIR_MISHAPS=all tries every mishap, and not a seeded one of each sort."""

import itertools
import os
import random
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import psycopg
import pytest

from harness import mishaps
from harness.lab import sync
from harness.postgres import Postgres
from harness.sender import Sender, change
from harness.waiting import eventually
from harness.workspace import flow

SEED = 1
TRIGGERS = {"polled": {"poll": "every 2s"}, "logged": {"log": "on"}, "hooked": {"webhook": "on"}}


@dataclass
class Mishap:
    name: str
    happen: object
    streams: set
    kinds: set  # each of those streams must give one of these


class Team:
    """A source, a destination and a stream for each trigger. A stream and its table have one name."""

    def __init__(self, name, weir, source_server, destination_server):
        self.name, self.reader, self.writer = name, f"{name}_reader", f"{name}_writer"
        self.source, self.destination = source_server.database(name), destination_server.database(name)
        self.polled, self.logged, self.hooked = self.streams = [f"{name}{trigger}" for trigger in TRIGGERS]
        self.written = {stream: {} for stream in self.streams}
        self.sender, self.numbers = None, itertools.count(1)
        weir.connect(f"{name}-source", url=mishaps.ordinary_role(self.source, self.reader))
        weir.connect(f"{name}-destination", url=mishaps.ordinary_role(self.destination, self.writer))
        weir.connect(f"{name}-app", "webhook", key="id", record_path="data")
        for table in (self.polled, self.logged):
            self.source.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int); ALTER TABLE {table} OWNER TO {self.reader}")

    def files(self):
        for stream, live in zip(self.streams, TRIGGERS.values()):
            source, entity = ("app", "events") if stream == self.hooked else ("source", stream)
            yield f"flows/{stream}.yml", flow(f"{self.name}-{source}", f"{self.name}-destination", stream, [{"entity": entity}],
                                              live=live, sync=sync("incremental"))

    def table(self, stream):
        return f"{stream}.{'events' if stream == self.hooked else stream}"

    def write(self, stream):
        """A new row, and a new value for an old one, as far as the source takes them."""
        n = next(self.numbers)
        rows = self.written[stream]
        for id in (n, *list(rows)[:1]):
            if stream == self.hooked:
                assert self.sender.send(change(0, id=id, n=n)) == 200
            elif not self._write_row(stream, id, n):
                continue
            rows[id] = n

    def _write_row(self, table, id, n):
        statement = f"UPDATE {table} SET n = {n} WHERE id = {id}" if id != n else f"INSERT INTO {table} VALUES ({id}, {n})"
        try:
            self.source.sql(f"SET LOCAL lock_timeout = '200ms'; {statement}")
        except psycopg.OperationalError:
            return False
        return True

    def is_equal(self, stream):
        table = self.table(stream)
        stored = self.destination.rows(f"SELECT id::int, n::int FROM {table}") if self.destination.has(table) else []
        return sorted(stored) == sorted(self.written[stream].items())

    def mishaps(self):
        """By their sort."""
        source, destination, reads, every = self.source, self.destination, {self.polled, self.logged}, set(self.streams)
        return {
            "lock": [Mishap("source table locked", partial(mishaps.locked, source, self.polled), {self.polled}, {"locked"}),
                     *(Mishap(f"table of {stream} locked", partial(mishaps.locked, destination, self.table(stream)), {stream}, {"locked"})
                       for stream in self.streams)],
            "grant": [Mishap("source grant revoked", partial(mishaps.grant_revoked, source, self.polled, self.reader), {self.polled}, {"denied"}),
                      *(Mishap(f"grant of {stream} revoked", partial(mishaps.grant_revoked, destination, self.table(stream), self.writer),
                               {stream}, {"denied"}) for stream in self.streams)],
            "server": [Mishap("source stopped", partial(mishaps.stopped, source.server), reads, {"unreachable"}),
                       Mishap("destination stopped", partial(mishaps.stopped, destination.server), every, {"unreachable"})],
            "key": [Mishap("source password changed", partial(mishaps.password_changed, source, self.reader), reads, {"denied"}),
                    Mishap("destination password changed", partial(mishaps.password_changed, destination, self.writer), every, {"denied"}),
                    *(Mishap(f"key of {stream} dropped", partial(mishaps.key_dropped, source, stream), {stream}, {"invalid", "not-followed"})
                      for stream in sorted(reads))],
        }


@pytest.fixture
def teams(make_weir, workspace, postgres):
    """The controller, a team with servers of its own, and one that shares the controller alone."""
    with closing(Postgres()) as source_server, closing(Postgres()) as destination_server:
        weir = make_weir().start()
        unlucky, bystander = Team("east", weir, source_server, destination_server), Team("west", weir, postgres, postgres)
        workspace.push({**dict(unlucky.files()), **dict(bystander.files())})
        weir.apply()
        for team in (unlucky, bystander):
            team.sender = Sender.provision(weir, team.hooked)
        yield weir, unlucky, bystander
        weir.stop()


def deliver(teams, but=(), seconds=60):
    """Writes to every stream's source, and waits until the tables of all but those are equal to it."""
    streams = [(team, stream) for team in teams for stream in team.streams]
    for team, stream in streams:
        team.write(stream)
    for team, stream in streams:
        if stream not in but:
            eventually(partial(team.is_equal, stream), seconds, f"the rows of {stream}")


def endure(weir, teams, mishap):
    def is_told():
        deliver(teams, but=mishap.streams, seconds=20)
        failing = mishaps.failing_streams(weir)
        assert set(failing) <= mishap.streams, f"{mishap.name}: {failing}"
        return all(failing.get(stream, set()) & mishap.kinds for stream in mishap.streams)

    with mishap.happen():
        eventually(is_told, 60, f"{mishap.name}: {mishap.streams} failing as {mishap.kinds}")
        deliver(teams, but=mishap.streams, seconds=20)
    for team in teams:
        team.source.close()
        team.destination.close()
    deliver(teams, seconds=90)
    eventually(lambda: not mishaps.failing_streams(weir), 60, f"recovery from {mishap.name}")


def test_exactly_the_streams_that_a_mishap_touches_fail_and_all_recover_with_no_command(teams):
    weir, *both = teams
    rng, sorts = random.Random(SEED), both[0].mishaps().values()
    chosen = [*itertools.chain(*sorts)] if os.environ.get("WEIR_MISHAPS") == "all" else [rng.choice(sort) for sort in sorts]
    rng.shuffle(chosen)
    deliver(both)
    for mishap in chosen:
        print(mishap.name)
        endure(weir, both, mishap)
