"""Weir dies, or loses a reply, just after the destination has done what it asked.

Each test tries a seeded few of the requests that a run makes. WEIR_EVERY_STEP=1 tries them all.
"""

import os
import random
from decimal import Decimal

import pytest

from conformance.events import drain, keyed_hook, send_in_groups
from conformance.modes import BEFORE, CHANGE, ITEMS, MODES
from harness.lab import Lab, sync
from harness.sender import Sender, change
from harness.waiting import eventually


def trials(steps, seed):
    """(step, whether to kill) pairs. The later requests, which write, are the likelier."""
    if os.environ.get("WEIR_EVERY_STEP"):
        return [(step, kill) for step in range(steps) for kill in (True, False)]
    return list(zip(random.Random(seed).sample(range(steps // 3, steps), 2), (True, False)))


def interrupt(site, wire, step, kill, start, has_ended):
    """Runs `start` with the wire set. A shorter run than expected is simply not interrupted."""
    weir = site.weir
    wire.arm(step, weir.kill if kill else lambda: None)
    try:
        start()
        eventually(lambda: wire.tripped.is_set() or has_ended(), 90)
    except OSError:
        assert wire.tripped.wait(10)
    with wire.lock:
        wire.step = None
    if not weir.process:
        weir.start()


def read(site, wire, table, step=None, kill=False):
    """Returns how many requests the destination got."""
    asked = []

    def start():
        # Held back until Weir has answered, so that the run's number is known whatever happens.
        with wire.lock:
            asked.extend(site.weir.queue(site.slug, "run", [table]))

    interrupt(site, wire, step, kill, start, lambda: site.weir.runs(asked)[0]["completedAt"])
    site.weir.wait(asked)
    return wire.steps


class Kills:
    @pytest.mark.parametrize("mode, write_mode", MODES)
    def test_an_interrupted_read_misses_and_doubles_nothing(self, site, wire, warehouse, mode, write_mode):
        def load_and_poll(table, step=None, kill=False):
            site.source.sql(ITEMS.format(table))
            site.push(sync=sync(mode, write_mode, batch_size=2), layouts=[{"entity": table}])
            site.weir.settle()
            steps = read(site, wire, table, step, kill)
            assert warehouse.rows(table, "id", "name") == BEFORE, (step, kill)
            site.source.sql(CHANGE.format(table))
            steps = max(steps, read(site, wire, table, step, kill))
            assert warehouse.rows(table, "id", "name") == MODES[mode, write_mode], (step, kill)
            return steps

        for n, trial in enumerate(trials(load_and_poll("t"), f"{mode} {write_mode}")):
            load_and_poll(f"t{n}", *trial)

    def test_interrupted_events_with_no_key_are_stored_once(self, site, wire, warehouse):
        site.read_from("webhook")
        site.push(live={"webhook": "on"})
        sender, sent = Sender.provision(site.weir, site.slug), []

        def send_three(step=None, kill=False):
            site.weir.api("POST", f"/flows/{site.slug}/pause")
            for _ in range(3):
                sent.append((len(sent),))
                assert sender.send({"n": sent[-1][0]}) == 200
            interrupt(site, wire, step, kill, lambda: site.weir.api("POST", f"/flows/{site.slug}/resume"),
                      lambda: site.status()["webhook"]["backlog"] == 0)
            drain(site)
            assert sorted(warehouse.rows("events", "n")) == sent, (step, kill)
            return wire.steps

        send_three()
        for trial in trials(send_three(), "events"):
            send_three(*trial)

    def test_a_write_that_arrives_after_its_worker_was_replaced_brings_back_no_row(self, site, wire, warehouse):
        sender = keyed_hook(site, delete_mode="hard")
        send_in_groups(site, sender, [change(1, id=1, v="stays")])
        site.weir.api("POST", f"/flows/{site.slug}/pause")
        assert sender.send(change(2, id=2, v="withheld")) == 200
        wire.withhold(b"withheld", site.weir.kill)
        site.weir.api("POST", f"/flows/{site.slug}/resume")
        assert wire.tripped.wait(60)
        site.weir.start()
        drain(site)
        send_in_groups(site, sender, [change(3, "deleted", id=2)])
        wire.release()
        assert warehouse.rows("events", "id", "v") == [("1", "stays")]

    def test_a_large_load_that_is_cut_and_handed_over_lands_whole(self, make_weir, workspace, postgres, wire, warehouse):
        site = Lab(make_weir("--handover-rows", 700).start(), workspace, postgres)
        site.write_to(warehouse.connector, warehouse.place, **warehouse.config(wire.port))
        site.source.sql("CREATE TABLE t (id int PRIMARY KEY, n numeric, pad text);"
                        "INSERT INTO t SELECT n, CASE n WHEN 600 THEN 1e-20 ELSE n END, repeat('x', 10000) FROM generate_series(1, 1500) n")
        site.push(sync=sync("incremental", batch_size=150))
        read(site, wire, "t", step=45)
        assert sorted((id, Decimal(n)) for id, n in warehouse.rows("t", "id", "n")) == [(n, Decimal("1e-20" if n == 600 else n)) for n in range(1, 1501)]

    def test_a_load_goes_on_after_a_turn_and_a_kill_with_every_row_rejected_so_far(self, make_weir, workspace, postgres, mariadb, wire, warehouse):
        site, shop = Lab(make_weir("--handover-rows", 2).start(), workspace, postgres), mariadb.database()
        site.write_to(warehouse.connector, warehouse.place, **warehouse.config(wire.port))
        shop.sql("CREATE TABLE t (id int PRIMARY KEY, k varchar(9) CHARSET cp1250); INSERT INTO t VALUES (1, x'81'), (2, x'81'), (3, 'withheld'), (4, '')")
        site.read_from("mysql", url=shop.url)
        site.push(sync=sync("full", batch_size=2))
        wire.withhold(b"withheld", site.weir.kill)
        asked = site.weir.queue(site.slug)
        assert wire.tripped.wait(30)
        [run] = site.weir.start().wait(asked)
        assert (run["rowsRead"], run["rowsRejected"], warehouse.rows("t", "id")) == (4, 2, [(3,), (4,)])
