//! What a session's relay asks of the controller.

use std::net::SocketAddr;

use bstr::BString;
use guard_policy::databases::Destruction;
use serde::{Deserialize, Serialize};

use crate::event::CommandId;

/// The relay's requests.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Asks where the connection with this key of the kernel's is meant to go.
    Route(u64),
    /// Says that a connection has been refused, because it cannot be read.
    Unreadable {
        /// Who connected.
        client: DatabaseClient,
        /// The id of the kind of server.
        server: String,
        /// Where it listens.
        upstream: Upstream,
    },
    /// Asks for the verdict on statements. It can wait for a person.
    Statement(DatabaseClient, Destruction),
}

/// The controller's replies.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Answers [`Request::Route`].
    Route(Route),
    /// The statements may run, or there is nothing to say.
    Pass,
    /// They are refused with this message.
    Refuse(String),
}

/// All that the relay needs to serve one connection.
#[derive(Serialize, Deserialize)]
pub struct Route {
    /// Who connects.
    pub client: DatabaseClient,
    /// To where.
    pub upstream: Upstream,
    /// The id of the kind of database that listens there, unless it may be any server.
    pub server: Option<String>,
    /// The bits of the servers to which the client may speak unread.
    pub open_servers: u32,
    /// Statements run unjudged while there is no controller.
    pub is_open_on_loss: bool,
    /// Anything may happen in the databases whose names match these.
    pub test_databases: Vec<String>,
}

/// The process that has made a connection.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DatabaseClient {
    /// Its pid, as the controller sees it.
    pub pid: u32,
    /// The pid of its parent.
    pub parent_pid: u32,
    /// Its real uid.
    pub uid: u32,
    /// The exec whose code it runs, or zero.
    pub command: CommandId,
}

/// Where a server listens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Upstream {
    /// On this address.
    Tcp(SocketAddr),
    /// On the Unix socket with this path.
    Unix(BString),
}

impl std::fmt::Display for Upstream {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => path.fmt(out),
        }
    }
}
