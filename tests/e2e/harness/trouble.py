"""Ways to make a PostgreSQL source or destination hang, or deny Weir."""

from contextlib import contextmanager

# A sequence shows its new value to a snapshot that is already open. Nobody waits for a lock here.
GATE = """CREATE SEQUENCE gate; SELECT setval('gate', 1);
          CREATE FUNCTION pass() RETURNS boolean LANGUAGE plpgsql AS
          'BEGIN WHILE (SELECT last_value FROM public.gate) = 2 LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN true; END'"""


@contextmanager
def hanging(database):
    """pass() does not return until the block ends."""
    database.sql("SELECT setval('gate', 2)")
    try:
        yield
    finally:
        database.sql("SELECT setval('gate', 1)")


def hung_sessions(database):
    return database.value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")


def as_role(postgres, lab, name, database):
    """Points a connection at a new role that may do nothing yet. Returns the role."""
    role = f"role_{database.name}"
    postgres.admin.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'a-long-password'")
    point(lab.weir, name, postgres.url(database.name, role, "a-long-password"))
    return role


def point(weir, name, url):
    weir.api("PATCH", f"/connections/{name}", {"config": {"url": url}, "check": False})
