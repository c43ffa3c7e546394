"""What goes wrong. Each mishap leaves everything running again."""

import subprocess
import time
from functools import partial

from harness import mishaps
from harness.replicas import freeze, thaw
from harness.waiting import eventually
from soak.site import READER, WRITER, ask

PAST_THE_LEASE = 18
RESIDENTS = {"polled", "logged", "hooked"}


class Mishaps:
    def __init__(self, site, rng):
        self.site, self.rng = site, rng

    def restart_replica(self, how):
        victim = self.rng.choice(self.site.replicas[1:])
        getattr(victim, how)()
        victim.start()

    def freeze_replica(self, seconds):
        victim = self.rng.choice(self.site.replicas)
        freeze(victim)
        try:
            time.sleep(seconds)
        finally:
            thaw(victim)

    def restart_server(self, name, mode):
        server = getattr(self.site, name).server
        server.stop(mode)
        time.sleep(self.rng.uniform(0, 3))
        server.start()

    def fill(self, owner):
        disk = self.site.disks[owner]
        try:
            for _ in range(self.rng.randint(20, 50)):
                disk.top_up()
                time.sleep(0.2)
        finally:
            disk.free()

    def fill_under_replica(self):
        victim = self.rng.choice(self.site.replicas)
        self.fill(victim)
        victim.apply()

    def fill_under_server(self, name):
        """PostgreSQL gives up if it cannot write its WAL."""
        self.fill(name)
        database = getattr(self.site, name)
        eventually(partial(revived, database.server), 60)
        ask(database, "SELECT")

    def until_told(self, streams, mishap, *arguments):
        """Lasts until exactly those of the flows that stay are failing."""
        with mishap(*arguments):
            eventually(lambda: set(mishaps.failing_streams(self.site.steady)) & RESIDENTS == streams, 60, f"{streams} failing")

    def lasting(self):
        """Locks, grants, servers and keys."""
        source, destination, reads = self.site.source, self.site.destination, {"polled", "logged"}
        stream, table = self.rng.choice([("polled", "polled.latest"), ("logged", "logged.accounts"), ("hooked", "hooked.events")])
        return {name: partial(self.until_told, *how) for name, how in {
            "source lock": ({"polled"}, mishaps.locked, source, "latest"),
            "destination lock": ({stream}, mishaps.locked, destination, table),
            "source grant": ({"polled"}, mishaps.grant_revoked, source, "latest", READER),
            "destination grant": ({stream}, mishaps.grant_revoked, destination, table, WRITER),
            "source outage": (reads, mishaps.stopped, source.server),
            "source password": (reads, mishaps.password_changed, source, READER),
            "destination password": (RESIDENTS, mishaps.password_changed, destination, WRITER),
            "replica identity": ({"logged"}, mishaps.replica_identity_lost, source, "accounts")}.items()}

    def round(self):
        """Each mishap once, with its name."""
        named = {"kill": partial(self.restart_replica, "kill"), "second kill": partial(self.restart_replica, "kill"),
                 "SIGTERM": partial(self.restart_replica, "stop"), "stall": partial(self.freeze_replica, 2),
                 "freeze": partial(self.freeze_replica, PAST_THE_LEASE), "full replica": self.fill_under_replica, **self.lasting()}
        for name in ("state", "source", "destination"):
            named[f"{name} restart"] = partial(self.restart_server, name, "fast")
            named[f"{name} crash"] = partial(self.restart_server, name, "immediate")
        for name in ("state", "destination"):
            named[f"full {name}"] = partial(self.fill_under_server, name)
        return self.rng.sample(list(named.items()), len(named))


def revived(server):
    if not (server.folder / "data/postmaster.pid").exists():
        server.start()
    return subprocess.run([server.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(server.port)]).returncode == 0
