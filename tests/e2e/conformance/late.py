"""Events that come after a whole read, from a source that cannot be asked for one record."""

import threading
from datetime import datetime, timezone

import pytest
import yaml

from conformance.events import drain
from fakes.provider import FakeProvider
from harness.controller import ROOT
from harness.sender import Sender
from harness.waiting import eventually

OVERLAP = 600


class FakeList(FakeProvider):
    """One list of records. Each change comes ten seconds after the last, and gives its event."""

    def __init__(self):
        super().__init__()
        self.records = {}
        self.advance(-86400)  # so that Weir's own clock is of no use

    def route(self, request):
        return list(self.records.values())

    def event(self, kind, **record):
        self.advance(10)
        return {"type": kind, "timestamp": datetime.fromtimestamp(self.now(), timezone.utc).isoformat(), "data": record}

    def put(self, id, v):
        self.records[id] = {"id": id, "v": v}
        return self.event("put", id=id, v=v)

    def delete(self, id):
        del self.records[id]
        return self.event("deleted", id=id)


class Listed:
    """A flow whose entities all read that list, and all take each event."""

    def __init__(self, site, fake):
        self.site, self.fake, self.sender = site, fake, None
        hook = yaml.safe_load((ROOT / "connectors/webhook/webhook.yml").read_text())
        entity = {"path": "/", "key": "id", "fields": {"v": "text"}, "query": {"since": "{{since}}"},
                  "cursor": {"kind": "updated", "overlap": f"{OVERLAP}s"}, "events": [{"types": "deleted", "action": "delete"}, {"types": "put"}]}
        manifest = {"description": "A list", "event": {**hook["event"], "record": "data"}, "webhooks": hook["webhooks"],
                    "entities": {"a": entity, "b": entity}}
        site.workspace.pull()
        site.workspace.push({"connectors/list/connector.yml": yaml.safe_dump(manifest)})
        site.weir.apply()
        site.read_from("ws:list", **fake.config)

    def read(self, sweep, **write_modes):
        self.fake.advance(10)
        plan = self.site.push(live={"webhook": "on"}, resync={"sweep_deletes": sweep}, layouts=[
            {"entity": name, "mode": "full" if write_mode == "overwrite" else "incremental", "write_mode": write_mode} for name, write_mode in write_modes.items()])
        if held := plan["guard"].get("id"):
            self.site.weir.api("POST", "/approve", {"id": held})
        self.site.run()
        self.sender = self.sender or Sender.provision(self.site.weir, self.site.slug)

    def send(self, *events):
        self.site.weir.api("POST", f"/flows/{self.site.slug}/pause")
        assert {self.sender.send(event) for event in events} == {200}
        self.site.weir.api("POST", f"/flows/{self.site.slug}/resume")
        drain(self.site)


class Late:
    @pytest.fixture
    def listed(self, site):
        with FakeList() as fake:
            yield Listed(site, fake)

    def test_a_late_event_does_not_bring_back_a_deleted_row_after_a_rebuild(self, listed, warehouse):
        """All within the overlap, so only the key's own span can tell."""
        fake = listed.fake
        fake.put("kept", "a"), fake.put("gone", "a")
        listed.read(False, a="append", b="append_dedup")
        late = fake.put("gone", "b")
        listed.send(fake.delete("gone"))
        listed.read(False, a="append_dedup", b="append")
        listed.send(late, fake.put("new", "a"))
        assert warehouse.live("a", "id") == warehouse.newest("b", "id") == [("kept",), ("new",)]

    def test_a_late_event_adds_no_record_that_a_sweep_found_gone_but_any_that_it_could_have_missed(self, listed, warehouse):
        fake = listed.fake
        late = fake.put("gone", "a")
        fake.delete("gone")
        fake.advance(OVERLAP)
        unlisted = fake.event("put", id="unlisted", v="a")
        listed.read(True, a="overwrite", b="append")
        listed.send(late, unlisted, fake.put("new", "a"))
        assert warehouse.live("a", "id") == warehouse.newest("b", "id") == [("new",), ("unlisted",)]

        # The same for events that land while the read runs.
        late = fake.put("gone", "b")
        fake.delete("gone")
        fake.advance(OVERLAP)
        landed = threading.Event()
        asked = len(fake.requests)
        fake.intercept("GET /", lambda reply: landed.wait(60) and reply, times=1)
        runs = listed.site.weir.queue(listed.site.slug, "backfill", ["a"])
        eventually(lambda: len(fake.requests) > asked)
        assert listed.sender.send(late) == listed.sender.send(fake.put("meanwhile", "a")) == 200
        drain(listed.site)
        landed.set()
        listed.site.weir.wait(runs)
        assert warehouse.live("a", "id") == [("meanwhile",), ("new",)]
