//! Turns a policy into the kernel's list of rules, and judges connections by that same list.
//!
//! The first rule that matches decides. In order, the list has the guard's consoles, the resolvers, the jumps for this
//! machine's own addresses, the phase's hosts, the policy's, and the rules for this machine. The last
//! rules only say where a database of this machine may be.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use guard_common::network::{Destination, Endpoint, Rule, action};

use super::defaults::{DEFAULTS, Sensitive};
use super::hosts::{HostEntry, HostPattern};
use super::machine::{Machine, git_remotes, is_sinkhole};
use super::names::destination;
use super::servers::{self, Server};
use crate::{Basis, Decision, Grant, Policy, Profile, Verdict};

pub const PACK: &str = "network";
const DNS_PORT: u16 = 53;
const ASK_THE_USER: &str = "Do without it, or tell the user why you need it.";

/// A phase lets a session reach only these hosts, and its model.
#[derive(Clone, Debug, PartialEq)]
pub struct PhaseHosts {
    /// This is the phase's name.
    pub phase: String,
    /// These are its hosts.
    pub hosts: Vec<HostEntry>,
}

/// This is all that a session's rules depend on, beside its policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Circumstances {
    /// This is the machine that it runs on.
    pub machine: Machine,
    /// The names of [`Policy::restricted_hosts`] have these addresses.
    pub resolved: Vec<(String, IpAddr)>,
    /// The projects have their git remotes there.
    pub remotes: Vec<String>,
    /// A person has opened these for the session.
    pub grants: Vec<Grant>,
    /// The phase narrows it to these.
    pub phase: Option<PhaseHosts>,
    /// Web consoles listen on these ports of this machine.
    pub consoles: Vec<u16>,
}

/// A plan holds a session's rules for sockets.
#[derive(Default)]
pub struct Plan {
    /// These are the kernel's rules.
    pub rules: Vec<Rule>,
    /// Any process may use the local servers with these bits.
    pub open_servers: u32,
    /// A database on another machine may be reached without a question.
    pub reaches_remote_database: bool,
    /// For each rule, the index of its decision.
    grounds: Vec<usize>,
    decisions: Vec<Decision>,
}

impl Policy {
    /// Judges a TCP connection to `HOST:PORT` by a program that is nobody's client. It makes no lookup,
    /// so a name that is not in /etc/hosts stands for a host on the internet.
    pub fn judge_connection(&self, written: &str) -> Result<Decision, String> {
        const SOMEWHERE: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1));
        let pattern: HostPattern = written.parse()?;
        let remotes = git_remotes(self.projects(), &self.person().home);
        let now = Circumstances { machine: Machine::read(), remotes, ..Circumstances::default() };
        let one = || format!("`{written}` is not one host with one port");
        let port = pattern.only_port().ok_or_else(one)?;
        let to = match (pattern.only_address(), pattern.name().filter(|name| !name.contains('*'))) {
            (Some(address), _) => destination(address, port, None),
            (_, Some(name)) if let Some(address) = now.machine.address_of(name) => {
                destination(address, port, None)
            }
            (_, Some(name)) => destination(SOMEWHERE, port, Some(name)),
            (None, None) => return Err(one()),
        };
        Ok(Plan::new(self, &now).judge(&to))
    }

    /// Returns the whole names that the policy denies or asks about. Their addresses are to be
    /// looked up beforehand, so that a rule also holds for a client that has the address already.
    pub fn restricted_hosts(&self) -> Vec<String> {
        let restricted =
            self.network.listed.iter().filter(|listed| listed.verdict != Verdict::Allow);
        let patterns = restricted.flat_map(|listed| listed.entry.patterns(&[]));
        let names = patterns.filter_map(|pattern| pattern.name().map(str::to_owned));
        names.filter(|name| !name.contains('*')).collect()
    }
}

impl Plan {
    /// Compiles the rules. It reads no file.
    pub fn new(policy: &Policy, now: &Circumstances) -> Self {
        let remotes = now.remotes.iter().filter_map(|remote| remote.parse().ok()).collect();
        let open_servers = servers::open_to_all(policy, &now.grants);
        let plan = Self { open_servers, ..Self::default() };
        let mut builder = Builder { plan, policy, now, remotes, is_local: false };
        builder.add_all();
        builder.plan
    }

    /// Returns what the kernel does with this connection, and why.
    pub fn judge(&self, destination: &Destination) -> Decision {
        let mut index = 0;
        while let Some(rule) = self.rules.get(index) {
            index = match rule.action {
                _ if !rule.matches(&destination.endpoint, &destination.name) => index + 1,
                action::JUMP => rule.target as usize,
                _ => return self.decisions[self.grounds[index]].clone(),
            };
        }
        Decision::plain(Verdict::Allow)
    }
}

struct Builder<'a> {
    plan: Plan,
    policy: &'a Policy,
    now: &'a Circumstances,
    remotes: Vec<HostPattern>,
    /// Whether the rules that are being added are those for this machine.
    is_local: bool,
}

impl Builder<'_> {
    fn add_all(&mut self) {
        let (machine, allowed) = (&self.now.machine, || Decision::plain(Verdict::Allow));
        let to_databases = self.add([HostPattern::ANY], action::JUMP, allowed());
        self.plan.rules[to_databases.start].with = Endpoint::SEEKS_DATABASE;
        self.add_consoles();
        let resolvers =
            machine.resolvers.iter().map(|address| HostPattern::address(*address).on(DNS_PORT));
        self.add(resolvers, action::RESOLVER, allowed());
        let to_local = self.add(machine.own.iter().cloned(), action::JUMP, allowed());
        self.add_phase();

        self.add_restrictions();
        self.add_listed(Verdict::Allow);
        let opens_database = |rule: &Rule| {
            rule.action == action::ALLOW && !matches!(rule.ports, [22, 22] | [80, 80] | [443, 443])
        };
        let asks = self.policy.overrides.apply(PACK, "network.database", Verdict::Ask)
            > Some(Verdict::Allow);
        self.plan.reaches_remote_database = !asks || self.plan.rules.iter().any(opens_database);
        let profile = self.policy.settings().profile;
        let of_profile = if profile == Profile::Strict { Verdict::Ask } else { Verdict::Allow };
        let default = self.policy.network.default_verdict(of_profile);
        for sensitive in &DEFAULTS.sensitive {
            self.add_sensitive(sensitive, default);
        }
        if profile == Profile::Strict {
            self.decide(self.patterns_of(&Vec::from_iter(HostEntry::all_sets())), allowed());
        }
        let unlisted = Decision {
            basis: Basis::Default,
            ..Decision::by("network.default", default, "The policy does not list this host.")
        };
        self.decide(
            [HostPattern::ANY],
            if default == Verdict::Allow { allowed() } else { unlisted.or_else(ASK_THE_USER) },
        );

        self.end_jumps(to_local);
        self.is_local = true;
        self.add_restrictions();
        self.add([HostPattern::ANY], action::LOCAL, allowed());

        self.end_jumps(to_databases);
        self.add_database_ports();
    }

    fn add_database_ports(&mut self) {
        let (machine, allowed) = (&self.now.machine, || Decision::plain(Verdict::Allow));
        let to_containers = self.add(machine.containers.iter().cloned(), action::JUMP, allowed());
        let to_own = self.add(machine.own.iter().cloned(), action::JUMP, allowed());
        self.add([HostPattern::ANY], action::ALLOW, allowed());
        for (jumps, action) in
            [(to_own, action::DATABASE_PORT), (to_containers, action::CONTAINER_PORT)]
        {
            if !jumps.is_empty() {
                self.end_jumps(jumps);
                self.add(HostPattern::built_in(&DEFAULTS.databases.ports), action, allowed());
                self.add([HostPattern::ANY], action::LOCAL, allowed());
            }
        }
    }

    /// No policy and no answer opens them, since an agent could approve its own questions there.
    fn add_consoles(&mut self) {
        let reason = "This is the guard's console, which only a person may use.";
        let refusal = Decision::by("network.console", Verdict::Deny, reason)
            .or_else("Leave it alone. `guard-ebpf status` shows your own session.");
        let on_port = |port: &u16| {
            HostPattern::built_in("127.0.0.1 0.0.0.0 ::")
                .map(|own| own.on(*port))
                .collect::<Vec<_>>()
        };
        self.decide(self.now.consoles.iter().flat_map(on_port), refusal);
    }

    fn add_phase(&mut self) {
        let Some(PhaseHosts { phase, hosts }) = &self.now.phase else { return };
        let patterns = self.patterns_of(&[&hosts[..], &[HostEntry::Set("models".into())]].concat());
        let to_policy = self.add(patterns, action::JUMP, Decision::plain(Verdict::Allow));
        let refusal = Decision::by(
            "phase.network",
            Verdict::Deny,
            format!("The phase `{phase}` does not allow this host."),
        );
        self.decide(
            [HostPattern::ANY],
            refusal.or_else(
                "Finish the work of this phase first. `guard-ebpf phase` shows the way on.",
            ),
        );
        self.end_jumps(to_policy);
    }

    /// A person's answer comes after what is denied, and before what asks.
    fn add_restrictions(&mut self) {
        self.add_listed(Verdict::Deny);
        let granted = self.policy.access_grants.iter().chain(&self.now.grants).filter_map(
            |grant| match grant {
                Grant::Connection(pattern) => pattern.parse().ok(),
                _ => None,
            },
        );
        self.decide(granted, Decision::plain(Verdict::Allow));
        self.add_listed(Verdict::Ask);
    }

    fn add_listed(&mut self, verdict: Verdict) {
        for listed in self.policy.network.listed.iter().filter(|listed| listed.verdict == verdict) {
            let reason = format!("The policy lists `{}` under `{}`.", listed.entry, verdict.name());
            let decision = Decision {
                source: Some(listed.source.clone()),
                instead: (verdict != Verdict::Allow).then(|| ASK_THE_USER.to_owned()),
                ..Decision::by(&format!("{PACK}.{}", verdict.name()), verdict, reason)
            };
            self.decide(listed.entry.patterns(&self.remotes), decision);
        }
    }

    fn add_sensitive(&mut self, sensitive: &Sensitive, default: Verdict) {
        let id = format!("{PACK}.{}", sensitive.id);
        let Some(verdict) = self.policy.overrides.apply(PACK, &id, Verdict::Ask) else { return };
        let verdict = if verdict == Verdict::Ask { verdict.max(default) } else { verdict };
        let decision = Decision {
            response: self.policy.overrides.response(PACK, &id),
            ..Decision::by(&id, verdict, &sensitive.reason).or_else(&sensitive.instead)
        };
        let added = self.decide(HostPattern::built_in(&sensitive.to), decision);
        let client = sensitive.unless_client_of.as_deref().and_then(Server::named);
        for rule in &mut self.plan.rules[added] {
            // These services speak TCP, while calls and games send datagrams to any port.
            rule.without |= Endpoint::DATAGRAM | client.map_or(0, Server::bit);
        }
    }

    fn patterns_of(&self, entries: &[HostEntry]) -> Vec<HostPattern> {
        entries.iter().flat_map(|entry| entry.patterns(&self.remotes)).collect()
    }

    /// On this machine only what singles a host out applies, so that `*:5432` leaves localhost alone.
    fn decide(
        &mut self,
        patterns: impl IntoIterator<Item = HostPattern>,
        decision: Decision,
    ) -> Range<usize> {
        let is_local = self.is_local;
        let action = match decision.verdict {
            Verdict::Allow if is_local => action::LOCAL,
            Verdict::Allow => action::ALLOW,
            Verdict::Ask | Verdict::Deny => action::REFUSE,
        };
        self.add(
            patterns.into_iter().filter(|pattern| !is_local || pattern.is_specific()),
            action,
            decision,
        )
    }

    /// Returns the indexes of the new rules.
    fn add(
        &mut self,
        patterns: impl IntoIterator<Item = HostPattern>,
        action: u32,
        decision: Decision,
    ) -> Range<usize> {
        let (plan, now) = (&mut self.plan, self.now);
        let first = plan.rules.len();
        for pattern in patterns {
            // Many names lead to this machine, so there only a command's own lookup counts.
            let with =
                if self.is_local && pattern.name().is_some() { Endpoint::LOOKED_UP } else { 0 };
            plan.rules.push(Rule { with, ..pattern.rule(action) });
            let resolved = now
                .resolved
                .iter()
                .filter(|(_, address)| action == action::REFUSE && !is_sinkhole(*address));
            for (_, address) in
                now.machine.hosts.iter().chain(resolved).filter(|(name, _)| pattern.has_name(name))
            {
                plan.rules.push(Rule {
                    without: Endpoint::LOOKED_UP,
                    ..pattern.at(*address).rule(action)
                });
            }
        }
        plan.grounds.resize(plan.rules.len(), plan.decisions.len());
        plan.decisions.push(decision);
        first..plan.rules.len()
    }

    /// Makes these jumps lead to the next rule that is added.
    fn end_jumps(&mut self, jumps: Range<usize>) {
        let target = self.plan.rules.len() as u32;
        for jump in &mut self.plan.rules[jumps] {
            jump.target = target;
        }
    }
}
