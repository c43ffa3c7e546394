"""Debian's PgBouncer in front of a test's server, with its default settings but for those given."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from harness.postgres import PASSWORD
from harness.tools import from_debian
from harness.waiting import eventually, free_port


class PgBouncer:
    """Use it in a `with`."""

    def __init__(self, server, **settings):
        self.server, self.port, self.settings = server, free_port(), settings

    def __enter__(self):
        home = from_debian("pgbouncer", "usr/sbin/pgbouncer", "pgbouncer")
        self.folder = Path(tempfile.mkdtemp(prefix="weir-pgbouncer-"))
        self.folder.chmod(0o755)
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "scram-sha-256",
                    "auth_file": "users", **self.settings}
        (self.folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (self.folder / "ini").write_text(f"[databases]\n* = host=127.0.0.1 port={self.server.port}\n[pgbouncer]\n"
                                         + "".join(f"{name} = {value}\n" for name, value in settings.items()))
        self.process = subprocess.Popen([home / "usr/sbin/pgbouncer", "-q", "ini"], cwd=self.folder, user="nobody" if os.geteuid() == 0 else None,
                                        env={"LD_LIBRARY_PATH": ":".join(map(str, home.glob("usr/lib/*-linux-gnu")))})
        eventually(self._answers, what="PgBouncer to start")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def _answers(self):
        assert self.process.poll() is None
        try:
            psycopg.connect(self.url(self.server.admin)).close()
        except psycopg.OperationalError:
            return False
        return True

    def url(self, database):
        return database.url.replace(f":{self.server.port}/", f":{self.port}/")
