"""Events that a table does not take hold up no other table, and come in by themselves."""

import secrets

from harness.health import becomes
from harness.lab import Lab
from harness.sender import Sender, change
from harness.trouble import GATE, as_role, hanging, hung_sessions
from harness.waiting import eventually


def announce(billing, entity, name):
    billing.stripe.create(entity, name=name)
    billing.deliver(billing.events()[-1])


def names(billing, entity):
    return sorted(billing.tables.column(f"SELECT name FROM out.{entity}")) if billing.tables.has(f"out.{entity}") else []


def start(billing, *entities, **sync):
    billing.push(*entities, webhook=True, **sync)
    for entity in entities:
        announce(billing, entity, "a")
    billing.drain()


def keyed_hook(lab):
    lab.read_from("webhook", key="id", record_path="data")
    lab.push(live={"webhook": "on"})
    return Sender.provision(lab.weir, lab.slug)


def test_a_denied_table_holds_up_only_its_own_events_and_gets_each_once(billing, postgres):
    lab, role = billing.lab, as_role(postgres, billing.lab, billing.lab.destination_name, billing.tables)
    billing.tables.sql(f"GRANT CREATE ON DATABASE {billing.tables.name} TO {role}")
    start(billing, "customers", "products", mode="full", write_mode="append")
    billing.tables.sql(f"REVOKE ALL ON out.customers FROM {role}")
    for name in "bc":
        announce(billing, "customers", name)
        announce(billing, "products", name)
        eventually(lambda: name in names(billing, "products"))
    eventually(lambda: "permission denied" in (billing.webhook()["error"] or ""))
    assert {entity["entity"]: entity["backlog"] for entity in lab.status()["entities"]} == {"customers": 2, "products": 0}
    assert all("customers" in event["error"] for event in lab.weir.json("webhook", "events", lab.slug, "--status", "pending")["events"])
    billing.tables.sql(f"GRANT ALL ON out.customers TO {role}")
    announce(billing, "customers", "d")
    billing.drain()
    assert (names(billing, "customers"), names(billing, "products")) == (list("abcd"), list("abc"))
    eventually(lambda: billing.webhook()["error"] is None)


def test_a_locked_table_holds_up_only_its_own_events(billing):
    start(billing, "customers", "products")
    with billing.tables.connect() as holder:
        holder.execute("LOCK out.customers")
        for name in "bc":
            announce(billing, "customers", name)
            announce(billing, "products", name)
            eventually(lambda: name in names(billing, "products"))
        assert billing.webhook()["failed"] == 0
    billing.drain()
    assert names(billing, "customers") == list("abc")


def test_events_that_a_table_refused_let_later_ones_by_and_come_in_after_its_repair(lab):
    sender = keyed_hook(lab)
    sender.send(change(1, id=1, v=1))
    eventually(lambda: lab.destination.count("out.events"))
    lab.destination.sql("CREATE VIEW report AS SELECT v FROM out.events")
    sender.send(change(2, id=2, v="wider"))
    eventually(lambda: lab.status()["webhook"]["failed"] == 1)
    sender.send(change(3, id=3, v=3))
    sender.send(b"not json")
    eventually(lambda: lab.destination.count("out.events") == 2 and lab.status()["webhook"]["failed"] == 2)
    lab.destination.sql("DROP VIEW report")
    assert lab.weir.state.rows("UPDATE weir.jobs SET run_at = now() WHERE kind = 'retry-events' AND run_at < now() + '20 s' RETURNING 1")
    eventually(lambda: lab.destination.count("out.events") == 3)
    assert lab.status()["webhook"]["failed"] == 1


def test_a_fresh_event_is_not_refused_along_with_one_that_is_tried_again(lab):
    sender = keyed_hook(lab)
    sender.send(change(1, id=1, v=1))
    eventually(lambda: lab.destination.count("out.events"))
    lab.destination.sql("CREATE VIEW report AS SELECT v FROM out.events")
    sender.send(change(2, id=2, v="wider"))
    eventually(lambda: lab.status()["webhook"]["failed"] == 1)
    lab.weir.api("POST", f"/flows/{lab.slug}/pause")
    lab.weir.cli("webhook", "retry", lab.slug)
    sender.send(change(3, id=3, v=3))
    lab.weir.api("POST", f"/flows/{lab.slug}/resume")
    eventually(lambda: lab.destination.count("out.events") == 2 and lab.status()["webhook"]["failed"] == 1)


def test_events_that_wait_for_a_rebuild_which_nothing_has_queued_fail_the_stream(billing):
    start(billing, "customers", mode="incremental", write_mode="append_dedup")
    billing.push("customers", webhook=True, mode="incremental", write_mode="append")
    announce(billing, "customers", "b")
    assert "weir sync backfill" in becomes(billing.lab, "failing", "invalid")[0]["message"]
    billing.lab.backfill()
    billing.drain()
    assert names(billing, "customers") == ["a", "b"]
    becomes(billing.lab, "ok")


def test_an_event_for_an_entity_that_was_just_selected_is_not_dropped(billing):
    start(billing, "products")
    billing.tables.sql(GATE + "; ALTER TABLE out.products ADD CHECK (public.pass())")
    with hanging(billing.tables):
        announce(billing, "products", "b")
        eventually(lambda: hung_sessions(billing.tables))
        billing.push("products", "customers", webhook=True)
        billing.lab.run(entities=["customers"])
        announce(billing, "customers", "new")
    billing.drain()
    assert names(billing, "customers") == ["new"]


def test_events_that_are_put_by_just_as_a_rebuild_ends_come_in(billing):
    lab = billing.lab
    start(billing, "customers", "products")
    billing.tables.sql(GATE + "; ALTER TABLE out.products ADD CHECK (public.pass())")
    lab.weir.api("POST", f"/flows/{lab.slug}/pause")
    lab.weir.state.sql("UPDATE weir.entities SET rebuild = true, epoch = epoch + 1 WHERE name = 'customers' AND stream_id = %s", lab.status()["id"])
    announce(billing, "customers", "b")
    announce(billing, "products", "b")
    with hanging(billing.tables):
        lab.weir.api("POST", f"/flows/{lab.slug}/resume")
        eventually(lambda: hung_sessions(billing.tables))
        lab.backfill(entities=["customers"])
    billing.drain()
    assert names(billing, "customers") == names(billing, "products") == ["a", "b"]


def test_wrong_signatures_and_addresses_seldom_reach_state(make_weir, workspace, postgres):
    weir = make_weir()
    postgres.admin.sql(f"ALTER DATABASE {weir.state.name} SET log_statement = 'all'")
    lab = Lab(weir.start(), workspace, postgres)
    sender, log = keyed_hook(lab), postgres.folder / "log"
    forger, before = Sender(sender.url, "whsec_" + "A" * 32), log.stat().st_size
    for _ in range(200):
        assert (forger.send({}), forger.send({}, url=sender.url[:-8] + secrets.token_hex(4))) == (401, 404)
    assert log.read_bytes()[before:].count(b"webhook_token") < 150
    weir.cli("webhook", "set-secret", lab.slug, stdin=forger.secret)
    eventually(lambda: forger.send(change(1, id=1)) == 200)
