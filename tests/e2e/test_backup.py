"""Backup and restore, by the commands of docs/running.md, with destinations that went on after the backup."""

import gzip
import shutil

import pytest

from harness.lab import Lab
from harness.manual import blocks_under, run_block
from harness.replicas import numbered_event, open_append_hook, stored_events
from harness.sender import Sender
from harness.waiting import eventually

APPEND = {"mode": "incremental", "write_mode": "append"}


class Site:
    """A controller whose databases and data folder can be lost."""

    def __init__(self, kind, make_weir, postgres, workspace, folder):
        self.kind, self.postgres, self.workspace, self.folder = kind, postgres, workspace, folder
        self.weir = make_weir(state=None)
        self.place = "the embedded database" if kind == "embedded" else "an external database"
        self.point_at_empty_databases()
        self.weir.start()

    def point_at_empty_databases(self):
        for name in {"embedded": [], "together": ["STATE"], "apart": ["STATE", "SECRETS"]}[self.kind]:
            self.weir.env[f"WEIR_{name}_URL"] = self.postgres.database(name.lower()).url

    def follow(self, heading):
        [block] = blocks_under("docs/running.md", f"{heading} {self.place}")
        run_block(block, self.folder, {**self.weir.env, "WEIR_REPO": str(self.workspace.origin),
                                       "WEIR_KEY_FILE": str(self.weir.data_dir / "key")})

    def back_up(self):
        if self.kind == "embedded":
            self.weir.stop()
        self.follow("Back up")
        if self.kind == "embedded":
            assert (self.folder / "weir.key").read_bytes().strip() not in gzip.decompress((self.folder / "weir-data.tar.gz").read_bytes())
            self.weir.start()

    def lose_and_restore(self):
        self.weir.stop()
        shutil.rmtree(self.weir.data_dir)
        if self.kind != "embedded":
            self.weir.data_dir.mkdir()
        self.point_at_empty_databases()
        self.follow("Restore")
        self.weir.start()

    def lab(self):
        return Lab(self.weir, self.workspace, self.postgres)


@pytest.fixture
def site(request, make_weir, postgres, workspace, tmp_path):
    return Site(getattr(request, "param", "together"), make_weir, postgres, workspace, tmp_path)


def table_lab(site):
    lab = site.lab()
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY, v int, updated_at timestamptz DEFAULT now())")
    add_row(lab)
    lab.push(sync=APPEND)
    lab.run()
    return lab


def add_row(lab):
    lab.source.sql("INSERT INTO t SELECT count(*), 0 FROM t")


def assert_copied(lab):
    assert lab.destination.rows("SELECT id, v FROM out.t ORDER BY id") == lab.source.rows("SELECT id, v FROM t ORDER BY id")


def send(sender, numbers, tied=True):
    for number in numbers:
        event = numbered_event(0, number) | ({} if tied else {"timestamp": f"2026-01-01T00:00:{number:02}Z"})
        assert sender.send(event, id=f"e{number}") == 200


def assert_applied(lab, count):
    eventually(lambda: lab.status()["webhook"]["backlog"] == 0)
    assert stored_events(lab) == sorted((f"0-{number // 2}", number) for number in range(count))


@pytest.mark.parametrize("site", ["embedded", "together", "apart"], indirect=True)
def test_a_restore_loses_and_doubles_nothing(site):
    rows, hook = table_lab(site), site.lab()
    open_append_hook(hook)
    sender = Sender.provision(site.weir, hook.slug)
    site.weir.cli("sync", "pause", hook.slug)
    assert sender.send(b"not json", id="junk") == 200
    send(sender, range(4))
    site.back_up()

    site.weir.cli("sync", "resume", hook.slug)
    assert_applied(hook, 4)
    send(sender, range(4, 8))
    assert_applied(hook, 8)
    add_row(rows)
    rows.run()
    add_row(rows)
    site.lose_and_restore()

    assert_copied(rows)
    send(sender, range(8, 14))
    site.weir.cli("sync", "resume", hook.slug)
    assert_applied(hook, 14)
    assert [event["id"] for event in site.weir.json("webhook", "events", hook.slug, "--status", "failed")["events"]] == ["junk"]


def test_events_that_are_delivered_again_after_a_restore_are_not_doubled(site):
    hook = site.lab()
    open_append_hook(hook)
    sender = Sender.provision(site.weir, hook.slug)
    site.back_up()
    send(sender, range(4), tied=False)
    assert_applied(hook, 4)
    site.lose_and_restore()
    send(sender, range(6), tied=False)
    assert_applied(hook, 6)


def test_commits_since_the_backup_are_applied_again(site):
    added = site.lab()
    site.back_up()
    added.source.sql("CREATE TABLE t (id int PRIMARY KEY, v int, updated_at timestamptz DEFAULT now())")
    add_row(added)
    added.push(sync=APPEND)
    added.run()
    add_row(added)
    site.lose_and_restore()
    assert_copied(added)
    assert site.weir.api("GET", "/status")["appliedCommit"] == site.workspace.git("rev-parse", "HEAD")


def test_no_new_run_is_taken_for_one_that_the_destination_saw_after_the_backup(site):
    lab = table_lab(site)
    site.back_up()
    lab.run()
    add_row(lab)
    # Restored, a counter would give the next run the number of the one just made.
    site.lose_and_restore()
    assert_copied(lab)
