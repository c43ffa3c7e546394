"""Ways to break one thing in a PostgreSQL server, each for the length of a `with`."""

from contextlib import contextmanager

from harness.postgres import PASSWORD


def ordinary_role(database, role):
    """Makes a role that is no superuser, but may follow the log and create in the database. Returns its URL."""
    database.sql(f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE {database.name} TO {role}")
    return database.server.url(database.name, role)


def _run(database, statement):
    """On a connection of its own, since the server may have been restarted."""
    with database.connect(autocommit=True) as connection:
        connection.execute(statement)


@contextmanager
def _changed(database, change, repair):
    _run(database, change)
    try:
        yield
    finally:
        _run(database, repair)


@contextmanager
def locked(database, table):
    with database.connect() as holder:
        holder.execute(f"LOCK TABLE {table}")
        yield


def grant_revoked(database, table, role):
    return _changed(database, f"REVOKE ALL ON {table} FROM {role}", f"GRANT ALL ON {table} TO {role}")


def password_changed(database, role):
    return _changed(database, f"ALTER ROLE {role} PASSWORD 'another'; COMMIT;"
                              f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'",
                    f"ALTER ROLE {role} PASSWORD '{PASSWORD}'")


def key_dropped(database, table):
    return _changed(database, f"ALTER TABLE {table} DROP CONSTRAINT {table}_pkey", f"ALTER TABLE {table} ADD PRIMARY KEY (id)")


def replica_identity_lost(database, table):
    return _changed(database, f"ALTER TABLE {table} REPLICA IDENTITY NOTHING", f"ALTER TABLE {table} REPLICA IDENTITY DEFAULT")


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def failing_streams(weir):
    """{slug: the kinds of its reasons}"""
    return {flow["slug"]: {reason["kind"] for reason in flow["reasons"]}
            for flow in weir.api("GET", "/flows")["flows"] if flow["health"] == "failing"}
