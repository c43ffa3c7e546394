"""A real MariaDB server on a free loopback port."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pymysql

from harness.waiting import eventually, free_port

USER, PASSWORD = "tester", "tester-password"


class MariaDB:
    """Keeps its files in `directory`. `options` are further arguments for mariadbd. Use it in a `with`."""

    def __init__(self, directory, *options):
        self.directory = Path(directory)
        self.options = options
        self.numbers = itertools.count(1)
        self.port = free_port()

    def __enter__(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        common = ["--no-defaults", f"--datadir={self.directory}/data", "--innodb-log-file-size=16M"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run(["mariadb-install-db", *common, "--skip-test-db"], check=True, capture_output=True)
        (self.directory / "init.sql").write_text(
            f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO {USER} WITH GRANT OPTION;\n"
        )
        self.process = subprocess.Popen(
            [
                shutil.which("mariadbd") or "/usr/sbin/mariadbd",
                *common,
                "--bind-address=127.0.0.1",
                f"--port={self.port}",
                "--socket=server.sock",
                "--skip-name-resolve",
                "--innodb-flush-log-at-trx-commit=0",
                f"--init-file={self.directory}/init.sql",
                f"--log-error={self.directory}/server.log",
                *self.options,
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            eventually(self._answers, 60, "MariaDB to start")
        except AssertionError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory / "data")

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "server.log").read_text()
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def connect(self, database=None):
        """A session with every privilege, in UTC, that commits each statement and takes zero dates."""
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=USER,
            password=PASSWORD,
            database=database,
            autocommit=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_select_limit = 1000000000",
        )

    def database(self):
        """A new, empty database."""
        database = Database(self, f"source{next(self.numbers)}")
        with self.connect() as session:
            session.query(f"CREATE DATABASE {database.name} CHARACTER SET utf8mb4")
        return database


class Database:
    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.url = self.url_for(USER, PASSWORD)

    def url_for(self, user, password):
        return f"mysql://{user}:{password}@127.0.0.1:{self.server.port}/{self.name}"

    def connect(self):
        return self.server.connect(self.name)

    def sql(self, statements, arguments=None):
        """Runs one or more statements, and gives the rows of the last."""
        with self.connect() as session, session.cursor() as cursor:
            cursor.execute(statements, arguments)
            while cursor.nextset():
                pass
            return list(cursor.fetchall())
