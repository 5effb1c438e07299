//! Runs the relay's own queries: within the client's connection, or on one of its own.

use std::io::{self, Write};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use guard_protocol::relay::Upstream;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::awaited::{Origin, Tracker};
use super::messages::Header;
use crate::Socket;
use crate::pipe::{Pipe, malformed};

/// The relay's statement and portal have this name, so the client's unnamed ones stay.
const NAME: &str = "guard-ebpf";

pub type Rows = Vec<Vec<String>>;

pub enum Failure {
    /// The server has answered with this ErrorResponse.
    Error(Vec<u8>),
    /// It ignores all up to the next Sync, since one of the client's requests has failed.
    Ignored,
    Io(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub trait Queries {
    fn rows(&mut self, query: &str) -> Result<Rows, Failure>;
}

/// Puts requests between the client's. They see what the client sees, within its transaction.
pub struct Insertion<'a> {
    pub pipe: &'a mut Pipe,
    pub tracker: &'a Tracker,
    /// A query has run since the last Sync.
    pub needs_sync: bool,
}

impl Insertion<'_> {
    fn send(&mut self, kinds: &[u8], messages: &[u8]) -> Result<Rows, Failure> {
        for kind in kinds {
            self.tracker.expect(*kind, Origin::Probe);
        }
        self.pipe.to.write_all(messages)?;
        self.pipe.to.flush()?;
        rows_in(&self.tracker.probe_replies())
    }

    /// A pooler understands this form best, but it ends the client's batch and drops its unnamed statement.
    pub fn simple_rows(&mut self, query: &str) -> Result<Rows, Failure> {
        let mut message = BytesMut::new();
        frontend::query(query, &mut message)?;
        self.send(b"Q", &message)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        match self.send(b"S", &Header { kind: b'S', length: 0 }.bytes()) {
            Err(Failure::Io(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes the server fail here, so that the transaction and the rest of the batch end as after any error.
    pub fn fail(&mut self, is_simple: bool, error: Vec<u8>) -> io::Result<()> {
        const NO_SQL: &str = "guard_ebpf has refused a statement";
        let mut message = BytesMut::new();
        if is_simple {
            frontend::query(NO_SQL, &mut message)
        } else {
            frontend::parse(NAME, NO_SQL, [], &mut message)
        }?;
        self.tracker.expect(message[0], Origin::Refusal(error));
        self.pipe.to.write_all(&message)
    }
}

impl Queries for Insertion<'_> {
    fn rows(&mut self, query: &str) -> Result<Rows, Failure> {
        let mut messages = BytesMut::new();
        // A query that has failed leaves its statement behind.
        frontend::close(b'S', NAME, &mut messages)?;
        frontend::parse(NAME, query, [], &mut messages)?;
        frontend::bind(NAME, NAME, [], [(); 0], |(), _| Ok(IsNull::Yes), [], &mut messages)
            .map_err(|_| malformed("a query cannot be bound"))?;
        frontend::execute(NAME, 0, &mut messages)?;
        frontend::close(b'P', NAME, &mut messages)?;
        frontend::close(b'S', NAME, &mut messages)?;
        frontend::flush(&mut messages);
        self.needs_sync = true;
        self.send(b"CPBECC", &messages)
    }
}

/// A connection of the relay's own, to a database that the client is not in.
pub struct Visit(Pipe);

impl Visit {
    /// It fails unless the server knows the user without a password.
    pub fn begin(upstream: &Upstream, user: &str, database: &str) -> Result<Self, Failure> {
        let (server, mut message) = (Socket::connect(upstream)?, BytesMut::new());
        let settings = [("user", user), ("database", database), ("application_name", NAME)];
        frontend::startup_message(settings, &mut message)?;
        let mut visit = Self(Pipe::new(server.clone(), server));
        visit.exchange(&message)?;
        // The database is about to be dropped, which would not wait for a lock within it.
        visit.rows("SET statement_timeout = 5000")?;
        Ok(visit)
    }

    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.to.write_all(request)?;
        let mut replies = Vec::new();
        loop {
            let header = Header::read(&mut self.0)?;
            replies.extend(header.bytes());
            self.0.read_onto(&mut replies, header.length)?;
            match header.kind {
                b'Z' => return Ok(replies),
                b'R' if !replies.ends_with(&[0, 0, 0, 8, 0, 0, 0, 0]) => {
                    return Err(io::Error::other("the server wants a password"));
                }
                _ => {}
            }
        }
    }
}

impl Queries for Visit {
    fn rows(&mut self, query: &str) -> Result<Rows, Failure> {
        let mut message = BytesMut::new();
        frontend::query(query, &mut message)?;
        rows_in(&self.exchange(&message)?)
    }
}

fn rows_in(replies: &[u8]) -> Result<Rows, Failure> {
    let (mut unread, mut rows) = (BytesMut::from(replies), Rows::new());
    loop {
        let start = replies.len() - unread.len();
        match Message::parse(&mut unread)? {
            Some(Message::DataRow(row)) => {
                let text = |range: Option<_>| {
                    String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into_owned()
                };
                rows.push(row.ranges().map(|range| Ok(text(range))).collect()?);
            }
            Some(Message::CommandComplete(_)) => return Ok(rows),
            Some(Message::ErrorResponse(_)) => {
                return Err(Failure::Error(replies[start..replies.len() - unread.len()].to_vec()));
            }
            Some(_) => {}
            None => return Err(Failure::Ignored),
        }
    }
}
