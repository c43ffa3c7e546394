"""Each test here runs on MySQL 8.4 and on MariaDB, or on the one server that WEIR_TEST_MYSQL names."""

import pytest

from harness.mysql import MySQL, chosen_versions


@pytest.fixture(scope="module", params=chosen_versions())
def server(request, tmp_path_factory):
    with MySQL(request.param, tmp_path_factory.mktemp("mysql")) as started:
        yield started


@pytest.fixture
def shop(server, lab):
    """The database that `lab` reads, as a user who may only SELECT."""
    database = server.database()
    lab.read_from("mysql", url=database.url)
    return database


@pytest.fixture
def reads_of(server):
    """Gives the statements that have read a table since the test began, with their values filled in."""
    def statements(database, table):
        logged = server.admin.sql("SELECT CONVERT(argument USING latin1) FROM mysql.general_log WHERE command_type = 'Execute'")
        return [text for text, in logged if f"FROM `{database.name}`.`{table}`" in text]

    with server.set_to(log_output="TABLE", general_log=1):
        yield statements
