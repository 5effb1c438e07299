//! Asks the controller about one connection.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use guard_policy::databases::Destruction;
use guard_policy::network::servers::Server;
use guard_protocol::event::CommandId;
use guard_protocol::relay::{Reply, Request, Route};
use guard_protocol::{self as protocol, Client};
use guard_sys::state::guard_marker;
use parking_lot::Mutex;

use crate::Judge;

/// A test run empties its tables thousands of times. So of each command, this many different statements
/// that lose nothing are logged.
const MOST_LOGGED: usize = 100;
const MOST_COMMANDS: usize = 1000;
/// A controller can end while a statement waits, and so can its successor.
const MOST_TRIES: usize = 8;

/// The controller, as the judge of one connection.
pub struct Controller {
    cgroup: u64,
    pub route: Route,
}

/// Returns `None` if no controller answers, or the reply `is_needless`.
fn ask(cgroup: u64, request: Request, is_needless: &dyn Fn() -> bool) -> Option<Reply> {
    let request = protocol::Request::Relay(cgroup, request);
    for _ in 0..MOST_TRIES {
        match Client::find().or_else(Client::find_after_restart)?.call_unless(&request, is_needless)
        {
            Ok(Some(protocol::Reply::Relay(reply))) => return Some(reply),
            Ok(_) => break,
            Err(_) => {}
        }
    }
    None
}

impl Controller {
    /// Asks where the connection with this key of the kernel's is meant to go.
    pub fn of(cgroup: u64, key: u64) -> Option<Self> {
        // A pool that opens all its connections at once must not crowd the person out of the control socket.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        match ask(cgroup, Request::Route(key), &|| false)? {
            Reply::Route(route) => Some(Self { cgroup, route }),
            _ => None,
        }
    }

    fn is_worth_logging(&self, destruction: &Destruction) -> bool {
        type Statements = HashSet<(String, String)>;
        static LOGGED: LazyLock<Mutex<HashMap<CommandId, Statements>>> =
            LazyLock::new(Mutex::default);
        let mut logged = LOGGED.lock();
        if logged.len() > MOST_COMMANDS {
            logged.clear();
        }
        let own = logged.entry(self.route.client.command).or_default();
        own.len() < MOST_LOGGED
            && own.insert((destruction.database.clone(), destruction.statement.clone()))
    }
}

impl Judge for Controller {
    fn rule(
        &self,
        destruction: &Destruction,
        has_given_up: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        let loses_nothing = destruction.lost.is_empty();
        if loses_nothing && !self.is_worth_logging(destruction) {
            return Ok(());
        }
        match ask(self.cgroup, Request::Statement(self.route.client, destruction.clone()), has_given_up) {
            Some(Reply::Pass) => Ok(()),
            Some(Reply::Refuse(message)) => Err(message),
            _ if loses_nothing => Ok(()),
            _ if has_given_up() => Err("guard-ebpf: the statement was cancelled while it waited for a person".into()),
            // A connection can outlast its session.
            _ if !guard_marker(self.cgroup).exists() => Ok(()),
            _ => Err("guard-ebpf: refused a statement that destroys data, because no controller is there to judge it. Try it again later.".into()),
        }
    }

    fn is_open(&self, server: &str) -> bool {
        Server::named(server).is_some_and(|server| self.route.open_servers & server.bit() != 0)
    }

    fn report_closed(&self, server: &str) {
        let (client, upstream) = (self.route.client, self.route.upstream.clone());
        ask(
            self.cgroup,
            Request::Unreadable { client, server: server.to_owned(), upstream },
            &|| false,
        );
    }
}
