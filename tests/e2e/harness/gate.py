"""Makes a PostgreSQL database slow for as long as a test likes, with no lock."""

from harness.waiting import eventually

# For a trigger on Weir's record of a table: a read has written some rows, and is not finished.
MID_READ = "(NEW.read_checkpoint->'open'->>'rows')::bigint > 0"


class Gate:
    """Whoever calls `gate.pass()`, which gives true, sleeps while it is shut. It starts shut."""

    def __init__(self, database):
        self.database = database
        # A sequence shows its value to every snapshot.
        database.sql("""CREATE SCHEMA gate; CREATE SEQUENCE gate.is_open MINVALUE 0;
            CREATE FUNCTION gate.pass() RETURNS boolean SECURITY DEFINER LANGUAGE plpgsql AS
                'BEGIN WHILE (SELECT last_value = 0 FROM gate.is_open) LOOP PERFORM pg_sleep(0.1); END LOOP; RETURN true; END';
            CREATE FUNCTION gate.hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM gate.pass(); RETURN NEW; END'""")

    def before_inserts(self, table):
        self.database.sql(f"CREATE TRIGGER gate BEFORE INSERT ON {table} EXECUTE FUNCTION gate.hold()")
        return self

    def before_checkpoints(self, when=MID_READ):
        """This also holds a read that goes to a stage. Weir must have written to the schema `out` before."""
        self.database.sql(f"CREATE TRIGGER gate BEFORE UPDATE ON out._weir_tables FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION gate.hold()")
        return self

    def reached(self):
        """Waits until a session is held, and gives its process id."""
        return eventually(lambda: self.database.column(
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"), what="Weir to reach the gate")[0]

    def open(self):
        self.database.sql("SELECT setval('gate.is_open', 1)")
