"""Two writers of one table at once. One is stopped inside the destination, in the middle of a write, while the other comes.

Subclass Overlaps beside the fixtures `warehouse` and `gate`. A gate has `port`, by which Weir reaches the warehouse, and:

    hold(table)     stops the next write of rows to that table, after its checks and before its rows show
    is_reached()    whether a write has been stopped
    is_contended()  whether the destination has since turned another writer away
    release()       lets the write go on, and returns once it has ended
"""

from contextlib import closing

import pytest

from conformance.events import drain
from harness.lab import Lab, sync
from harness.postgres import Postgres
from harness.replicas import freeze, start_replicas, thaw
from harness.sender import Sender
from harness.waiting import eventually


def is_done(weir, asked):
    return all(run["completedAt"] for run in weir.runs(asked))


class Overlaps:
    @pytest.fixture(scope="class")
    def state_server(self):
        """Apart from the sources, so that it can be restarted."""
        with closing(Postgres()) as server:
            yield server

    @pytest.fixture
    def site(self, lab, warehouse, gate):
        lab.write_to(warehouse.connector, warehouse.place, **warehouse.config(gate.port))
        yield lab
        gate.release()
        lab.remove()
        lab.weir.settle()

    @pytest.fixture
    def customers(self, site, billing):
        """The ids of three that have been read, in a flow that also takes their events."""
        billing.load_customers(3)
        billing.push("customers", webhook=True, sweep=True, delete_mode="hard")
        site.weir.settle()
        site.weir.apply()  # of the subscription's id, which Weir has written into the flow
        site.run()
        return sorted(billing.true_names())

    def test_a_sweep_does_not_lose_an_event_that_is_being_written(self, site, billing, warehouse, gate, customers):
        billing.stripe.delete("customers", customers[0])
        billing.stripe.advance(40 * 86400)  # until Stripe has dropped the event, so that only the sweep can tell
        with billing.holding(billing.is_page) as await_page:
            asked = site.weir.queue(site.slug, "backfill")
            await_page()
            billing.stripe.advance(5)
            billing.create("unknown to the sweep")
            gate.hold("customers")
            billing.deliver(billing.stripe.events[-1])
            eventually(gate.is_reached)
        eventually(lambda: gate.is_contended() or is_done(site.weir, asked))
        gate.release()
        site.weir.wait(asked)
        drain(site)
        assert sorted(warehouse.live("customers", "id", "name")) == sorted(billing.true_names().items())

    def test_an_older_event_does_not_replace_a_row_that_is_being_written(self, site, billing, warehouse, gate, customers):
        new = billing.create("older")
        late = billing.stripe.events[-1]
        billing.stripe.advance(5)
        billing.edit(new, "newer")
        billing.stripe.advance(5)
        gate.hold("customers")
        asked = site.weir.queue(site.slug)
        eventually(gate.is_reached)
        billing.deliver(late)
        eventually(lambda: gate.is_contended() or site.status()["webhook"]["backlog"] == 0)
        gate.release()
        site.weir.wait(asked)
        drain(site)
        assert sorted(warehouse.live("customers", "id", "name")) == sorted(billing.true_names().items())

    @pytest.mark.parametrize("lane", ["reads", "events"])
    def test_a_frozen_workers_write_and_its_successors_double_no_row(self, make_weir, tmp_path, workspace, postgres, state_server, warehouse, gate, lane):
        first, second = start_replicas(make_weir, tmp_path, state_server.database("state"), 2)
        second.stop()
        site = Lab(first, workspace, postgres)
        site.write_to(warehouse.connector, warehouse.place, **warehouse.config(gate.port))
        if lane == "reads":
            site.source.sql("CREATE TABLE events (n int PRIMARY KEY); INSERT INTO events VALUES (0)")
            site.push(sync=sync("incremental", "append"))
            site.run()
            site.source.sql("INSERT INTO events VALUES (1)")
            gate.hold("events")
            asked = first.queue(site.slug)
        else:
            site.read_from("webhook")
            site.push(live={"webhook": "on"})
            gate.hold("events")
            assert Sender.provision(first, site.slug).send({"n": 1}) == 200
        eventually(gate.is_reached)
        freeze(first)
        # The restart has the jobs taken at once, where their leases would last for 15 s.
        state_server.stop("fast")
        state_server.start()
        site.weir = second.start()

        def has_landed():
            return is_done(second, asked) if lane == "reads" else site.status()["webhook"]["backlog"] == 0

        eventually(lambda: gate.is_contended() or has_landed())
        gate.release()
        thaw(first)
        eventually(has_landed)
        first.stop()
        assert warehouse.rows("events", "n").count((1,)) == 1
