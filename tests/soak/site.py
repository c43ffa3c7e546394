"""What the soak runs on: three replicas, three PostgreSQL servers and a git server."""

import errno
import os
import subprocess
from contextlib import ExitStack, contextmanager

import psycopg

from fakes.git_http import GitHttpServer
from harness.controller import Controller, weir_command
from harness.mishaps import ordinary_role
from harness.postgres import QUICK, Postgres
from harness.waiting import eventually
from harness.workspace import Workspace

# Vacuum comes as often, for each row written, as it would on a server that runs for months.
SETTINGS = {**QUICK, "shared_buffers": "32MB", "min_wal_size": "32MB", "max_wal_size": "48MB", "autovacuum_naptime": "10s"}
READER, WRITER = "reader", "writer"


def ask(database, statement, *values):
    """The rows of a statement, from any thread, once the server is up."""
    def attempt():
        try:
            with database.connect(autocommit=True) as connection:
                cursor = connection.execute(statement, values or None)
                return [cursor.fetchall() if cursor.description else []]
        except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
            return [[]]
        except psycopg.OperationalError:
            return None

    return eventually(attempt, 90, f"an answer from {database.name}")[0]


class Disk:
    def __init__(self, folder, megabytes):
        self.folder = folder
        folder.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "soak", folder], check=True)

    def top_up(self):
        """Takes what space there is."""
        with open(self.folder / "ballast", "ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as failure:
                assert failure.errno == errno.ENOSPC

    def free(self):
        (self.folder / "ballast").unlink()

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)


class Site:
    """`steady` is the replica that is never stopped, so that growth shows in it."""

    def __init__(self, folder, closing):
        self.folder, self.closing, self.disks = folder, closing, {}
        self.state, self.source, self.destination = map(self._database, ("state", "source", "destination"))
        self.workspace = Workspace(folder / "workspace")
        git = closing.enter_context(GitHttpServer(folder / "workspace"))
        key = folder / "key"
        key.write_text(weir_command("key", "generate").stdout)
        self.replicas = [self._replica(number, git.clone_url("origin"), key) for number in range(3)]
        self.steady = self.replicas[0]
        self.steady.connect("source", url=ordinary_role(self.source, READER))
        self.steady.connect("destination", url=ordinary_role(self.destination, WRITER))
        self.steady.connect("app", "webhook", key="id", record_path="data")

    def _disk(self, owner, folder, megabytes):
        self.disks[owner] = Disk(folder, megabytes)
        self.closing.callback(self.disks[owner].close)
        return folder

    def _database(self, name):
        server = Postgres(SETTINGS, parent=self._disk(name, self.folder / name, 300))
        self.closing.callback(server.close)
        return server.database(name)

    def _replica(self, number, repo, key):
        weir = Controller(self.folder / f"replica{number}", repo, self.state, ["--git-poll", "2s", "--public-url", "https://weir.test"],
                          {"WEIR_KEY_FILE": str(key)})
        os.chmod(self._disk(weir, weir.data_dir, 16), 0o700)
        self.closing.callback(weir.stop)
        return weir.start()


@contextmanager
def open_site(folder):
    with ExitStack() as closing:
        yield Site(folder, closing)
