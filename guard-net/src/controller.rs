//! Asks the controller about one connection.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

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
/// A controller that has ended is waited for as long as the gate does by default.
const RESTART_WAIT: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(100);

/// The controller, as the judge of one connection.
pub struct Controller {
    cgroup: u64,
    pub route: Route,
}

/// Returns `None` if no controller comes, or the reply `is_needless`.
fn ask(
    cgroup: u64,
    request: Request,
    patience: Duration,
    is_needless: &dyn Fn() -> bool,
) -> Option<Reply> {
    // A pool that opens all its connections at once must not crowd the person out of the control socket.
    static TURN: Mutex<()> = Mutex::new(());
    let may_wait_for_person =
        matches!(&request, Request::Statement(_, destruction) if !destruction.lost.is_empty());
    let (request, mut deadline) =
        (protocol::Request::Relay(cgroup, request), Instant::now() + patience);
    loop {
        let turn = (!may_wait_for_person).then(|| TURN.lock());
        match Client::find().map(|mut client| client.call_unless(&request, is_needless)) {
            Some(Ok(Some(protocol::Reply::Relay(reply)))) => return Some(reply),
            Some(Ok(_)) => return None,
            Some(Err(_)) if may_wait_for_person => deadline = Instant::now() + patience,
            Some(Err(_)) | None => {}
        }
        drop(turn);
        if Instant::now() >= deadline || is_needless() || !guard_marker(cgroup).exists() {
            return None;
        }
        std::thread::sleep(PAUSE);
    }
}

impl Controller {
    /// Asks where the connection with this key of the kernel's is meant to go.
    pub fn of(cgroup: u64, key: u64) -> Option<Self> {
        match ask(cgroup, Request::Route(key), RESTART_WAIT, &|| false)? {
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
        let needs_verdict = !loses_nothing && !self.route.is_open_on_loss;
        let patience = if needs_verdict { RESTART_WAIT } else { Duration::ZERO };
        match ask(self.cgroup, Request::Statement(self.route.client, destruction.clone()), patience, has_given_up) {
            Some(Reply::Pass) => Ok(()),
            Some(Reply::Refuse(message)) => Err(message),
            _ if loses_nothing => Ok(()),
            _ if has_given_up() => Err("guard-ebpf: the statement was cancelled while it waited for a person".into()),
            // A connection can outlast its session.
            _ if !needs_verdict || !guard_marker(self.cgroup).exists() => Ok(()),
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
            Duration::ZERO,
            &|| false,
        );
    }
}
