"""The workspace: three flows that stay, and guests that come, change and go."""

import itertools

from harness.workspace import flow
from soak.site import READER, ask

# Only `refilled` and `accounts` are ever backfilled, since that would hide a row that a poll or the log lost.
POLLED = {"latest": ("incremental", "append_dedup"), "history": ("incremental", "append"), "refilled": ("incremental", "append"),
          "merged": ("full", "append_dedup"), "replaced": ("full", "overwrite"), "snapshots": ("full", "append")}
LOGGED = {"accounts": ("full", "append_dedup"), "entries": ("full", "append_dedup"), "tallies": ("incremental", "append")}
GUEST_TABLES = ["merged", "accounts"]
ROWS = 300
MOST_GUESTS = 3


def make_tables(source):
    for table in {**POLLED, **LOGGED}:
        ask(source, f"CREATE TABLE {table} (id int PRIMARY KEY, version int, updated_at timestamptz); ALTER TABLE {table} OWNER TO {READER};"
                    f"INSERT INTO {table} SELECT n, 0, now() FROM generate_series(1, {ROWS}) n")


def layouts(tables):
    return [{"entity": table, "mode": mode, "write_mode": write_mode} for table, (mode, write_mode) in tables.items()]


def hook_flow(schema, **keys):
    return flow("app", "destination", schema, live={"webhook": "on"}, sync={"mode": "incremental", "write_mode": "append"}, **keys)


class Flows:
    def __init__(self, workspace, rng):
        self.workspace, self.rng, self.numbers = workspace, rng, itertools.count(1)
        self.guests, self.pushes = {}, 0
        self.push({slug: self.resident(slug) for slug in ("polled", "logged", "hooked")})

    def push(self, texts):
        self.head = self.workspace.push({f"flows/{slug}.yml": text for slug, text in texts.items()})
        self.pushes += 1

    def resident(self, slug):
        name, sync = f"Revision {next(self.numbers)}", {"batch_size": self.rng.choice([100, 200, 500])}
        if slug == "polled":
            return flow("source", "destination", slug, layouts(POLLED), name=name, sync=sync, live={"poll": "every 3s"},
                        resync={"cron": "every 20s", "entities": ["refilled"]})
        if slug == "logged":
            return flow("source", "destination", slug, layouts(LOGGED), name=name, sync={**sync, "delete_mode": "hard"},
                        live={"log": "on"}, resync={"cron": "every 30s", "entities": ["accounts"]})
        return hook_flow(slug, name=name)

    def guest(self, slug):
        """Each time with other tables and another trigger."""
        self.guests[slug] = self.rng.sample(GUEST_TABLES, self.rng.randint(1, 2))
        live = self.rng.choice([{"log": "on"}, {"poll": "every 5s"}])
        return flow("source", "destination", slug, [{"entity": table} for table in self.guests[slug]], live=live,
                    sync={"mode": "full", "write_mode": "append_dedup", "delete_mode": "hard"}, resync={"cron": "every 10s", "sweep_deletes": "on"})

    def change(self):
        """One push. A guest's slug is always new, so that anything kept for a stream that is gone piles up."""
        choice = self.rng.random()
        if choice < 0.15:
            slug = self.rng.choice(["polled", "logged", "hooked"])
            self.push({slug: self.resident(slug)})
        elif len(self.guests) < MOST_GUESTS:
            slug = f"guest{next(self.numbers)}"
            self.push({slug: self.guest(slug)})
        elif choice < 0.35:
            slug = self.rng.choice(list(self.guests))
            self.push({slug: self.guest(slug)})
        elif choice < 0.55:
            slug = next(iter(self.guests))
            del self.guests[slug]
            self.push({slug: None})
        else:
            self.workspace.write({"README.md": f"Revision {next(self.numbers)}\n"})
            self.push({})

    def remove_all(self):
        self.push(dict.fromkeys(["polled", "logged", "hooked", *self.guests]))
