//! Finds out what is spoken on a connection, and hands it to that protocol.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use bstr::ByteSlice;
use guard_policy::databases::{Destruction, Examiner, Finding, Holdings, Language};
use guard_policy::network::servers::Server;
use guard_protocol::relay::Upstream;
use parking_lot::Mutex;

use crate::pipe::{Pipe, both_ways};
use crate::{Socket, mysql, postgres, redis};

/// Rules on what one connection does. In a session that is the controller.
pub trait Judge: Sync {
    /// Returns the message for the client if the statements are refused. It can wait for a person,
    /// until the client `has_given_up`.
    fn rule(
        &self,
        destruction: &Destruction,
        has_given_up: &dyn Fn() -> bool,
    ) -> Result<(), String>;
    /// Returns whether the client may speak unread to the kind of server with this id.
    fn is_open(&self, server: &str) -> bool;
    /// Hears that the connection has failed, because that kind of server is not open.
    fn report_closed(&self, server: &str);
}

/// What the connections of one session share.
#[derive(Default)]
pub struct Shared {
    pub(crate) holdings: Holdings,
    /// PostgreSQL's keys of the connections that wait for a verdict, each with whether it has been cancelled.
    pub(crate) waiting: Mutex<HashMap<Vec<u8>, bool>>,
}

/// A client's connection that is yet to be served.
pub struct Connection<'a> {
    /// This is the relay's end of it.
    pub client: Socket,
    /// The client believes that it leads there.
    pub upstream: &'a Upstream,
    /// This is the id of the kind of database that listens there, unless it may be any server.
    pub server: Option<&'a str>,
    /// Anything may happen in the databases whose names match these.
    pub test_databases: &'a [String],
    /// It rules on what the client does.
    pub judge: &'a dyn Judge,
    /// The session's other connections have this too.
    pub shared: &'a Shared,
}

impl Connection<'_> {
    /// Returns when the connection is over.
    pub fn serve(&self) -> io::Result<()> {
        let server = Socket::connect(self.upstream)?;
        if !self.client.speaks_before(&server)? {
            return match first_bytes(&server)?[..] {
                [_, _, 0, 0, mysql::PROTOCOL_VERSION, ..] => mysql::serve(self, &server),
                // MySQL turns the client away, or nothing is behind a forwarder.
                [_, _, 0, 0, 0xff, ..] | [] => self.pass_unread(&server),
                _ => self.pass_unless_database(self.server, &server),
            };
        }
        let start = first_bytes(&self.client)?;
        let first_word = start.fields().next().unwrap_or_default().to_ascii_lowercase();
        match (&start[..], self.server) {
            ([], _) => self.pass_unread(&server),
            ([0x16, 3, ..], Some("postgres")) => {
                self.pass_unless_database(Some(postgres::TLS), &server)
            }
            ([0x16, 3, ..], kind) => self.pass_unless_database(kind, &server),
            ([0, 0, _, _, 0, 3, _, _, b'A'..=b'z', ..] | [0, 0, _, _, 0x04, 0xd2, 0x16, ..], _)
            | (_, Some("postgres")) => postgres::serve(self, server),
            ([b'*', b'0'..=b'9', ..], _) | (_, Some("redis")) => redis::serve(self, &server),
            _ if matches!(
                &first_word[..],
                b"ping" | b"auth" | b"select" | b"flushall" | b"flushdb"
            ) =>
            {
                redis::serve(self, &server)
            }
            // These are MongoDB's OP_QUERY and OP_MSG.
            ([_, _, _, 0, _, _, _, _, 0, 0, 0, 0, 0xd4 | 0xdd, 7, 0, 0, ..], _) => {
                self.pass_unless_database(Some(Server::of_other_databases().id()), &server)
            }
            (_, kind) => self.pass_unless_database(kind, &server),
        }
    }

    fn pass_unless_database(&self, kind: Option<&str>, server: &Socket) -> io::Result<()> {
        match kind {
            Some(kind) if !self.judge.is_open(kind) => {
                self.judge.report_closed(kind);
                Ok(())
            }
            _ => self.pass_unread(server),
        }
    }

    pub(crate) fn pass_unread(&self, server: &Socket) -> io::Result<()> {
        both_ways((&self.client, server), true, Pipe::pass_all, Pipe::pass_all)
    }

    pub(crate) fn examiner(&self) -> Examiner<'_> {
        Examiner::new(&self.shared.holdings, self.test_databases)
    }

    /// Returns the message for the client if any of the findings is refused.
    pub(crate) fn rule_on(
        &self,
        language: Language,
        findings: Vec<Finding>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        let destructions = Destruction::of(language, &self.upstream.to_string(), findings);
        for destruction in &destructions {
            self.judge.rule(destruction, &|| self.client.has_hung_up() || is_cancelled())?;
        }
        for destruction in &destructions {
            self.shared.holdings.release(&destruction.lost);
        }
        Ok(())
    }
}

/// A first message can come in pieces, but another protocol's can also be short.
fn first_bytes(socket: &Socket) -> io::Result<Vec<u8>> {
    const PATIENCE: Duration = Duration::from_millis(50);
    let start = socket.peek()?;
    if matches!(start[..], [b'*'] | [0] | [_, 0, ..]) && start.len() < 8 {
        std::thread::sleep(PATIENCE);
        return socket.peek();
    }
    Ok(start)
}
