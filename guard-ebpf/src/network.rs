//! Judges a session's connections by its rules, and reports those that leave the machine.

use guard_common::digest::mix;
use guard_common::network::{Endpoint, Name, NameKey, Network, Repeats, action};
use guard_common::record::{kind, part, refusal};
use guard_common::session::{Cell, Process, Session};

use crate::helpers::{Step, add, unknown_zero};
use crate::kernel::{Task, is_spare};
use crate::maps::{NAMES, NETWORKS, REPEATS, RULES, cell, entry};
use crate::process::current_process;
use crate::report::Report;

checked_once! {
    /// Returns whether a connection or a datagram is refused.
    pub fn refuses_connection(session: &Session, to: Endpoint) -> bool {
        let Some(network) = entry(NETWORKS.get_ptr_mut(session.cgroup)) else { return false };
        let (process, audit) = (current_process(session), session.flags & Session::AUDIT != 0);
        if audit && is_spare() {
            return false;
        }
        let mut to = Endpoint { traits: to.traits | process.flags & Process::CLIENT, ..to };
        let name = name_of(&mut to, &process);

        let key = key_of(&to, name, &process);
        let known = entry(REPEATS.get_ptr_mut(key));
        if let Some(repeats) = known.filter(|repeats| repeats.seed == network.seed) {
            add(&mut repeats.count, u64::from(!is_spare()));
            return false;
        }
        let seed = network.seed;
        let action = first_match(network, &to, name);
        let is_refused = action == action::REFUSE;
        if !is_refused || audit {
            // What earlier rules have let through is on record already.
            if let Some(repeats) = entry(REPEATS.get_ptr_mut(key)).filter(|_| !is_refused) {
                repeats.seed = seed;
                add(&mut repeats.count, 1);
                return false;
            }
            let _ = REPEATS.insert(key, Repeats { seed, count: 0 }, 0);
        }
        if (is_refused || action == action::ALLOW)
            && let Some(report) = Report::begin(kind::CONNECT, &process)
        {
            let record = report.record();
            record.number = key;
            record.refusal = if is_refused { refusal::PLACE } else { refusal::NONE };
            report.add_path(part::CWD, Task::current().cwd());
            report.add_bytes((&raw const to).cast(), size_of::<Endpoint>() as u64);
            report.add_bytes((&raw const *name).cast(), size_of::<Name>() as u64);
            report.send(is_refused);
        }
        is_refused && !audit
    }
}

/// Several names can share an address, so the command's own lookup comes before the session's latest.
#[inline(always)]
fn name_of(to: &mut Endpoint, process: &Process) -> &'static Name {
    let own = NameKey { cgroup: process.cgroup, command: process.command, address: to.address };
    if let Some(name) = entry(NAMES.get_ptr_mut(&own)) {
        to.traits |= Endpoint::LOOKED_UP;
        return name;
    }
    entry(NAMES.get_ptr_mut(&NameKey { command: 0, ..own })).map_or(no_name(), |name| name)
}

/// The stack has no room for a name, and the verifier wants a function's arguments to be writable.
#[inline(always)]
pub fn no_name() -> &'static Name {
    #[unsafe(no_mangle)]
    static mut NO_NAME: [u64; size_of::<Name>() / 8] = [0; _];
    // SAFETY: a name is only words, and nothing writes these.
    unsafe { &*(&raw const NO_NAME).cast() }
}

#[inline(always)]
fn key_of(Endpoint { address, port, traits }: &Endpoint, name: &Name, process: &Process) -> u64 {
    let words = [
        process.cgroup,
        process.command,
        address[0],
        address[1],
        u64::from(*port) << 32 | u64::from(*traits),
    ];
    let name =
        if name.length == 0 { 0 } else { name.tail.iter().fold(0, |key, word| mix(key, *word)) };
    mix(words.into_iter().fold(cell(Cell::Seed), mix), name)
}

/// Returns the action of the first rule that matches. The verifier checks it once.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn first_match(
    network: *const Network,
    to: *const Endpoint,
    name: *const Name,
) -> u32 {
    struct Search<'a> {
        seed: u64,
        to: &'a Endpoint,
        name: &'a Name,
        index: u64,
        action: u64,
    }
    impl Step for Search<'_> {
        #[inline(always)]
        fn step(&mut self, _: u32) -> bool {
            let Some(rule) = entry(RULES.get_ptr_mut(self.seed.wrapping_add(self.index))) else {
                return false;
            };
            if !rule.matches(self.to, self.name) {
                self.index += 1;
            } else if rule.action == action::JUMP {
                self.index = rule.target.into();
            } else {
                self.action = rule.action.into();
                return false;
            }
            true
        }
    }
    // SAFETY: every caller passes references.
    let given = unsafe { (network.as_ref(), to.as_ref(), name.as_ref()) };
    let (Some(network), Some(to), Some(name)) = given else { return action::REFUSE };
    let mut search =
        Search { seed: network.seed, to, name, index: unknown_zero(), action: unknown_zero() };
    search.repeat(network.count);
    search.action as u32
}
