-- Version 1 of the log. docs/log-format.md describes the columns.
CREATE TABLE log (id TEXT NOT NULL, uid INTEGER NOT NULL);

CREATE TABLE records (
    id      INTEGER PRIMARY KEY,
    time    INTEGER NOT NULL,
    session TEXT NOT NULL,
    kind    TEXT NOT NULL,
    command INTEGER,
    verdict TEXT,
    rule    TEXT,
    subject BLOB NOT NULL,
    detail  TEXT NOT NULL,
    hash    BLOB NOT NULL
);
CREATE INDEX execs ON records (session, command) WHERE kind = 'exec';
CREATE INDEX exits ON records (session, command) WHERE kind = 'exit';
CREATE INDEX ruled ON records (id, verdict, rule) WHERE verdict <> 'allow' OR rule IS NOT NULL;

-- The other tables only summarise the records.
CREATE TABLE sieves (
    block    INTEGER PRIMARY KEY,
    earliest INTEGER NOT NULL,
    latest   INTEGER NOT NULL,
    bits     BLOB NOT NULL
);
CREATE TABLE sessions (id TEXT PRIMARY KEY, last_record INTEGER NOT NULL, summary TEXT NOT NULL) WITHOUT ROWID;
