"""The `mysql` connector, from a real MariaDB into PostgreSQL."""

import contextlib
import datetime
import random
import socket
import struct
import subprocess
import threading
import uuid
from decimal import Decimal

import pytest

from harness.lab import Lab
from harness.mariadb import PASSWORD, MariaDB
from harness.waiting import eventually

INCREMENTAL = {"mode": "incremental"}
UTC = datetime.timezone.utc


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Names localhost, and is its own authority. Its key is beside it."""
    folder = tmp_path_factory.mktemp("tls")
    subprocess.run("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=localhost"
                   " -addext subjectAltName=DNS:localhost".split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem"


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory, certificate):
    """Each of its defaults would alter or cut short a read that relied on it."""
    with MariaDB(tmp_path_factory.mktemp("mariadb"), "--default-time-zone=+05:30", "--net-write-timeout=1",
                 "--sql-mode=TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH,EMPTY_STRING_IS_NULL,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT",
                 "--transaction-isolation=READ-UNCOMMITTED", "--group-concat-max-len=4", "--general-log", "--log-output=TABLE",
                 f"--ssl-cert={certificate}", f"--ssl-key={certificate.with_name('key.pem')}") as server:
        with server.connect() as session:
            session.query("SET GLOBAL sql_select_limit = 2")
        yield server


@pytest.fixture
def shop(mariadb, lab):
    """The database that `lab` reads."""
    database = mariadb.database()
    lab.read_from("mysql", url=database.url)
    return database


def reads_of(database, table):
    """The statements that have read the table, with their values filled in."""
    return [row[0] for row in database.sql(
        "SELECT argument FROM mysql.general_log WHERE command_type = 'Execute' AND INSTR(argument, %s)",
        [f"FROM `{database.name}`.`{table}`"])]


def push_query(lab, query, **keys):
    return lab.push(source={"type": "database", "query": query}, table={"table_name": "result"}, **keys)


def ids(lab, table):
    return lab.destination.column(f"SELECT id FROM out.{table} ORDER BY id")


def refusal(weir, url):
    """What a user is told on adding the connection."""
    return weir.cli("connection", "add", "refused", "--connector", "mysql", stdin=url + "\n", status=1).output


def extremes(bits, signed):
    return [-(1 << bits - 1), (1 << bits - 1) - 1] if signed else [0, (1 << bits) - 1]


# The source's type, the destination's, and values. A pair is what is inserted and what must arrive.
TYPES = [
    ("tinyint", "smallint", extremes(8, True)),
    ("tinyint unsigned", "smallint", extremes(8, False)),
    ("boolean", "smallint", [0, 1, 2]),
    ("smallint", "smallint", extremes(16, True)),
    ("smallint unsigned", "integer", extremes(16, False)),
    ("mediumint", "integer", extremes(24, True)),
    ("mediumint unsigned", "integer", extremes(24, False)),
    ("int", "integer", extremes(32, True)),
    ("int(12) zerofill", "bigint", extremes(32, False)),
    ("bigint", "bigint", extremes(64, True)),
    ("bigint unsigned", "numeric(20,0)", extremes(64, False)),
    ("bit(1)", "smallint", [0, 1]),
    ("bit(16)", "integer", [0, 0x3132, 0xffff]),
    ("bit(64)", "numeric(20,0)", extremes(64, False)),
    ("year", "smallint", [0, 1901, 2155]),
    ("decimal(65,30)", "numeric(65,30)", [Decimal(f"-{'9' * 35}.{'9' * 30}"), Decimal("1e-30")]),
    ("decimal(4,4)", "numeric(4,4)", [Decimal("-0.9999")]),
    ("decimal(5,0) unsigned", "numeric(5,0)", [99999]),
    ("double(10,2)", "double precision", [12345678.25]),
    ("char(5)", "text", ["a", ""]),
    ("varchar(20) collate utf8mb4_bin", "text", ["tab\t\\N \"'\r\n😀 ", "\\."]),
    ("longtext", "text", ["x" * 511, "x" * 512, "x" * 513, "é" * 300_000]),
    ("enum('z', 'a')", "text", ["z", "a", ("neither", "")]),
    ("set('z', 'a')", "text", ["z,a", ""]),
    ("binary(3)", "bytea", [(b"\xff", b"\xff\0\0")]),
    ("longblob", "bytea", [b"", bytes(range(256)) * 1000]),
    ("point", "bytea", [struct.pack("<IBIdd", 4326, 1, 1, 2.5, -48.0)]),
    ("json", "json", ['{"b": 9007199254740993,  "a": 1.10, "a": null}', "null"]),
    ("uuid", "uuid", [("123e4567-e89b-12d3-a456-426614174000", uuid.UUID("123e4567-e89b-12d3-a456-426614174000"))]),
    ("inet6", "text", ["2001:db8::1"]),
    ("date", "date", [datetime.date.min, datetime.date.max]),
    ("datetime(6)", "timestamp without time zone", [datetime.datetime(1000, 1, 1, 0, 0, 0, 1), datetime.datetime.max]),
    ("timestamp(6) null", "timestamp with time zone",
     [datetime.datetime(1970, 1, 1, 0, 0, 1, 0, UTC), datetime.datetime(2038, 1, 19, 3, 14, 7, 999999, UTC)]),
    ("time(6)", "interval", [("-838:59:59.000001", -datetime.timedelta(hours=838, minutes=59, seconds=59, microseconds=1)),
                             ("-00:00:00.5", datetime.timedelta(seconds=-0.5)), ("24:00:00", datetime.timedelta(days=1))]),
    ("int invisible", "integer", [7]),
]


def test_every_type_arrives_exactly(lab, shop):
    shop.sql(f"CREATE TABLE t (id serial PRIMARY KEY, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(TYPES))})")
    pairs = [[value if isinstance(value, tuple) else (value, value) for value in case[2]] for case in TYPES]
    for n, column in enumerate(pairs):
        shop.sql(f"INSERT INTO t (c{n}) VALUES {', '.join(['(%s)'] * len(column))}", [given for given, _ in column])
    lab.push()
    assert lab.run()[0]["rowsRejected"] == 0
    types = lab.destination.types("out.t")
    for n, (source_type, destination_type, _) in enumerate(TYPES):
        assert types[f"c{n}"] == destination_type, source_type
        value = f"c{n}::text" if destination_type == "json" else f"c{n}"
        arrived = lab.destination.column(f"SELECT {value} FROM out.t WHERE c{n} IS NOT NULL ORDER BY id")
        assert arrived == [expected for _, expected in pairs[n]], source_type


def test_floats_keep_every_bit(lab, shop):
    seeded = random.Random(1)
    singles = [1, 0x7f7fffff] + [seeded.randrange(0x7f800000) | seeded.getrandbits(1) << 31 for _ in range(2000)]
    doubles = [1, 0x7fefffffffffffff] + [seeded.randrange(0x7ff << 52) | seeded.getrandbits(1) << 63 for _ in range(2000)]
    rows = [(struct.pack(">I", single), struct.pack(">Q", double)) for single, double in zip(singles, doubles)]
    shop.sql("CREATE TABLE t (id serial PRIMARY KEY, f float, d double); INSERT INTO t (f, d) VALUES " + ", ".join(
        f"({struct.unpack('>f', f)[0]:.17e}, {struct.unpack('>d', d)[0]:.17e})" for f, d in rows))
    lab.push()
    lab.run()
    assert lab.destination.rows("SELECT float4send(f), float8send(d) FROM out.t ORDER BY id") == rows


def test_any_character_set_and_any_name_arrives_as_utf8(lab, shop):
    texts = {"latin1": "café €", "cp1251": "Привет", "sjis": "表示ソ", "gbk": "汉字", "utf16": "😀", "utf8mb3": "ñ"}
    shop.sql(f"CREATE TABLE `größe``.x` (`a``?` int PRIMARY KEY, {', '.join(f'`in_{name}` text CHARSET {name}' for name in texts)});"
             f"INSERT INTO `größe``.x` VALUES (1{', %s' * len(texts)})", list(texts.values()))
    lab.push(layouts=[{"entity": f"{shop.name}.größe`.x", "table": "t"}])
    lab.run()
    assert lab.destination.rows(f"SELECT {', '.join(f'in_{name}' for name in texts)} FROM out.t") == [tuple(texts.values())]


@pytest.mark.parametrize("cursor_type", ["datetime NOT NULL", "timestamp NULL", "date"])
def test_zero_dates_are_rejected_and_counted_before_and_after_the_first_load(lab, shop, cursor_type):
    shop.sql(f"CREATE TABLE t (id int PRIMARY KEY, updated_at {cursor_type}, born date);"
             "INSERT INTO t VALUES (1, '2020-01-01', NULL), (2, 0, NULL), (3, '2010-01-01', '2020-02-30')")
    lab.push(sync=INCREMENTAL)
    assert lab.run()[0]["rowsRejected"] == 2
    shop.sql("INSERT INTO t VALUES (4, 0, NULL), (5, '2020-01-02', '0000-00-00'), (6, '2020-01-02', NULL)")
    [poll] = lab.run()
    assert (poll["rowsRead"], poll["rowsRejected"]) == (5, 3)
    assert ids(lab, "t") == [1, 6]
    rejects = lab.destination.column("SELECT r::text FROM out._weir_rejects r")
    assert len(rejects) == 4 and sum("0000-00-00" in reject for reject in rejects) == 3


@pytest.mark.parametrize("cursor_type", ["timestamp(6) NULL", "datetime(6)"])
def test_a_poll_finds_ties_late_commits_and_nulls_under_any_server_zone(lab, shop, cursor_type):
    shop.sql(f"CREATE TABLE t (id int PRIMARY KEY, updated_at {cursor_type}, KEY (updated_at));"
             "INSERT INTO t VALUES (1, '2020-06-01 09:00'), (2, '2020-06-01 10:00:00.700001')")
    lab.push(sync={**INCREMENTAL, "write_mode": "append"})
    with shop.connect() as late:
        late.begin()
        late.query("INSERT INTO t VALUES (3, '2020-06-01 09:45:00.700001')")
        lab.run()
        assert ids(lab, "t") == [1, 2]
        late.commit()
    shop.sql("INSERT INTO t VALUES (4, '2020-06-01 10:00:00.700001'), (5, '2020-06-01 10:00:00.700002'), (6, NULL)")
    assert lab.run()[0]["rowsRead"] == 5
    assert lab.run()[0]["rowsWritten"] == 0
    assert ids(lab, "t") == [1, 2, 3, 4, 5, 6]


def test_an_integer_cursor_is_compared_exactly(lab, shop):
    high = 1 << 62
    shop.sql(f"CREATE TABLE t (id bigint unsigned PRIMARY KEY); INSERT INTO t VALUES ({high - 10001}), ({high})")
    lab.push(sync=INCREMENTAL, layouts=[{"entity": "t", "cursor": "id"}])
    lab.run()
    shop.sql(f"INSERT INTO t VALUES ({high - 10000}), ({high + 1})")
    assert lab.run()[0]["rowsRead"] == 3
    assert ids(lab, "t") == [high - 10001, high - 10000, high, high + 1]


# A key's columns, its index, and each row's values for them in terms of `seq`.
KEYS = {
    "composite": ("a bigint unsigned, b datetime(6)", "a, b DESC",
                  "18446744073709551615 - seq DIV 4, '2020-01-01' + INTERVAL seq % 4 MICROSECOND"),
    "bytes": ("a varbinary(4)", "a", "ELT(seq, x'', x'00', x'0000', x'41', x'61', x'80', x'c3', x'fe', x'ff')"),
    "caseless": ("a varchar(4) COLLATE utf8mb4_unicode_ci", "a", "ELT(seq, '', 'a', 'B', 'c', 'D', 'é', 'F', '_', '?')"),
    "beyond_unicode": ("a varchar(4) CHARSET cp1250 COLLATE cp1250_bin", "a",
                       "ELT(seq, x'41', x'80', x'81', x'82', x'83', x'88', x'90', x'98', x'ff')"),
    "enum": ("a enum('z', 'm', 'a'), b set('y', 'b')", "a, b", "1 + seq % 3, seq DIV 3"),
    "float": ("a float", "a", "seq / 10"),
    "long_text": ("a text", "a(700)", "CONCAT(REPEAT('x', 690), MD5(seq))"),
}


def test_a_read_goes_on_after_any_kind_of_key(make_weir, workspace, postgres, mariadb):
    lab, shop = Lab(make_weir("--handover-rows", 1).start(), workspace, postgres), mariadb.database()
    for name, (columns, index, values) in KEYS.items():
        shop.sql(f"CREATE TABLE `by_{name}` (id int, {columns}, PRIMARY KEY ({index}));"
                 f"INSERT INTO `by_{name}` SELECT seq, {values} FROM seq_1_to_9")
    lab.read_from("mysql", url=shop.url)
    lab.push(sync={"write_mode": "append", "batch_size": 2})
    lab.run()
    for name in KEYS:
        assert ids(lab, f"by_{name}") == list(range(1, 10)), name
        assert len(reads_of(shop, f"by_{name}")) >= 5, name


def test_a_slow_destination_gets_one_unbroken_snapshot(lab, shop):
    shop.sql("CREATE TABLE t (id int PRIMARY KEY, version int, filler text); INSERT INTO t VALUES (0, 1, '')")
    lab.push(sync=INCREMENTAL, layouts=[{"entity": "t", "cursor": "id"}])
    lab.run()
    shop.sql("INSERT INTO t SELECT seq, 1, REPEAT('x', 40000) FROM seq_1_to_1000")
    lab.destination.sql("CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS"
                        " 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';"
                        "CREATE TRIGGER stall BEFORE INSERT ON out.t EXECUTE FUNCTION stall(); SELECT pg_advisory_lock(1)")
    run = lab.weir.queue(lab.slug)
    eventually(lambda: shop.sql("SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND"
                                " command = 'Execute' AND time >= 3"), what="a read stalled past net_write_timeout")
    shop.sql("UPDATE t SET version = 2")
    lab.destination.sql("SELECT pg_advisory_unlock(1)")
    lab.weir.wait(run)
    assert lab.destination.rows("SELECT version, count(*) FROM out.t GROUP BY 1") == [(1, 1001)]
    assert len(reads_of(shop, "t")) == 2


def test_cancelling_does_not_wait_for_the_server(lab, shop):
    push_query(lab, "SELECT SLEEP(600) AS id", sync={"write_mode": "append"})
    run = lab.weir.queue(lab.slug)
    eventually(lambda: shop.sql("SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'"))
    lab.weir.cli("sync", "cancel", lab.slug)
    lab.weir.wait(run, ok=False)
    eventually(lambda: not shop.sql("SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'"))


def test_keys_and_views_are_found_and_a_broken_view_hides_nothing(lab, shop):
    shop.sql("CREATE TABLE keyed (b int, a int, u int NOT NULL UNIQUE, PRIMARY KEY (a, b));"
             "CREATE TABLE coded (loose int UNIQUE, code int NOT NULL UNIQUE); CREATE TABLE plain (a int UNIQUE);"
             "CREATE VIEW totals AS SELECT a AS id, SUM(b) AS total FROM keyed GROUP BY a; CREATE SEQUENCE numbers;"
             "CREATE TABLE gone (a int); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone;"
             "INSERT INTO keyed VALUES (1, 1, 1), (2, 1, 2), (5, 2, 3)")
    lab.read_from("mysql", url=shop.url)
    found = lab.weir.json("connection", "inspect", lab.source_name)["entities"]
    assert {entity["name"].removeprefix(f"{shop.name}."): entity["key"] for entity in found} == {
        "keyed": ["a", "b"], "coded": ["code"], "plain": [], "totals": [], "broken": []}
    lab.push(layouts=[{"entity": "totals", "primary_key": ["id"]}, {"entity": "broken", "write_mode": "append"}])
    [error] = [run["error"] for run in lab.run(ok=False) if not run["success"]]
    assert "references invalid table" in error
    assert lab.destination.rows("SELECT id, total FROM out.totals ORDER BY id") == [(1, 3), (2, 5)]


def test_a_flow_can_choose_the_database(lab, shop, mariadb):
    other = mariadb.database()
    shop.sql("CREATE TABLE t (id int PRIMARY KEY) SELECT 1 AS id")
    other.sql("CREATE TABLE t (id int PRIMARY KEY) SELECT 2 AS id")
    lab.push(source={"database": other.name})
    lab.run()
    assert ids(lab, "t") == [2]


def test_unselected_columns_are_never_read(lab, shop):
    shop.sql("CREATE TABLE t (id int PRIMARY KEY, country text, email text); INSERT INTO t VALUES (1, 'FR', 'a@b')")
    lab.push(layouts=[{"entity": "t", "exclude_columns": ["email"]}])
    lab.run()
    [read] = reads_of(shop, "t")
    assert "country" in read and "email" not in read and "email" not in lab.destination.types("out.t")


def test_a_forbidden_table_is_not_taken_for_a_dropped_one(lab, shop):
    shop.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY);"
             "CREATE USER reader IDENTIFIED BY 'p@ss/w?rd#%'; GRANT SELECT, INSERT ON t TO reader; GRANT SELECT ON other TO reader")
    lab.read_from("mysql", url=shop.url_for("reader", "p%40ss%2Fw%3Frd%23%25").replace("mysql:", "mariadb:"))
    lab.push()
    lab.run()
    shop.sql("REVOKE SELECT ON t FROM reader; DROP TABLE other")
    [run] = lab.run(ok=False)
    assert run["entity"] == f"{shop.name}.t" and "SELECT command denied" in run["error"]


@pytest.mark.parametrize("clauses", [
    "",
    "WHERE changed > '{{last_sync_value}}' ORDER BY id LIMIT {{limit}} OFFSET {{offset}}",
    "WHERE changed > {{last_sync_value}} AND id > {{keyset_value}} ORDER BY id LIMIT {{limit}};",
])
def test_a_query_is_read_incrementally(lab, shop, clauses):
    shop.sql("CREATE TABLE t (id int PRIMARY KEY, name text, changed timestamp(6) NULL);"
             "INSERT INTO t SELECT seq, 'a', '2020-01-01' + INTERVAL seq HOUR FROM seq_1_to_5")
    push_query(lab, f"SELECT id, name || '?' AS label, changed FROM t {clauses}", sync={**INCREMENTAL, "batch_size": 2},
               incremental={"tracking_column": "changed"}, conflict={"key_columns": ["id"]},
               pagination={"mode": "keyset", "keyset_column": "id"})
    lab.run()
    shop.sql("UPDATE t SET name = 'b', changed = '2020-01-01 05:00' WHERE id = 1; INSERT INTO t VALUES (6, 'c', NULL), (7, 'd', 0)")
    assert [(run["rowsRead"], run["rowsRejected"]) for run in lab.run()] == [(4, 1)]
    assert lab.destination.column("SELECT label FROM out.result ORDER BY id") == ["b?", "a?", "a?", "a?", "a?", "c?"]


def test_values_that_a_query_works_out_arrive_exactly(lab, shop):
    shop.sql("CREATE TABLE t (bits bit(9)); INSERT INTO t VALUES (300)")
    push_query(lab, "SELECT bits, COALESCE(bits, bits) AS worked_out, 1 / 8 AS share,"
                    " (SELECT GROUP_CONCAT(seq) FROM seq_1_to_4) AS list FROM t", sync={"write_mode": "append"})
    lab.run()
    assert lab.destination.rows("SELECT bits, worked_out, share, list FROM out.result") == [
        (300, 300, Decimal("0.125"), "1,2,3,4")]


def test_a_query_cannot_write_and_its_errors_hold_no_rows(lab, shop, tmp_path):
    shop.sql("CREATE TABLE t (id int, note text) ENGINE MyISAM; INSERT INTO t VALUES (1, 'private-value');"
             "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM t; RETURN 1; END;"
             "CREATE FUNCTION shout(said text) RETURNS int BEGIN SIGNAL SQLSTATE '42000' SET MESSAGE_TEXT = said; RETURN 1; END")
    for query, reason in {
        "SELECT wipe() AS id": "READ ONLY",
        f"SELECT id FROM t INTO OUTFILE '{tmp_path}/written'": "SQL syntax",
        "DELETE FROM t RETURNING id": "must be a SELECT",
        "SELECT 1; DELETE FROM t": "several statements",
        "SELECT shout(note) AS id FROM t": "error 1644",
        "SELECT id FROM missing": "doesn't exist",
    }.items():
        push_query(lab, query, sync={"write_mode": "append"})
        error = lab.run(ok=False)[0]["error"]
        assert reason in error and "private-value" not in error
    assert shop.sql("SELECT id FROM t") == [(1,)] and not (tmp_path / "written").exists()


def test_a_bad_address_or_password_is_explained_and_not_repeated(lab, shop):
    for url, reason in {
        shop.url_for("tester", "hunter2-hunter2"): "Access denied",
        shop.url_for("tester", "hunter2/hunter2"): "%2F",
        shop.url + "?password=hunter2": "takes only ssl-mode",
        shop.url + "?ssl-mode=maybe": "ssl-mode must be",
        shop.url + "_missing": "Unknown database",
    }.items():
        said = refusal(lab.weir, url)
        assert reason in said and "hunter2" not in said and PASSWORD not in said
    assert "hunter2" not in lab.weir.log()


def test_tls_is_used_and_checked_as_the_url_says(lab, shop, certificate):
    by_name = shop.url.replace("127.0.0.1", "localhost")
    for url, encrypted in {shop.url: True, f"{shop.url}?ssl-mode=disabled": False, f"{by_name}?ssl-ca={certificate}": True}.items():
        lab.read_from("mysql", url=url)
        push_query(lab, "SELECT 1 AS id, variable_value <> '' AS encrypted FROM information_schema.session_status"
                        " WHERE variable_name = 'ssl_cipher'", conflict={"key_columns": ["id"]})
        lab.run()
        assert lab.destination.column("SELECT encrypted FROM out.result") == [encrypted], url
    assert "certificate" in refusal(lab.weir, f"{by_name}?ssl-mode=verify_identity")
    assert "certificate" in refusal(lab.weir, f"{shop.url}?ssl-ca={certificate}")


@contextlib.contextmanager
def fake_server(answer):
    """A fake with no TLS that lets anyone in and gives `answer` to the first statement. Yields its URL, and a
    list that is filled with the packets it was sent."""
    received = []

    def serve(listener):
        with listener.accept()[0] as client, client.makefile("rb") as incoming, contextlib.suppress(ConnectionError):
            def send(number, payload):
                client.sendall(struct.pack("<I", len(payload) | number << 24) + payload)

            # Every capability up to authentication plugins, local files among them, but for compression and TLS.
            send(0, b"\x0a8.0.0\0" + struct.pack("<I8sxHBHHB10x", 1, b"12345678", 0xf7df, 45, 2, 0x000f, 21)
                 + b"123456789012\0mysql_native_password\0")
            replies = [b"\0\0\0\2\0\0\0", answer]
            while header := incoming.read(4):
                received.append(incoming.read(int.from_bytes(header[:3], "little")))
                if not replies:
                    break
                send(header[3] + 1, replies.pop(0))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        thread = threading.Thread(target=serve, args=[listener])
        thread.start()
        yield f"mysql://user:password@127.0.0.1:{listener.getsockname()[1]}/shop", received
        thread.join()


def test_a_request_for_a_local_file_is_refused(lab, tmp_path):
    (tmp_path / "private").write_text("private-contents")
    with fake_server(b"\xfb" + bytes(tmp_path / "private")) as (url, received):
        refusal(lab.weir, url)
    login, statement, *rest = received
    local_files = 0x80
    assert statement.startswith(b"\x03SET") and not login[0] & local_files
    assert not any(b"private-contents" in packet for packet in rest)


@pytest.mark.parametrize("mode", ["required", "verify_identity"])
def test_a_server_with_no_tls_is_refused_when_tls_is_asked_for(lab, mode):
    with fake_server(b"") as (url, received):
        assert "ssl-mode" in refusal(lab.weir, f"{url}?ssl-mode={mode}")
    assert not any(packet.startswith(b"\x03") for packet in received)
