from contextlib import closing

import pytest

from conformance.overlaps import Overlaps
from conformance.suite import Conformance
from harness.warehouses.clickhouse import ClickHouseWarehouse, Gate


@pytest.fixture
def warehouse(clickhouse):
    with closing(ClickHouseWarehouse(clickhouse)) as made:
        yield made


class TestClickHouse(Conformance):
    pass


class TestOverlapsOnClickHouse(Overlaps):
    @pytest.fixture
    def gate(self, warehouse):
        with Gate(warehouse.port) as gate:
            yield gate
