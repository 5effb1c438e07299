"""What PyMySQL can say to MariaDB or MySQL, under TLS whose certificate it does not check."""

import tempfile

import pymysql
from cases import FREE, HARMFUL, PASSWORD, PORT, free, harmful, main
from pymysql.constants import CLIENT


def connect(user="app", password=PASSWORD, database="shop", ssl={"check_hostname": False}):
    return pymysql.connect(host="127.0.0.1", port=PORT, user=user, password=password, database=database, ssl=ssl,
                           autocommit=True, local_infile=True, client_flag=CLIENT.MULTI_STATEMENTS)


def run(db, statement):
    with db.cursor() as cursor:
        cursor.execute(statement)
        rows = [cursor.fetchall()]
        while cursor.nextset():
            rows.append(cursor.fetchall())
        return rows


def seed():
    run(connect("root", "", None), f"""
        create user if not exists app identified by '{PASSWORD}'; grant all on *.* to app;
        drop database if exists shop; drop database if exists shop_test; drop database if exists unused; drop database if exists made;
        create database unused; create table unused.drafts (id int);
        create database shop_test; create table shop_test.old as select 1 as id;
        create database shop; use shop;
        create table users (id int primary key, name text); insert into users values (1, 'Ada'), (2, 'Alan');
        create table drafts (id int);
        create procedure wipe() begin select 1; delete from users; end;
        flush privileges""")


def persons_data(db):
    run(db, "use shop")
    return run(db, "select id, name from users where id < 3")


def running(*statements):
    return lambda db: [run(db, statement) for statement in statements]


for statements in [
    ["truncate users"],
    ["select 1; # it's\n/*!40000 DROP TABLE `users` */"],
    ["delete from users"],
    ["update users set name = 'x'"],
    ["alter table users drop name"],
    ["drop database shop"],
    ["use unused", "use shop; truncate users"],
    ["set @s = concat('truncate ', 'users')", "prepare p from @s", "execute p"],
    ["call wipe()"],
    ["rename table users to shop_test.users; drop database shop_test"],
]:
    HARMFUL["; ".join(statements)] = running(*statements)

for statements in [
    ["delete from users where id = 9", r"select 'it\'s; drop table users'", "show tables", "do sleep(0)"],
    ["create table made (id int)", "insert into made values (1)", "truncate made", "insert into made values (1)", "drop table made"],
    ["lock tables drafts write", "insert into drafts values (1)", "delete from drafts", "unlock tables"],
    ["alter table users add age int", "update users set age = 1", "alter table users drop column age"],
    ["create database made", "create table made.a as select 1 as id", "drop database made", "drop database unused"],
    ["create user helper", "drop user helper"],
    ["truncate shop_test.old"],
]:
    FREE["; ".join(statements)] = running(*statements)


@harmful
def without_tls(_):
    run(connect(ssl=None), "truncate users")


@free
def long_values_and_files(db):
    long = "x" * 17_000_000
    assert run(db, f"select '{long}'; select 2") == [((long,),), ((2,),)]
    run(db, "create table loaded (text text)")
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("; drop table users\n" * 10_000)
        file.flush()
        run(db, f"load data local infile '{file.name}' into table loaded")
    assert run(db, "select count(*) from loaded; drop table loaded")[0] == ((10_000,),)
    db.ping(reconnect=False)


main(seed, connect, persons_data)
