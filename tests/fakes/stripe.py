"""A fake of Stripe's API on a loopback port, after its documentation. test_stripe_fake.py checks it with
Stripe's own client.

    ada = stripe.create("customers", name="Ada")    # also update() and delete(); each adds to `stripe.events`
    stripe.load("customers", records)               # many records and no events
"""

import secrets
from urllib.parse import parse_qsl, unquote

from fakes import provider
from fakes.provider import Reply, encode

API_VERSION = "2026-12-16.endive"
RETENTION = 30 * 24 * 3600

# The path of a list, and how the types of its events begin.
RESOURCES = {
    "customers": "customer",
    "subscriptions": "customer.subscription",
    "charges": "charge",
    "disputes": "charge.dispute",
    "invoices": "invoice",
    "products": "product",
    "plans": "plan",
    "prices": "price",
    "payment_intents": "payment_intent",
    "balance_transactions": None,
    "payouts": "payout",
    "refunds": "refund",
    "credit_notes": "credit_note",
    "invoiceitems": "invoiceitem",
    "subscription_schedules": "subscription_schedule",
    "coupons": "coupon",
    "promotion_codes": "promotion_code",
    "checkout/sessions": "checkout.session",
    "setup_intents": "setup_intent",
    "radar/early_fraud_warnings": "radar.early_fraud_warning",
    "customer_balance_transactions": None,
    "webhook_endpoints": None,
    "events": None,
}
FIRST_EVENT = {"charges": "succeeded", "checkout/sessions": None}
FILTERS = {"subscriptions": {"status"}, "prices": {"active"}, "balance_transactions": {"payout"}, "events": {"types"}}


def error(status, message, headers={}, **fields):
    return Reply(status, encode({"error": {"type": "invalid_request_error", "message": message, **fields}}), headers)


def throttled(seconds):
    return error(429, "Request rate limit exceeded.", {"Retry-After": seconds}, code="rate_limit")


class Refusal(provider.Refusal):
    def __init__(self, *args, **fields):
        self.reply = error(*args, **fields)


def parse_params(text):
    """`a[]=1&a[]=2` and `a[0]=1&a[1]=2` are both a list."""
    params = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        base, _, index = name.partition("[")
        if index.rstrip("]").isdigit() or index == "]":
            params.setdefault(base, []).append(value)
        else:
            params[name] = value
    return params


class Stored:
    def __init__(self, record, place, hidden):
        self.place, self.hidden, self.deleted = place, hidden, False
        self.set(record)

    def set(self, record):
        self.record, self.json = record, encode(record)


class FakeStripe(provider.FakeProvider):
    parse_params = staticmethod(parse_params)

    def __init__(self):
        super().__init__()
        self.api_key = self.config["api_key"] = "sk_test_" + secrets.token_hex(12)
        self.account_id = "acct_" + secrets.token_hex(8)
        self.event_version = API_VERSION
        self.ordered = {resource: [] for resource in RESOURCES}
        self.by_id = {resource: {} for resource in RESOURCES}

    def records(self, resource):
        """Those that exist, oldest first."""
        with self.lock:
            return [stored.record for stored in self.ordered[resource] if not stored.deleted]

    @property
    def events(self):
        return self.records("events")

    @property
    def endpoints(self):
        """With their secrets."""
        with self.lock:
            return [{**each.record, **each.hidden} for each in self.ordered["webhook_endpoints"] if not each.deleted]

    def add(self, resource, fields, hidden=None):
        """`hidden` holds what lists are filtered by but do not show, such as a transaction's payout."""
        place = len(self.ordered[resource])
        kind = resource.removesuffix("s").replace("/", ".")
        record = {"id": f"{kind[:3]}_{place:06}", "object": kind, "created": self.now(), "livemode": False, **fields}
        self.by_id[resource][record["id"]] = stored = Stored(record, place, hidden or {})
        self.ordered[resource].append(stored)
        return record

    def load(self, resource, records):
        with self.lock:
            for fields in records:
                self.add(resource, fields)

    def announce(self, resource, action, record):
        if RESOURCES[resource] and action:
            if self.event_version != API_VERSION:
                record = {**record, "only_in_that_version": True}
            fields = {"type": f"{RESOURCES[resource]}.{action}", "api_version": self.event_version}
            self.add("events", {**fields, "data": {"object": record}})

    def create(self, resource, hidden=None, **fields):
        with self.lock:
            record = self.add(resource, fields, hidden)
            self.announce(resource, FIRST_EVENT.get(resource, "created"), record)
            return record

    def update(self, resource, record_id, event="updated", **fields):
        """With `event=None`, a change that Stripe does not announce."""
        with self.lock:
            stored = self.by_id[resource][record_id]
            stored.set({**stored.record, **fields})
            self.announce(resource, event, stored.record)
            return stored.record

    def delete(self, resource, record_id):
        with self.lock:
            stored = self.by_id[resource][record_id]
            stored.deleted = True
            self.announce(resource, "deleted", stored.record)

    def subscribe(self, url, enabled_events, **fields):
        with self.lock:
            hidden = {"secret": "whsec_" + secrets.token_hex(16)}
            fields = {"url": url, "enabled_events": enabled_events, "status": "enabled", **fields}
            return {**self.add("webhook_endpoints", fields, hidden), **hidden}

    def route(self, request):
        if request.headers["Authorization"] != f"Bearer {self.api_key}":
            raise Refusal(401, "Invalid API Key provided: " + request.headers.get("Authorization", "")[7:])
        path = request.path.removeprefix("/v1/")
        parent, _, last = path.rpartition("/")
        if request.method == "GET" and path == "account":
            return {"id": self.account_id, "object": "account"}
        if request.method == "GET" and path in RESOURCES:
            return self.list(path, request.params)
        if request.method == "GET" and last == "balance_transactions" and parent.startswith("customers/"):
            customer = self.find("customers", parent.removeprefix("customers/")).record["id"]
            return self.list("customer_balance_transactions", request.params, customer=customer)
        if request.method == "GET" and parent in RESOURCES:
            return self.retrieve(parent, unquote(last))
        if request.method == "POST" and path == "webhook_endpoints":
            return self.create_endpoint(request.params)
        if parent == "webhook_endpoints":
            return self.change_endpoint(request.method, self.find(parent, last).record["id"], request.params)
        raise Refusal(404, f"Unrecognized request URL ({request.method}: {request.path}).")

    def find(self, resource, record_id, status=404, param="id"):
        stored = self.by_id[resource].get(record_id)
        if not stored or stored.deleted:
            raise Refusal(status, f"No such {resource[:-1]}: '{record_id}'", code="resource_missing", param=param)
        return stored

    def retrieve(self, resource, record_id):
        stored = self.by_id[resource].get(record_id)
        if resource == "customers" and stored and stored.deleted:
            return encode({"id": record_id, "object": "customer", "deleted": True})
        return self.find(resource, record_id).json

    def check_params(self, params, known):
        for name in params.keys() - known:
            raise Refusal(400, f"Received unknown parameter: {name}", code="parameter_unknown", param=name)

    def is_listed(self, resource, stored, params, customer):
        record = stored.record
        if stored.deleted or record["created"] < int(params.get("created[gte]", 0)):
            return False
        if resource == "events":
            kept = record["created"] >= self.now() - RETENTION
            return kept and record["type"] in params.get("types", [record["type"]])
        if resource == "subscriptions":
            return params.get("status") == "all" or record.get("status") != "canceled"
        if resource == "prices":
            return record.get("active", True) == (params.get("active", "true") == "true")
        if "payout" in params:
            return stored.hidden.get("payout") == params["payout"]
        return not customer or record["customer"] == customer

    def list(self, resource, params, customer=None):
        self.check_params(params, {"limit", "starting_after", "created[gte]", *FILTERS.get(resource, ())})
        limit = int(params.get("limit", 10))
        if not 1 <= limit <= 100 or len(params.get("types", ())) > 20:
            raise Refusal(400, "At most 100 records and 20 types may be asked for.")
        if "payout" in params and not self.find("payouts", params["payout"], 400, "payout").record.get("automatic"):
            raise Refusal(400, "Balance transaction history can only be filtered on automatic transfers.")
        ordered, page = self.ordered[resource], []
        place = len(ordered)
        if "starting_after" in params:
            place = self.find(resource, params["starting_after"], 400, "starting_after").place
        while place > 0 and len(page) <= limit:
            place -= 1
            if self.is_listed(resource, ordered[place], params, customer):
                page.append(ordered[place].json)
        layout = b'{"object":"list","data":[%s],"has_more":%s,"url":"/v1/%s"}'
        return layout % (b",".join(page[:limit]), encode(len(page) > limit), resource.encode())

    def create_endpoint(self, params):
        self.check_params(params, {"url", "enabled_events", "api_version", "description"})
        for name in {"url", "enabled_events"} - params.keys():
            raise Refusal(400, f"Missing required param: {name}.", code="parameter_missing", param=name)
        return encode(self.subscribe(**params))

    def change_endpoint(self, method, endpoint_id, params):
        if method == "DELETE":
            self.delete("webhook_endpoints", endpoint_id)
            return encode({"id": endpoint_id, "object": "webhook_endpoint", "deleted": True})
        self.check_params(params, {"url", "enabled_events", "disabled", "description"})
        fields = dict(params)
        if "disabled" in fields:
            fields["status"] = "disabled" if fields.pop("disabled") == "true" else "enabled"
        return encode(self.update("webhook_endpoints", endpoint_id, **fields))
