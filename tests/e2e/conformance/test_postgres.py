import pytest

from conformance.suite import Conformance
from harness.warehouses.postgres import PostgresWarehouse


@pytest.fixture
def warehouse(lab):
    return PostgresWarehouse(lab.destination)


class TestPostgres(Conformance):
    embedded_state = True
