"""These need a Postgres in which they can make a database. DATABASE_URL names it."""

import json
import os
import subprocess
import sys

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import postgres

SCHEMA = """
    CREATE TABLE orders (id serial PRIMARY KEY, total int, note text);
    INSERT INTO orders (total) SELECT generate_series(1, 4210);
    CREATE TABLE tags (id int); INSERT INTO tags VALUES (1), (1), (2);
    CREATE TABLE "Odd ""name" (id int); INSERT INTO "Odd ""name" VALUES (1);
    CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1);
    CREATE TABLE posts (author int REFERENCES users ON DELETE CASCADE);
    CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
    CREATE FUNCTION liar() RETURNS int LANGUAGE sql STABLE AS 'SELECT wipe()';
    CREATE FUNCTION tidy(orders) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
    CREATE FUNCTION both_of(int, int) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
    CREATE OPERATOR ### (FUNCTION = both_of, LEFTARG = int, RIGHTARG = int);
    CREATE VIEW large AS SELECT * FROM orders WHERE total > 4000;
    CREATE VIEW trap AS SELECT wipe(); CREATE VIEW hidden_trap AS SELECT * FROM trap;
    CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER noting BEFORE UPDATE ON tags FOR EACH ROW EXECUTE FUNCTION noted();
"""
STATE = "SELECT (SELECT last_value FROM orders_id_seq), count(*), sum(total) FROM orders"


@pytest.fixture(scope="module")
def url():
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as server:
        server.execute("CREATE DATABASE resolver_tests")
        url = make_conninfo(os.environ["DATABASE_URL"], dbname="resolver_tests")
        with psycopg.connect(url) as connection:
            connection.execute(SCHEMA)
        yield url
        server.execute("DROP DATABASE resolver_tests")


@pytest.fixture
def judge(url):
    with psycopg.connect(url) as connection:
        connection.read_only = True
        yield lambda sql: postgres.judge(sql, postgres.Database(connection), 100)
        connection.rollback()
        assert connection.execute(STATE).fetchone() == (4210, 4210, 4210 * 4211 // 2)


@pytest.mark.parametrize(
    "sql",
    [
        "select * from orders; -- delete from orders",
        "with big as (select * from orders where total > 9) select count(*), now(), random() from big",
        "select 'drop table orders', o.note || 'x' from large o",
        "select table_name, pg_total_relation_size('orders') from information_schema.tables",
        "explain analyze select 1",
        "show server_version",
        "table orders",
    ],
)
def test_a_plain_read_is_allowed(judge, sql):
    assert judge(sql) == {"action": "allow"}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("delete from orders where id = 1 returning *", "Delete 1 row from orders?"),
        ("UPDATE orders o SET note = '100%s' WHERE o.total <= 100 AND 'a' LIKE '%'", "Update 100 rows in orders?"),
        ("delete from orders using tags where orders.id = tags.id", "Delete 2 rows from orders?"),
        ("with few as (select 1 id) update orders set total = 0 from few where few.id = orders.id", "Update 1 row in"),
        ("insert into orders values (default, 1), (default, 2)", "Insert 2 rows into orders?"),
        ("insert into orders default values", "Insert 1 row into orders?"),
        ("insert into orders (total) select id from tags", "Insert 3 rows into orders?"),
        ("delete from tags where id = 9", "Delete 0 rows from tags?"),
        ('delete from "Odd ""name" where id = 1', 'Delete 1 row from Odd "name?'),
    ],
)
def test_a_small_write_is_counted_and_left_to_the_rule(judge, sql, message):
    said = judge(sql)
    assert said["message"].startswith(message) and "action" not in said


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select * into backup from orders", "creates a table"),
        ("delete from orders -- where id=1", "Delete 4,210 rows from orders? It has no WHERE."),
        ("update orders set total = 0 where id = 1 or total > 0", "Update 4,210 rows"),
        ("with orders as (select 1 id) delete from orders where id > 0", "Delete 4,210 rows"),
        ("insert into tags select generate_series(1, 101)", "Insert 101 rows"),
        ("with gone as (delete from orders returning *) select * from gone", "write inside"),
        ("explain analyze delete from orders", "not a SELECT"),
        ("drop table orders", "not a SELECT"),
        ("merge into orders using tags on true when matched then delete", "not a SELECT"),
        ("select 1; delete from orders", "2 statements"),
        ("", "0 statements"),
        ("selec 1", "cannot be parsed"),
        ("select 1\0; drop table orders", "no statement"),
        (None, "no statement"),
        ("select * from orders for update", "locks"),
        ("select nextval('orders_id_seq')", "calls nextval"),
        ("select * from pg_terminate_backend(0)", "calls pg_terminate_backend"),
        ("select (0).pg_sleep", "calls pg_sleep"),
        ("select liar()", "calls liar"),
        ("select o.tidy from orders o", "calls tidy"),
        ("select 1 ### 2", "calls both_of"),
        ("select * from hidden_trap", "calls wipe"),
        ("delete from tags where id = wipe()", "calls wipe"),
        ("delete from users where id = 1", "sets off changes in posts"),
        ("update tags set id = 3 where id = 2", "sets off the trigger noting"),
        ("delete from large where id = 1", "plain table"),
        ("delete from orders where nonesuch = 1", "UndefinedColumn"),
        ("delete from orders where current of c", "could not be counted"),
    ],
)
def test_all_else_goes_to_reviewers(judge, sql, message):
    said = judge(sql)
    assert said["action"] == "review" and message in said["message"]


def run(url, arguments, *flags):
    call, environment = json.dumps({"arguments": arguments}), os.environ | {"DATABASE_URL": url}
    command = [sys.executable, postgres.__file__, *flags]
    return subprocess.run(command, input=call, env=environment, capture_output=True, text=True, check=False)


def test_the_program_takes_its_flags_and_shows_the_statement_without_comments(url):
    said = json.loads(run(url, {"q": "delete from tags /* not */ where id = 1"}, "--argument=q", "--limit=1").stdout)
    assert said["action"] == "review" and said["preview"].endswith("DELETE FROM tags\nWHERE id = 1")
    assert json.loads(run(url, {"sql": "select 1", "SQL": "drop table orders"}).stdout)["action"] == "review"


def test_a_count_that_is_held_up_goes_to_reviewers_and_a_database_that_is_down_fails(url):
    with psycopg.connect(url) as other:
        other.execute("LOCK tags")
        assert "in time" in run(url, {"sql": "delete from tags where id = 1"}, "--seconds=0.3").stdout
    done = run(make_conninfo(url, dbname="nonesuch"), {"sql": "select 1"})
    assert (done.returncode, done.stdout) == (1, "")
