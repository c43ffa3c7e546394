"""What every HTTP connector does about throttling, bad replies and odd records, shown on a fake Stripe."""

import gzip
import itertools
import time

import pytest

from fakes.stripe import FakeStripe, Reply, error, throttled
from harness.stripe_lab import PAST_THE_OVERLAP
from harness.waiting import eventually
from harness.workspace import flow


def test_flows_share_their_connections_rate_limit_and_its_holds(billing):
    stripe, lab = billing.stripe, billing.lab
    lab.read_from("stripe", **{**stripe.config, "max_requests_per_second": "10"})
    for resource in ("customers", "coupons"):
        stripe.load(resource, [{}] * 600)
    billing.push("customers")
    other = f"flows/{lab.slug}-other.yml"
    lab.workspace.push({other: flow(lab.source_name, lab.destination_name, entities={"filter": ["coupons"]})})
    lab.weir.apply()

    def read_both():
        stripe.requests.clear()
        started = time.monotonic()
        lab.weir.wait(lab.weir.queue(lab.slug, "backfill") + lab.weir.queue(f"{lab.slug}-other", "backfill"))
        return [request.time - started for request in stripe.requests]

    # Only lower bounds, which a slow machine cannot break.
    times = read_both()
    # The others ask whose account it is.
    pages = [request for request in stripe.requests if request.path in ("/v1/customers", "/v1/coupons")]
    assert len(pages) == 12 and all(at >= 0.1 * turn for turn, at in enumerate(times))
    stripe.intercept("limit", throttled(1.5), times=1)
    # The other flow may have booked a turn or two before the refusal came.
    assert all(at >= 1.5 for at in read_both()[4:])
    lab.workspace.push({other: None})
    lab.weir.apply()


BAD_REPLIES = {
    "malformed": (lambda true: Reply(200, true.body[:-20]), "not valid JSON"),
    "a login page": (lambda true: Reply(200, b"<html>Sign in"), "not valid JSON"),
    "truncated": (lambda true: Reply(200, iter([true.body])), "transfer closed"),
    "endless": (lambda true: Reply(200, itertools.repeat(b" " * (1 << 20))), "larger than the limit"),
    "repeating": (lambda true: Reply(200, true.body.replace(b'"has_more":false', b'"has_more":true')
                                     .replace(b'"id":"eve_000000"', b'"id":"eve_000020"')), "repeats a page"),
}


@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_a_bad_reply_fails_the_run_and_keeps_its_checkpoint(billing, kind):
    stripe, lab = billing.stripe, billing.lab
    reply, reason = BAD_REPLIES[kind]
    billing.load_customers(1)
    billing.push("customers")
    lab.run()
    for number in range(120):
        stripe.create("customers", name=f"c{number}")
    stripe.advance(PAST_THE_OVERLAP)
    mend = stripe.intercept("starting_after", reply)
    runs = lab.weir.queue(lab.slug)
    assert reason in eventually(lambda: lab.weir.runs(runs)[0]["error"])
    assert billing.names() != billing.true_names()
    mend()
    lab.run()
    assert billing.names() == billing.true_names()


def test_a_failed_overwrite_leaves_the_table_and_a_redirect_takes_the_key_nowhere(billing):
    billing.load_customers(3)
    billing.push("customers", mode="full", write_mode="overwrite")
    billing.lab.run()
    billing.load_customers(150)
    with FakeStripe() as elsewhere:
        billing.stripe.intercept("starting_after", Reply(302, b"", {"Location": f"{elsewhere.url}/v1/customers"}))
        runs = billing.lab.weir.queue(billing.lab.slug)
        assert "leads away" in eventually(lambda: billing.lab.weir.runs(runs)[0]["error"])
        assert elsewhere.connections == 0 and billing.tables.count("out.customers") == 3


def test_connections_are_reused_replies_may_be_compressed_and_a_passing_fault_is_retried(billing):
    stripe = billing.stripe
    billing.load_customers(450)
    billing.push("customers")
    stripe.intercept("starting_after", error(500, "Something went wrong."), times=1)
    stripe.intercept("/v1/customers", lambda true: Reply(200, gzip.compress(true.body), {"Content-Encoding": "gzip"}))
    before = stripe.connections
    billing.lab.run()
    assert billing.names() == billing.true_names()
    assert len(billing.asked("/v1/customers")) == 6 and stripe.connections - before <= 1
    assert "gzip" in stripe.requests[-1].headers["Accept-Encoding"]


def test_big_integers_are_distinct_keys_by_poll_and_by_webhook(billing):
    stripe = billing.stripe
    stripe.create("customers", id=9007199254740992, metadata={"id": 9007199254740992})
    billing.push("customers", webhook=True)
    billing.lab.run()
    stripe.create("customers", id=9007199254740993, metadata={"id": 9007199254740993})
    billing.deliver(stripe.events[-1])
    billing.drain()
    assert billing.tables.rows("SELECT id, metadata->>'id' FROM out.customers ORDER BY 1") == [
        ("9007199254740992",) * 2, ("9007199254740993",) * 2]


def test_a_record_that_cannot_be_stored_is_rejected_and_the_others_land(billing):
    billing.stripe.load("customers", [{"name": "first"}, {"name": "a\0b"}, {"metadata": {"a\0": 1}},
                                      {"name": "half a pair \ud83d"}, {"name": "last"}])
    billing.push("customers")
    [run] = billing.lab.run()
    assert sorted(billing.names().values()) == ["first", "last"]
    assert run["rowsRejected"] == billing.tables.count("out._weir_rejects") == 3


def test_columns_grow_and_widen_but_only_up_to_a_cap(billing):
    stripe, tables = billing.stripe, billing.tables
    stripe.load("customers", [{"balance": 1, "score": 1}])
    billing.lab.push(sync={"mode": "incremental"}, layouts=[{"entity": "customers", "exclude_columns": ["email"]}])
    billing.lab.run()
    stripe.create("customers", balance=0.5, score="high", email="ada@example.test")
    for batch in range(2):
        stripe.create("customers", **{f"field_{batch}_{number}": True for number in range(1000)})
        stripe.advance(PAST_THE_OVERLAP)
        billing.lab.run()

    types = tables.types("out.customers")
    assert (types["balance"], types["score"]) == ("numeric", "text") and "email" not in types
    assert 300 < len(types) < 310
    assert tables.rows("SELECT balance::text, score FROM out.customers ORDER BY id LIMIT 2") == [("1", "1"), ("0.5", "high")]
    assert tables.value("SELECT count(*) FROM out.customers, jsonb_object_keys(_weir_extra::jsonb) WHERE id = 'cus_000003'") == 1000


@pytest.mark.parametrize("entity, mode", [("customers", "full"), ("balance_transactions", "incremental")])
def test_a_read_whose_stored_token_is_refused_starts_over_and_appends_each_record_once(billing, entity, mode):
    stripe, weir = billing.stripe, billing.lab.weir
    stripe.load(entity, [{}] * 350)
    billing.push(entity, mode=mode, write_mode="append", batch_size=100)
    with billing.holding("starting_after", after=2) as asked:
        runs = weir.queue(billing.lab.slug)
        asked()
        eventually(lambda: billing.tables.value("SELECT string_agg(t::text, '') FROM out._weir_tables t").count("_0000"))
        weir.kill()
    stripe.intercept("starting_after", error(400, "No such object."), times=1)
    weir.start().wait(runs)
    assert billing.tables.count(f"out.{entity}") == 350 and "starts again" in weir.log()


def test_a_read_whose_token_for_one_page_is_always_refused_fails_and_does_not_go_round_for_ever(billing):
    billing.stripe.load("customers", [{}] * 350)
    billing.push("customers", batch_size=100)
    billing.lab.run()
    last_token = [request.target for request in billing.stripe.requests if "starting_after" in request.target][-1].split("starting_after=")[1][:10]
    mend = billing.stripe.intercept(f"starting_after={last_token}", error(400, "No such object."))
    [run] = billing.lab.backfill(ok=False)
    assert "HTTP 400" in run["error"] and billing.lab.status()["health"] == "failing"
    mend()
    billing.lab.backfill()
