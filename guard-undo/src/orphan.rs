//! Works out what became of a session whose recorder has gone.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::journal::JournalEntry;
use crate::known::Known;
use crate::machine::{Machine, SMALLEST_STEP};
use crate::path_state::{Nanos, SECOND};
use crate::unrecorded::UnrecordedTime;

/// How long after its journal's last entry a session is taken to have gone on.
const LINGERING: Nanos = 120 * SECOND;

/// Describes a session whose recorder has gone.
pub struct OrphanedSession {
    /// Whether it still has processes.
    pub is_alive: bool,
    unrecorded: Option<UnrecordedTime>,
    delivered_until: Nanos,
}

impl OrphanedSession {
    /// Must be called before anything is added to the journal.
    pub fn examine(known: &Known, machine: &dyn Machine) -> Self {
        let (clock, boot_time) = (&known.clock, machine.boot_time());
        let last_wall = clock.latest.saturating_add(clock.ahead());
        let is_same_boot = match &clock.boot_id {
            Some(id) => *id == machine.boot_id(),
            None => boot_time <= last_wall,
        };
        let session_until = Some(last_wall.saturating_add(LINGERING));
        let delivered_until = known.delivered_until;
        if !is_same_boot {
            let unrecorded = if boot_time > last_wall {
                UnrecordedTime { session_until, session_from: None, rebooted: Some(boot_time) }
            } else {
                UnrecordedTime::default()
            };
            return Self { is_alive: false, unrecorded: Some(unrecorded), delivered_until };
        }

        // A journal that names no boot is in wall time.
        let offset = if clock.boot_id.is_some() { clock.at(0) } else { boot_time };
        let lingered_until = clock.latest.saturating_sub(offset).saturating_add(LINGERING);
        let oldest = oldest_process_of(known);
        let was_set =
            boot_time.saturating_sub(offset).abs_diff(clock.ahead()) > SMALLEST_STEP as u64;
        let unrecorded = if oldest.unwrap_or(machine.since_boot()) <= lingered_until {
            None
        } else if was_set {
            Some(UnrecordedTime::default())
        } else {
            let session_from = oldest.map(|started| started.saturating_add(boot_time));
            Some(UnrecordedTime { session_until, session_from, rebooted: None })
        };
        Self { is_alive: oldest.is_some(), unrecorded, delivered_until }
    }

    /// What the journal must say before the next scan, which has to be of everything.
    pub fn entries(&self, now: Nanos) -> Vec<JournalEntry> {
        let gap = JournalEntry::Gap { since: self.delivered_until, time: now };
        std::iter::once(gap).chain(self.unrecorded.map(JournalEntry::Unrecorded)).collect()
    }
}

/// Tells a cgroup from a later one of the same name, within one boot.
pub fn cgroup_id(cgroup: &Path) -> Option<u64> {
    cgroup.metadata().ok().map(|about| about.ino())
}

/// When the oldest process in the session's own cgroup began, since the boot.
fn oldest_process_of(known: &Known) -> Option<Nanos> {
    let cgroup = &known.header.as_ref()?.cgroup.0;
    if known.cgroup_id.is_some() && known.cgroup_id != cgroup_id(cgroup) {
        return None;
    }
    let tick = SECOND / procfs::ticks_per_second() as Nanos;
    let mut starts = Vec::new();
    for folder in guard_sys::cgroup::tree(cgroup) {
        let members = std::fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        let processes =
            members.lines().filter_map(|pid| guard_sys::process::stat(pid.parse().ok()?));
        starts.extend(processes.map(|process| (process.starttime as Nanos).saturating_mul(tick)));
    }
    starts.into_iter().min()
}
