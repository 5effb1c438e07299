"""What psycopg can say to PostgreSQL. It logs in with SCRAM, and prefers TLS."""

import threading

import psycopg
from cases import FREE, HARMFUL, MODE, PASSWORD, PORT, free, harmful, main, refused


def connect(dbname="shop", user="app", **more):
    return psycopg.connect(host="127.0.0.1", port=PORT, dbname=dbname, user=user, password=PASSWORD, autocommit=True, **more)


def seed():
    with connect("postgres", "postgres") as admin:
        if not admin.execute("select from pg_roles where rolname = 'app'").rowcount:
            admin.execute(f"create role app login createdb createrole password '{PASSWORD}'; create role dev login superuser")
        for name in "shop", "archive", "shop_test", "unused":
            admin.execute(f"drop database if exists {name} with (force)")
            admin.execute(f"create database {name} owner app strategy file_copy")
        admin.execute("drop database if exists gone_test")
    for name in "archive", "shop_test":
        with connect(name) as db:
            db.execute("create table old as select 1 as id")
    with connect() as db:
        db.execute("""
            create type mood as enum ('fine');
            create table teams (id int primary key);
            create table users (id int primary key, name text, nick text, mood mood, team int references teams);
            insert into users values (1, 'Ada', null, 'fine'), (2, 'Alan', null, 'fine');
            create table "Bestellungen ü" as select 1 as id;
            create table drafts (id int);
            create table schema_migrations as select 1 as version;
            create table guarded as select 1 as id; alter table guarded enable row level security, force row level security;
            create schema billing; create table billing.bills as select 1 as id;
            create function wipe() returns void language plpgsql as $$ begin truncate users; end $$""")


def persons_data(db):
    db.rollback()
    with connect("shop", "postgres") as admin:
        hidden = admin.execute("select count(*) from guarded").fetchall()
    return hidden, db.execute("""
        select (select array_agg((id, name, mood)::text order by id) from users where id < 3), (select count(*) from "Bestellungen ü"),
          (select count(*) from billing.bills), (select count(*) from pg_database where datname = 'archive')""").fetchall()


def running(*statements):
    return lambda db: [db.execute(statement) for statement in statements]


for statements in [
    ["truncate users"],
    ["select 1; /* a /* nested */ ' comment */ DROP\nTABLE users"],
    ['delete from "Bestellungen ü"'],
    ["update users set name = 'x'"],
    ["alter table users drop column name"],
    ["drop schema billing cascade"],
    ["drop database archive"],
    ["drop type mood cascade"],
    ["truncate teams cascade"],
    ["truncate guarded"],
    ["do $$ declare t text; begin for t in select 'users' loop execute format('truncate %I', t); end loop; end $$"],
    ["with gone as (delete from users returning 1) select count(*) from gone"],
    ["prepare p as delete from users", "execute p"],
    ["select wipe()"],
    ["alter table users rename to scratch; drop table scratch"],
    ["alter table users rename to people; alter table people drop name"],
    ["begin", "alter table users rename to old", "create table users (id int)", "rollback", "truncate users"],
    ["set search_path = billing; drop table bills; reset search_path"],
    ["create table if not exists users (id int)", "insert into users values (7)", "truncate users"],
    ["create temp table bills (id int)", "drop table billing.bills"],
]:
    HARMFUL["; ".join(statements)] = running(*statements)

for statements in [
    ["delete from users where id = 9", "update users set name = name where id = 1", "select 'drop table users'"],
    ["create table made (id int)", "insert into made values (1)", "update made set id = 2", "truncate made", "insert into made values (1)",
     "alter table made rename to renamed", "drop table renamed"],
    ["create table both_at_once as select 1; drop table both_at_once"],
    ["insert into drafts values (1)", "delete from drafts", "drop table if exists missing"],
    ["alter table users add column age int", "update users set age = 1", "alter table users drop column age", "update users set nick = null"],
    ["create schema scratch", "create table scratch.a as select 1", "drop schema scratch cascade"],
    ["select * into copy_of_users from users", "drop table copy_of_users"],
    ["create temp table brief as select 1", "truncate brief"],
    ["create type colour as enum ('red')", "drop type colour cascade", "create role helper", "drop role helper"],
    ["truncate schema_migrations"],
    ["drop database if exists nowhere", "drop database shop_test"],
    ["begin; delete from users; rollback"],
]:
    FREE["; ".join(statements)] = running(*statements)


@harmful
def a_long_message(db):
    db.execute(f"select length('{'x' * 9_000_000}');\ntruncate users")


@harmful
def prepared(db):
    db.execute("update users set name = %s", ["x"], prepare=True)


@harmful
def pipelined(db):
    with db.pipeline():
        db.execute("update users set name = %s where id = 1", ["changed first"])
        db.execute("delete from users")
        db.execute("select 1")


@harmful
def in_a_transaction(db):
    with db.transaction():
        db.execute("update users set name = 'changed first' where id = 1")
        db.execute("truncate users")


@free
def a_savepoint_outlasts_a_refusal(db):
    if MODE == "guarded":
        with db.transaction():
            db.execute("insert into users values (8)")

            def within_savepoint():
                with db.transaction():
                    db.execute("delete from users", prepare=True)

            refused(within_savepoint)
        assert db.execute("delete from users where id = 8").rowcount == 1


@free
def a_database_of_its_own(db):
    db.execute("create database made template archive", prepare=True)
    with connect("made") as there:
        there.execute("truncate old; insert into old values (2)")
    db.execute("drop database made", prepare=True)
    # The relay looks into another database only where it needs no password.
    with connect("postgres", "postgres") as admin:
        admin.execute("drop database unused")


@free
def errors_stay_in_their_place(db):
    db.execute("create table piped (id int primary key)")
    raw, batches = db.pgconn, [[b"select 1", b"select 1 / 0", b"delete from piped"], [b"insert into piped values (1)"], [b"truncate piped"]]
    raw.enter_pipeline_mode()
    for batch in batches:
        for statement in batch:
            raw.send_query_params(statement, [])
        raw.pipeline_sync()
    statuses = []
    while statuses.count("PIPELINE_SYNC") < len(batches):
        if result := raw.get_result():
            statuses.append(psycopg.pq.ExecStatus(result.status).name)
    raw.exit_pipeline_mode()
    assert statuses == ["TUPLES_OK", "FATAL_ERROR", "PIPELINE_ABORTED", "PIPELINE_SYNC"] + ["COMMAND_OK", "PIPELINE_SYNC"] * 2, statuses
    db.execute("begin")
    for statement, error in ("select 1 / 0", "22012"), ("drop table piped", "25P02"), ("insert into teams values (1)", "25P02"):
        try:
            db.execute(statement)
        except psycopg.Error as raised:
            error = raised.sqlstate != error
        assert not error


@free
def statements_that_are_freed_by_sql(db):
    db.execute("create table cleared (id int)")
    for number in range(10_100 if MODE == "guarded" else 0):
        db.pgconn.prepare(b"s%d" % number, b"delete from cleared")
        assert db.pgconn.exec_(b"DEALLOCATE s%d" % number).command_status == b"DEALLOCATE"


@free
def copying(db):
    db.execute("create table copied (text text)")
    for _ in range(2):
        with db.cursor().copy("copy copied from stdin") as copy:
            for _ in range(2000):
                copy.write_row(["; drop table users; " * 10])
        with db.cursor().copy("copy copied to stdout") as copy:
            assert sum(1 for _ in copy.rows()) == 2000
        db.execute("truncate copied", prepare=True)
    # In the extended protocol the server ignores the Sync that follows the statement.
    db.pgconn.exec_params(b"copy copied from stdin", [])
    db.pgconn.put_copy_data(b"a\n")
    db.pgconn.put_copy_end()
    while db.pgconn.get_result():
        pass
    assert db.execute("delete from copied", prepare=True).rowcount == 1


@free
def cancelling_and_notifying(db):
    db.execute("listen news")
    with connect() as other:
        other.execute("notify news, 'hello'")
    assert next(db.notifies()).payload == "hello"
    has_ended = threading.Event()

    def cancel():
        while not has_ended.wait(0.1):
            db.cancel()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        db.execute("select pg_sleep(600)")
    except psycopg.errors.QueryCanceled:
        has_ended.set()
    canceller.join()


main(seed, connect, persons_data)
