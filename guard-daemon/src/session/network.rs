//! Keeps the kernel's rules for a session's sockets in step with its policy, its phase and the machine.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use guard_common::network::{Destination, Network};
use guard_policy::network::{Circumstances, Machine, PhaseHosts, Plan, git_remotes};
use guard_policy::{Decision, Grant};
use guard_protocol::event::What;
use guard_sys::rights::{self, UserRights};
use guard_sys::text::inert;
use parking_lot::Mutex;

use super::core::Core;
use crate::Error;

/// Of the names that a policy restricts, this many are looked up beforehand.
const MOST_RESOLVED: usize = 256;
const RESOLVE_AGAIN: Duration = Duration::from_mins(5);
/// A session's start waits no longer for a resolver.
const RESOLVE_PATIENCE: Duration = Duration::from_secs(2);

pub struct SessionNetwork {
    core: Arc<Core>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    now: Circumstances,
    plan: Plan,
    /// The rules in force, and those before them, which a connection may still be searching.
    laid: [Network; 2],
    /// The kernel lacks a change, because its map was full.
    is_behind: bool,
    is_armed: bool,
    resolved_at: Option<Instant>,
}

impl SessionNetwork {
    pub fn new(core: Arc<Core>) -> Self {
        Self { core, state: Mutex::default() }
    }

    /// Reads what the rules depend on. The remotes count as they were at the session's first start.
    pub fn prepare(self: &Arc<Self>, _: &UserRights) {
        let core = &self.core;
        let (remotes, grants) =
            core.saved(|saved| (saved.remotes.clone(), saved.access_grants.clone()));
        let remotes = remotes.unwrap_or_else(|| {
            let found = git_remotes(&core.info.projects, &core.info.account.home);
            core.amend(|saved| saved.remotes = Some(found.clone()));
            found
        });
        let machine = Machine::read();
        self.change(|now| (now.machine, now.remotes, now.grants) = (machine, remotes, grants));
        self.resolve(RESOLVE_PATIENCE);
    }

    /// Starts the kernel's judging.
    pub fn arm(&self) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        state.is_armed = true;
        state.now.consoles = self.core.host.console_ports();
        self.lay(state)
    }

    /// Removes the rules. A successor has put its own in force already.
    pub fn disarm(&self, has_successor: bool) {
        let state = std::mem::take(&mut *self.state.lock());
        if !has_successor {
            self.core.host.tables().networks.remove(self.core.cgroup.id);
        }
        for network in state.laid {
            self.erase(network);
        }
    }

    /// Follows a new policy.
    pub fn follow_policy(self: &Arc<Self>) -> Result<(), Error> {
        self.resolve(RESOLVE_PATIENCE);
        self.lay(&mut self.state.lock())
    }

    pub fn follow_consoles(&self) {
        self.change(|now| now.consoles = self.core.host.console_ports());
    }

    /// Follows a new phase.
    pub fn narrow(&self, phase: Option<PhaseHosts>) {
        self.change(|now| now.phase = phase);
    }

    /// Opens a host or a server for the rest of the session.
    pub fn open(&self, grant: &Grant, by: u32) {
        let (Grant::Connection(what) | Grant::Server(what)) = grant else { return };
        self.change(|now| now.grants.push(grant.clone()));
        self.core.amend(|saved| saved.access_grants.push(grant.clone()));
        self.core.emit(What::PolicyChanged {
            description: format!("granted {}", inert(what)),
            by: Some(by),
        });
    }

    /// Follows the machine's addresses and names, which change with a VPN or a new container.
    pub fn tend(self: &Arc<Self>, _: &UserRights) {
        let (known, resolved_at) = {
            let state = self.state.lock();
            (state.now.machine.clone(), state.resolved_at)
        };
        let machine = known.read_again();
        self.change(|now| now.machine = machine);
        self.follow_consoles();
        if resolved_at.is_some_and(|time| time.elapsed() > RESOLVE_AGAIN) {
            self.resolve(Duration::ZERO);
        }
    }

    /// What the present rules say of a connection.
    pub fn judge(&self, destination: &Destination) -> Decision {
        self.state.lock().plan.judge(destination)
    }

    /// The bits of the local servers that any process may use.
    pub fn open_servers(&self) -> u32 {
        self.state.lock().plan.open_servers
    }

    /// Whether a database on another machine may be reached without a question.
    pub fn reaches_remote_database(&self) -> bool {
        self.state.lock().plan.reaches_remote_database
    }

    /// The name that /etc/hosts has for an address.
    pub fn listed_name(&self, address: IpAddr) -> Option<String> {
        self.state.lock().now.machine.name_of(address).map(str::to_owned)
    }

    /// Looks up the names that the policy restricts, on a thread that nothing needs to wait for.
    fn resolve(self: &Arc<Self>, patience: Duration) {
        let names = self.core.rules().policy.restricted_hosts();
        self.state.lock().resolved_at = (!names.is_empty()).then(Instant::now);
        if names.is_empty() {
            return;
        }
        let (network, (done, finished)) = (self.clone(), mpsc::channel::<()>());
        let look_up = move || {
            let (_done, mut resolved) = (done, Vec::new());
            let Ok(_rights) = rights::assume(&network.core.info.account) else { return };
            for name in names.iter().take(MOST_RESOLVED) {
                let addresses = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
                resolved.extend(addresses.map(|found| (name.clone(), found.ip())));
            }
            resolved.sort();
            network.change(|now| now.resolved = resolved);
        };
        match rights::spawn("resolver", look_up) {
            // The channel closes when the thread ends.
            Ok(()) => _ = finished.recv_timeout(patience),
            Err(error) => log::warn!("session {} looks no names up: {error}", self.core.info.id),
        }
    }

    fn change(&self, change: impl FnOnce(&mut Circumstances)) {
        let state = &mut *self.state.lock();
        let before = state.now.clone();
        change(&mut state.now);
        if (state.now != before || state.is_behind)
            && let Err(error) = self.lay(state)
        {
            log::warn!(
                "session {} keeps its earlier rules for sockets: {error}",
                self.core.info.id
            );
        }
    }

    /// Swaps all rules at once.
    fn lay(&self, state: &mut State) -> Result<(), Error> {
        if !state.is_armed {
            return Ok(());
        }
        let (tables, plan) =
            (self.core.host.tables(), Plan::new(&self.core.rules().policy, &state.now));
        let network = Network {
            seed: guard_sys::random(),
            count: plan.rules.len() as u32,
            open_servers: plan.open_servers,
        };
        let write = || {
            for (index, rule) in (0..).zip(&plan.rules) {
                tables.rules.set(network.seed.wrapping_add(index), *rule)?;
            }
            tables.networks.set(self.core.cgroup.id, network)
        };
        let written = write();
        state.is_behind = written.is_err();
        if written.is_ok() {
            self.erase(state.laid[1]);
            (state.plan, state.laid) = (plan, [network, state.laid[0]]);
        } else {
            self.erase(network);
        }
        Ok(written?)
    }

    fn erase(&self, Network { seed, count, .. }: Network) {
        for index in 0..count {
            self.core.host.tables().rules.remove(seed.wrapping_add(index.into()));
        }
    }
}
