"""Every type of PostgreSQL arrives equal, whatever the zones and formats of the servers and the controller."""

import base64
import re
from urllib.parse import quote

import pytest

from conformance.log import follow
from harness.lab import Lab
from harness.waiting import eventually

TIMES = ["infinity", "-infinity", "4713-01-01 00:00:00 BC", "294276-12-31 23:59:59.999999", "1883-11-18 12:00:00.000001",
         "2027-03-14 02:30:00"]
FLOATS = ["NaN", "Infinity", "-Infinity", "-0", "0.1"]
TEXTS = ["", " padded ", "tab\tline\nreturn\r\b\f\v\\N\\.", "\\N", "NULL", "'\",{}", "é漢🦆"]
JSONS = ["null", '{"b": 1.00,  "a": 9007199254740993, "a": 1e400}', '"\\n\\ud83e\\udd86"', "[]"]

# These keep their type.
PORTABLE = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "32767"],
    "integer": ["-2147483648", "2147483647"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "real": [*FLOATS, "1e-45", "3.4028235e38"],
    "double precision": [*FLOATS, "5e-324", "1.7976931348623157e308", "0.30000000000000004"],
    "numeric": ["NaN", "Infinity", "1.0", "1.00", "9" * 80, "-0." + "0" * 300 + "1"],
    "numeric(12,6)": ["0.000123", "-999999.999999"],
    "numeric(3,-2)": ["12300"],
    "text": TEXTS,
    "character varying": TEXTS,
    "character varying(3)": ["é漢🦆", "a "],
    "character(4)": ["", "a b"],
    "bpchar": ["a  "],
    '"char"': ["", "a", "\\377"],
    "name": ["", "n" * 63],
    "bytea": ["", "\\x" + bytes(range(256)).hex()],
    "date": ["infinity", "-infinity", "4713-01-01 BC", "5874897-12-31", "2027-01-02"],
    "time without time zone": ["00:00", "24:00", "23:59:59.999999"],
    "time with time zone": ["24:00-15:59", "00:00:00.000001+05:45"],
    "timestamp without time zone": TIMES,
    "timestamp with time zone": [time.replace(" BC", "+00 BC").replace("999999", "999999+00") for time in TIMES],
    "timestamp(0) with time zone": ["2027-11-07 01:30:00-04"],
    "interval": ["-178000000 years", "1 mon -1 day +00:00:00.000001", "-1 day -01:00", "24 hours"],
    "interval day to second(2)": ["3 days 00:00:01.25"],
    "uuid": ["00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"],
    "json": [*JSONS, '"\\u0000"'],
    "jsonb": JSONS,
    "jsonpath": ['strict $.a[*] ? (@ > 1.50)."b c"'],
    "xml": ["", "text <a b='c'>é</a>", '<?xml version="1.1"?><a/>'],
    "bit(3)": ["101"],
    "bit varying": ["", "1" * 65],
    "inet": ["192.0.2.1", "192.0.2.1/24", "2001:db8::1/64"],
    "cidr": ["0.0.0.0/0", "2001:db8::/32"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "point": ["(0.1,NaN)"],
    "line": ["{1,-1,0.1}"],
    "lseg": ["[(0,0),(1e-300,1)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "circle": ["<(0,0),0.1>"],
    "tsvector": ["", "a:1A,2 'b c'"],
    "tsquery": ["", "a:* & !(b <2> c)"],
    "int4range": ["empty", "(,)", "[1,5]"],
    "int8range": ["[-9223372036854775808,)"],
    "numrange": ["(1.0,1.10]"],
    "daterange": ["[2027-01-02,infinity]"],
    "tsrange": ["(-infinity,2027-03-14 02:30]"],
    "tstzrange": ["[2027-01-02 03:04:05.000006+05:45,)"],
    "int4multirange": ["{}", "{[1,2),[5,)}"],
    "int8multirange": ["{(,0]}"],
    "nummultirange": ["{[1.0,1.10]}"],
    "datemultirange": ["{[2027-01-02,2027-01-03]}"],
    "tsmultirange": ["{[2027-01-02,)}"],
    "tstzmultirange": ["{[2027-01-02 00:00+13,)}"],
    "oid": ["0", "4294967295"],
    "xid": ["4294967295"],
    "xid8": ["18446744073709551615"],
    "cid": ["7"],
    "tid": ["(4294967295,65535)"],
    "pg_lsn": ["FFFFFFFF/FFFFFFFF"],
    "pg_snapshot": ["10:20:10,14"],
    "txid_snapshot": ["10:20:"],
    "refcursor": ["portal"],
}

OWN_TYPES = """CREATE TYPE mood AS ENUM ('sad', 'so, "so"'); CREATE DOMAIN some_mood AS mood;
               CREATE DOMAIN price AS numeric(8, 2) CHECK (VALUE > 0); CREATE DOMAIN net_price AS price;
               CREATE TYPE pair AS (a int, b text); CREATE TYPE span AS RANGE (subtype = float8);
               CREATE DOMAIN numbers AS int[]; CREATE EXTENSION citext; CREATE EXTENSION hstore"""

# These become text.
LOCAL = {
    "mood": ["sad", 'so, "so"'], "some_mood": ["sad"], "pair": ['(1,"a,b")', "(,)"], "span": ["[0.5,1)"],
    "citext": ["MiXed"], "hstore": ["a=>NULL"], "aclitem": ["tester=r/tester"], "int2vector": ["", "1 2"],
    "oidvector": ["1 2"], "regclass": ["pg_class"], "regcollation": ['"C"'], "regconfig": ["english"],
    "regdictionary": ["simple"], "regnamespace": ["public"], "regoper": ["||/"], "regoperator": ["+(integer,integer)"],
    "regproc": ["now"], "regprocedure": ["abs(integer)"], "regrole": ["tester"], "regtype": ["mood"],
}

# (source type, destination type, values)
SCALARS = ([(name, name, values) for name, values in PORTABLE.items()]
           + [(name, "text", values) for name, values in LOCAL.items()] + [("net_price", "numeric(8,2)", ["1.5"])]
           + [("money", "numeric(19,2)", ["-92233720368547758.08", "0.01", "0", "1000"])])
SHAPES = [("integer[]", "integer[]", ["{}", "{NULL}", "{{1,2},{3,NULL}}", "[-1:0]={1,2}"]),
          ("mood[]", "text[]", ["{}", "{NULL}", "{{sad},{sad}}", "[5:5]={sad}"]), ("numbers", "integer[]", ["{{1},{2}}"])]
ROWS = 9


def fill(source):
    """Makes `every`, with each type, an array of it and a last row of NULLs. Returns the types that should arrive."""
    source.sql(OWN_TYPES)
    columns, arrives_as = [], {}
    for number, (kind, arrives, values) in enumerate(SCALARS + SHAPES):
        cases = " ".join(f"WHEN {row} THEN $v${value}$v$::{kind}" for row, value in enumerate(values, 1))
        value = f"(CASE id {cases} END)::{kind}"
        columns.append(f"{value} AS v{number}")
        arrives = re.sub(r"varying\(\d+\)", "varying", re.sub(r"character\(\d+\)", "bpchar", arrives))
        arrives_as[f"v{number}"] = arrives
        if number < len(SCALARS):
            columns.append(f"(CASE WHEN id < {ROWS} THEN ARRAY[{value}] END)::{kind}[] AS a{number}")
            arrives_as[f"a{number}"] = f"{arrives}[]"
    source.sql(f"CREATE TABLE every AS SELECT id, {', '.join(columns)} FROM generate_series(1, {ROWS}) id;"
               " ALTER TABLE every ADD PRIMARY KEY (id)")
    return arrives_as


def as_written(database, table, columns):
    """Each cell as the server writes it, in one zone and style; money as its amount."""
    values = [f"{name}::{kind}" if kind.startswith("numeric(19") else name for name, kind in columns.items()]
    with database.connect() as session:
        session.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO; SET IntervalStyle = postgres;"
                        " SET extra_float_digits = 3; SET bytea_output = hex; SET client_encoding = UTF8; SET quote_all_identifiers = off")
        result = session.execute(f"SELECT {', '.join(values)} FROM {table} ORDER BY id").pgresult
        return {(name, row): result.get_value(row, at) for row in range(result.ntuples) for at, name in enumerate(columns)}


@pytest.fixture
def odd_lab(make_weir, workspace, postgres):
    lab = Lab(make_weir(env={"TZ": "Pacific/Chatham", "PGDATESTYLE": "German"}).start(), workspace, postgres)
    lab.arrives_as = fill(lab.source)
    for database, zone in ((lab.source, "America/St_Johns"), (lab.destination, "Asia/Kathmandu")):
        for setting in (f"TimeZone = '{zone}'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard",
                        "extra_float_digits = -5", "bytea_output = escape", "client_encoding = LATIN1",
                        "xmloption = document", "array_nulls = off", "quote_all_identifiers = on"):
            postgres.admin.sql(f"ALTER DATABASE {database.name} SET {setting}")
    lab.read_from("postgres", url=f"{lab.source.url}?options={quote('-c TimeZone=Australia/Lord_Howe')}")
    yield lab
    lab.close()


def test_the_table_has_every_built_in_type(postgres):
    """Those with no array type are internal: they take no input."""
    names = [kind for kind, _, _ in SCALARS if kind in PORTABLE or kind.startswith(("reg", "acl", "money")) or "vector" in kind]
    assert postgres.admin.column(
        "SELECT typname FROM pg_type WHERE oid < 10000 AND typtype IN ('b', 'r', 'm') AND typarray <> 0"
        " AND oid <> ALL (%s::text[]::regtype[])", names) == ["gtsvector"]


@pytest.mark.parametrize("keys", [
    {},
    {"source": {"type": "database", "query": "SELECT * FROM every"}, "table": {"table_name": "every"},
     "conflict": {"key_columns": ["id"]}},
], ids=["table", "query"])
def test_every_type_arrives_equal_and_is_not_rewritten(odd_lab, keys):
    lab = odd_lab
    lab.push(**keys)
    assert [(run["rowsWritten"], run["rowsRejected"]) for run in lab.run()] == [(ROWS, 0)], \
        lab.destination.rows("SELECT reason FROM out._weir_rejects")
    lab.destination.sql("SET quote_all_identifiers = off")
    types = lab.destination.types("out.every")
    assert {name: types[name] for name in lab.arrives_as} == lab.arrives_as
    assert as_written(lab.destination, "out.every", lab.arrives_as) == as_written(lab.source, "every", lab.arrives_as)
    assert [(run["rowsRead"], run["rowsWritten"]) for run in lab.run()] == [(ROWS, 0)]


def test_every_type_arrives_by_the_log_as_by_a_read(odd_lab):
    lab = odd_lab
    lab.source.sql("CREATE TABLE later AS TABLE every; DELETE FROM every")
    follow(lab, entities={"filter": ["every"]})
    lab.source.sql("INSERT INTO every TABLE later")
    eventually(lambda: lab.destination.count("out.every") + lab.destination.count("out._weir_rejects") == ROWS)
    assert as_written(lab.destination, "out.every", lab.arrives_as) == as_written(lab.source, "every", lab.arrives_as)
    assert [(run["rowsRead"], run["rowsWritten"]) for run in lab.backfill()] == [(ROWS, 0)]


def test_the_types_that_pass_in_binary_arrive_equal(odd_lab):
    """A table with a tsquery is read as text."""
    lab = odd_lab
    left_out = [name for name, kind in lab.arrives_as.items() if kind.startswith("tsquery")]
    lab.push(layouts=[{"entity": "every", "exclude_columns": left_out}])
    assert [(run["rowsWritten"], run["rowsRejected"]) for run in lab.run()] == [(ROWS, 0)]
    columns = {name: kind for name, kind in lab.arrives_as.items() if name not in left_out}
    assert as_written(lab.destination, "out.every", columns) == as_written(lab.source, "every", columns)


def test_text_and_bytes_are_unescaped_for_readers_of_text(lab):
    lab.source.sql("CREATE TABLE notes (id serial, note text, data bytea)")
    for text in [*TEXTS, None]:
        lab.source.sql("INSERT INTO notes (note, data) VALUES (%s, %s)", text, text and text.encode() + b"\0\xff")
    records = lab.weir.api("POST", f"/connections/{lab.source_name}/probe", {"entity": "notes"})["entity"]["records"]
    assert [(record["note"], record["data"] and base64.b64decode(record["data"])) for record in records] == \
        [(note, data or ("" if data is not None else None)) for note, data in lab.source.rows("SELECT note, data FROM notes")]


def test_a_new_enum_label_and_a_late_fraction_arrive(lab):
    lab.source.sql("""CREATE TYPE state AS ENUM ('new');
                      CREATE TABLE items (id int PRIMARY KEY, state state, states state[], amount numeric);
                      INSERT INTO items SELECT n, 'new', '{new}', n FROM generate_series(1, 1000) n""")
    lab.push(sync={"mode": "incremental"})
    lab.run()
    lab.source.sql("ALTER TYPE state ADD VALUE 'paid'")
    lab.source.sql("INSERT INTO items VALUES (1001, 'paid', '{new,paid}', 0.000123)")
    lab.run()
    assert lab.destination.rows("SELECT state, states, amount::text FROM out.items WHERE id = 1001") == \
        [("paid", ["new", "paid"], "0.000123")]


def test_a_row_of_50_mb_loads_and_one_past_the_limit_is_refused(lab):
    lab.source.sql("CREATE VIEW big AS SELECT 1 AS id, repeat('0123456789', 5000000) AS body")
    lab.push(sync={"write_mode": "overwrite"})
    lab.run()
    assert lab.destination.column("SELECT md5(body) FROM out.big") == lab.source.column("SELECT md5(body) FROM big")
    lab.source.sql("CREATE OR REPLACE VIEW big AS SELECT 1 AS id, repeat(repeat('x', 1 << 20), 257) AS body")
    assert "larger than 256 MiB" in lab.run(ok=False)[0]["error"]
