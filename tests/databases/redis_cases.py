"""What redis-py can say to Redis."""

import socket

import redis
from cases import FREE, HARMFUL, PASSWORD, PORT, free, harmful, main


def connect(db=0):
    return redis.Redis(port=PORT, db=db, username="app", password=PASSWORD, single_connection_client=True)


def seed():
    admin = redis.Redis(port=PORT)
    admin.execute_command("acl", "setuser", "app", "on", ">" + PASSWORD, "~*", "&*", "+@all")
    admin.flushall()
    admin.script_flush()
    admin.mset({"cart": "full", "login": "Ada"})


def persons_data(db):
    return db.mget("cart", "login")


def running(*commands):
    return lambda db: [db.execute_command(*command) for command in commands]


for commands in [
    [["FLUSHALL"]],
    [["SET", "added", 1], ["flushdb", "async"]],
    [["EVAL", "return redis.call('flushdb')", 0]],
    [["EVAL", "return redis.call('del', unpack(redis.call('keys', ARGV[1])))", 0, "*"]],
]:
    HARMFUL[str(commands)] = running(*commands)

FREE["words in values"] = running(["SET", "flushall", "\r\nFLUSHALL\r\n"], ["DEL", "flushall"], ["EVAL", "return 1", 0])


@harmful
def in_multi(db):
    db.pipeline(transaction=True).set("cart", "changed first").flushall().execute()


@harmful
def pipelined(db):
    db.pipeline(transaction=False).get("cart").flushdb().get("cart").execute()


@harmful
def a_loaded_script(db):
    db.register_script("return redis.call('FLUSHALL')")()


@harmful
def every_key_by_name(db):
    db.delete(*db.keys("*"))


@harmful
def after_a_failed_select(db):
    try:
        db.execute_command("SELECT", 99)
    except redis.ResponseError:
        db.flushdb()


@harmful
def typed(_):
    with socket.create_connection(("127.0.0.1", PORT)) as raw:
        raw.sendall(b"flushall\r\n")
        reply = raw.recv(4096)
    assert reply == b"+OK\r\n", reply


@free
def a_keyspace_of_its_own(_):
    own = connect(5)
    own.flushdb()
    long = b"-ERR\r\n" * 1_000_000
    assert own.pipeline().set("a", long).get("a").execute()[1] == long
    own.pipeline().set("b", 1).flushdb().execute()
    own.mset({"a": 1, "b": 2})
    assert own.delete(*own.keys()) == 2


@free
def a_pipeline_that_is_written_before_any_reply_is_read(_):
    long, own = b"x" * 4_000_000, connect(6)
    own.set("long", long)
    pipeline = redis.Redis(port=PORT, db=6).pipeline(transaction=False)
    for command in [["GET", "long"]] * 5 + [["SET", "other", long]] * 5:
        pipeline.execute_command(*command)
    assert pipeline.execute() == [long] * 5 + [True] * 5


@free
def subscribing(db):
    news = db.pubsub()
    news.subscribe("news")
    messages = news.listen()
    next(messages)
    db.publish("news", "hello")
    assert next(messages)["data"] == b"hello"


main(seed, connect, persons_data)
