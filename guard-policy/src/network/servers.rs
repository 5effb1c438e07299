//! The local servers that act for whoever connects, and who may use them.

use std::sync::LazyLock;

use guard_common::bus::key_of;
use guard_common::exec::ShortName;
use guard_common::network::Listener;
use guard_common::session::Process;
use rustc_hash::FxHashMap;

use super::defaults::{DEFAULTS, Protocol, ServerEntry};
use super::hosts::HostPattern;
use crate::{Decision, Grant, Policy, Verdict};

pub(super) const PACK: &str = "sockets";

/// A kind of server, such as Docker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server(usize);

impl Server {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..DEFAULTS.server.len()).map(Self)
    }

    /// Returns the one with this id.
    pub fn named(id: &str) -> Option<Self> {
        Self::all().find(|server| server.id() == id)
    }

    /// Returns the one with this bit.
    pub fn with_bit(bit: u32) -> Option<Self> {
        Self::all().find(|server| server.bit() == bit)
    }

    /// Returns the one whose clients may make the guarded calls on a D-Bus.
    pub fn of_bus() -> Self {
        Self::named(&DEFAULTS.bus.server).expect("a test reads the defaults")
    }

    /// Returns the one that stands for the databases whose protocol the relay does not read.
    pub fn of_other_databases() -> Self {
        Self::named("database").expect("a test reads the defaults")
    }

    fn entry(self) -> &'static ServerEntry {
        &DEFAULTS.server[self.0]
    }

    /// Returns the word by which policies and the log name it.
    pub fn id(self) -> &'static str {
        &self.entry().id
    }

    /// Returns the bit that its clients have in their flags.
    pub fn bit(self) -> u32 {
        1 << (Process::CLIENT.trailing_zeros() + self.0 as u32)
    }

    /// Returns whether it is a database.
    pub fn is_database(self) -> bool {
        self.entry().database.is_some()
    }

    /// Returns the bits of all databases.
    pub fn databases() -> u32 {
        Self::all()
            .filter(|server| server.is_database())
            .fold(0, |bits, server| bits | server.bit())
    }

    fn rule(self) -> String {
        format!("{PACK}.{}", self.id())
    }

    fn verdict(self, policy: &Policy) -> Verdict {
        if self.is_database() && !policy.reads_databases() {
            return Verdict::Allow;
        }
        policy.overrides.apply(PACK, &self.rule(), Verdict::Ask).unwrap_or(Verdict::Allow)
    }

    /// Returns why a program that is not its client cannot connect to it.
    pub fn refusal(self, policy: &Policy) -> Decision {
        let entry = self.entry();
        let instead = match entry.clients.split_whitespace().next() {
            Some(client) => {
                format!("Use `{client}` itself, whose command line the guard can judge.")
            }
            None if self.is_database() => {
                "Connect to 127.0.0.1 without TLS if it is PostgreSQL, MySQL or Redis, start a server of your own, or ask the user.".to_owned()
            }
            None => "Ask the user to do it.".to_owned(),
        };
        self.decision(policy, format!("This socket leads to {}.", entry.what)).or_else(&instead)
    }

    /// Returns why such a program cannot make one of the guarded calls on a D-Bus.
    pub fn refusal_of_call(self, policy: &Policy) -> Decision {
        let reason =
            "This call has another process start, stop or type something outside the guard.";
        self.decision(policy, reason.to_owned())
            .or_else("Run the command yourself, in the background if need be.")
    }

    fn decision(self, policy: &Policy, reason: String) -> Decision {
        let response = policy.overrides.response(PACK, &self.rule());
        Decision {
            response,
            ..Decision::by(&self.rule(), self.verdict(policy).max(Verdict::Ask), reason)
        }
    }
}

/// Returns the bits of the servers that any process of a session may use.
pub(super) fn open_to_all(policy: &Policy, grants: &[Grant]) -> u32 {
    let is_open = |server: &Server| match server.verdict(policy) {
        Verdict::Allow => true,
        Verdict::Ask => policy
            .access_grants
            .iter()
            .chain(grants)
            .any(|grant| matches!(grant, Grant::Server(id) if id == server.id())),
        Verdict::Deny => false,
    };
    Server::all().filter(is_open).fold(0, |bits, server| bits | server.bit())
}

static CLIENTS: LazyLock<FxHashMap<&[u8], u32>> = LazyLock::new(|| {
    let mut clients = FxHashMap::default();
    for server in Server::all() {
        for name in server.entry().clients.split_whitespace() {
            *clients.entry(name.as_bytes()).or_default() |= server.bit();
        }
    }
    clients
});

/// Returns the bits of the servers whose client has this name.
pub(crate) fn served_by(name: &[u8]) -> u32 {
    CLIENTS.get(name).copied().unwrap_or(0)
}

/// Returns the names of all clients.
pub(crate) fn clients() -> impl Iterator<Item = String> {
    DEFAULTS.server.iter().flat_map(|entry| entry.clients.split_whitespace().map(str::to_owned))
}

/// Returns the key by which the kernel knows a listener. That of a socket's file begins with a slash,
/// and that of a program on TCP with a colon.
pub fn short_name(name: &[u8]) -> ShortName {
    let mut key = ShortName::default();
    let length = name.len().min(key.len() - 1);
    key[..length].copy_from_slice(&name[..length]);
    key
}

/// Returns each key by which a listener is known, with its value for [`Listener::server`].
pub fn listener_names() -> FxHashMap<ShortName, u32> {
    let servers = Server::all().map(|server| {
        let entry = server.entry();
        let readable =
            if entry.database == Some(Protocol::Readable) { Listener::READABLE } else { 0 };
        (server.bit() | readable, entry.listeners.as_str(), entry.sockets.as_str())
    });
    let others = [
        (Listener::BUS, DEFAULTS.bus.listeners.as_str(), DEFAULTS.bus.sockets.as_str()),
        (Listener::RESOLVER, "", DEFAULTS.resolver.sockets.as_str()),
    ];
    let mut names = FxHashMap::default();
    for (server, programs, sockets) in servers.chain(others) {
        let files = sockets.split_whitespace().map(|file| format!("/{file}"));
        for name in programs.split_whitespace().map(str::to_owned).chain(files) {
            names.insert(short_name(name.as_bytes()), server);
        }
    }
    let databases = Server::all()
        .filter(|server| server.is_database())
        .map(|server| (server.bit(), &server.entry().listeners));
    for (server, programs) in
        databases.chain([(Listener::FORWARDER, &DEFAULTS.databases.forwarders)])
    {
        for program in programs.split_whitespace() {
            names.insert(short_name(format!(":{program}").as_bytes()), server);
        }
    }
    names
}

/// Returns the guarded calls on a D-Bus, each with its key and its method.
pub fn bus_calls() -> impl Iterator<Item = (u64, &'static str)> {
    let bus = &DEFAULTS.bus;
    let on_units = bus.unit_methods.split_whitespace().flat_map(|method| {
        bus.unit_types
            .split_whitespace()
            .map(move |unit| (key_of(format!("{method}.{unit}").as_bytes()), method))
    });
    bus.methods.split_whitespace().map(|method| (key_of(method.as_bytes()), method)).chain(on_units)
}

/// Returns whether databases usually listen on this port.
pub fn is_database_port(port: u16) -> bool {
    let mut rules = HostPattern::built_in(&DEFAULTS.databases.ports).map(|pattern| pattern.rule(0));
    rules.any(|rule| (rule.ports[0]..=rule.ports[1]).contains(&port))
}
