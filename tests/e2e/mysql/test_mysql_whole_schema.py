"""A whole database, from a stock server to PostgreSQL, by the manual's commands and with no superuser on either side."""

import collections
import datetime

from harness.mysql import numbers
from harness.workspace import flow

CHANGED = "last_update timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"
LIBRARY = f"""
CREATE TABLE branch (branch_id tinyint unsigned AUTO_INCREMENT PRIMARY KEY, name char(20) NOT NULL, place geometry NOT NULL,
    opens time, {CHANGED}, SPATIAL KEY (place));
CREATE TABLE author (author_id smallint unsigned AUTO_INCREMENT PRIMARY KEY, name varchar(45) CHARSET latin1 NOT NULL,
    code varchar(8) CHARSET ascii COLLATE ascii_bin, portrait blob, living boolean DEFAULT TRUE, {CHANGED});
CREATE TABLE book (book_id mediumint unsigned AUTO_INCREMENT PRIMARY KEY, title varchar(128) NOT NULL, blurb text, printed year,
    price decimal(5, 2) NOT NULL, binding enum('paper', 'cloth', 'e-book'), extras set('Maps', 'Large print', 'Index'), {CHANGED});
CREATE TABLE book_author (book_id mediumint unsigned, author_id smallint unsigned, {CHANGED}, PRIMARY KEY (book_id, author_id),
    FOREIGN KEY (book_id) REFERENCES book (book_id), FOREIGN KEY (author_id) REFERENCES author (author_id));
CREATE TABLE book_text (book_id mediumint PRIMARY KEY, blurb text, FULLTEXT KEY (blurb));
CREATE TABLE `order` (id int AUTO_INCREMENT PRIMARY KEY, book_id mediumint unsigned NOT NULL, `from` datetime NOT NULL, `to` datetime,
    {CHANGED}, UNIQUE (`from`, book_id), KEY (last_update));
CREATE TABLE fine (id int PRIMARY KEY, amount decimal(4, 2), {CHANGED});
CREATE TRIGGER index_book AFTER INSERT ON book FOR EACH ROW INSERT INTO book_text VALUES (new.book_id, new.blurb);
CREATE VIEW book_list AS SELECT book_id, title AS `full title`, SUM(price) AS total, GROUP_CONCAT(name ORDER BY name) AS authors
    FROM book JOIN book_author USING (book_id) JOIN author USING (author_id) GROUP BY book_id, title;

INSERT INTO branch (name, place, opens) VALUES ('Harbour', POINT(2.5, 48), '09:30'), ('Hill', POINT(0, 0), NULL);
INSERT INTO author (name, code, portrait, living) SELECT CONCAT('Zoë Nº', n), IF(n % 2, 'a?', NULL), UNHEX(SHA2(n, 256)), n % 2 FROM {numbers(10)};
INSERT INTO book (title, blurb, printed, price, binding, extras)
    SELECT CONCAT('Tome ', n, ' 📚'), REPEAT('word ', n), 1950 + n, n / 4, 1 + n % 3, n % 8 FROM {numbers(60)};
INSERT INTO book_author (book_id, author_id) SELECT book_id, author_id FROM book, author WHERE book_id % author_id = 0;
INSERT INTO `order` (book_id, `from`, `to`, last_update)
    SELECT 1 + n % 9, '2020-01-01' + INTERVAL n HOUR, IF(n % 5, '2021-01-01', NULL), '2021-01-01' + INTERVAL n HOUR FROM {numbers(900)}
"""
TABLES = ["branch", "author", "book", "book_author", "book_text", "order", "fine"]


def without_zone(value):
    return value.astimezone(datetime.timezone.utc).replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def assert_equal(source, destination):
    """Through each database's own Python driver."""
    for table in [*TABLES, "book_list"]:
        names = [row[0] for row in source.sql(f"SHOW COLUMNS FROM `{table}`")]
        columns = ", ".join(f'"{name}"' for name in names)
        arrived = [tuple(map(without_zone, row)) for row in destination.rows(f'SELECT {columns} FROM library."{table}"')]
        assert collections.Counter(arrived) == collections.Counter(source.sql(f"SELECT * FROM `{table}`")), table


def test_a_whole_database_arrives_and_stays_equal(weir, workspace, postgres, server):
    source, destination = server.database(), postgres.database("warehouse")
    source.sql(LIBRARY)
    role = f"{destination.name}_loader"
    destination.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'loader-password'; GRANT CREATE ON DATABASE {destination.name} TO {role}")
    weir.cli("connection", "add", "library-db", "--connector", "mysql", "--set", "read_only=true", stdin=source.url + "\n")
    weir.cli("connection", "add", "warehouse", "--connector", "postgres", stdin=postgres.url(destination.name, role, "loader-password") + "\n")
    ends = {"connection_id": "library-db"}, {"connection_id": "warehouse", "table": {"schema": "library"}}
    layouts = [{"entity": table} for table in TABLES] + [{"entity": "book_list", "primary_key": ["book_id"]}]
    workspace.push({"flows/library.yml": flow(*ends, sync={"mode": "incremental"}, layouts=layouts)})
    weir.cli("apply")
    weir.cli("sync", "run", "library", "--wait")
    assert_equal(source, destination)

    source.sql("UPDATE `order` SET `to` = '2022-02-02' WHERE id = 5; UPDATE author SET name = 'Renée' WHERE author_id = 1;"
               "INSERT INTO book (title, blurb, price) VALUES ('New', 'fresh', 1); INSERT INTO fine (id, amount) VALUES (1, 0.5)")
    read = {run["entity"]: run["rowsRead"] for run in weir.run("library")}
    assert read[f"{source.name}.order"] == 2
    assert_equal(source, destination)
    assert "No differences" in weir.cli("sync", "verify", "library").output
