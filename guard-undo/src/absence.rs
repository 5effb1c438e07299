//! What can be said about a time in which nobody recorded a session.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::entry::{Nanos, SECOND};
use super::journal::Record;
use super::known::Known;
use super::machine::{Machine, SMALLEST_STEP};

/// How long after its journal's last record a session is taken to have gone on.
const LINGERING: Nanos = 120 * SECOND;

/// The session's processes went away at an unknown time, and the person may have worked since. No
/// records exist, so files' change times are the only evidence. These limits are in wall time, and
/// each is absent if it is unknown or the wall clock was set meanwhile.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Absence {
    session_until: Option<Nanos>,
    /// When the oldest process that is now in the session's cgroup began.
    session_from: Option<Nanos>,
    rebooted: Option<Nanos>,
}

/// When a change was made, as far as an `Absence` tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    DuringSession,
    AfterReboot,
    Unknown,
}

impl Absence {
    /// The period of a file's change time.
    pub fn period(&self, changed: Nanos) -> Period {
        if self.rebooted.is_some_and(|rebooted| changed >= rebooted) {
            Period::AfterReboot
        } else if self.session_until.is_some_and(|until| changed <= until)
            || self.session_from.is_some_and(|from| changed >= from)
        {
            Period::DuringSession
        } else {
            Period::Unknown
        }
    }
}

/// The state of a session whose recorder has gone.
pub struct Orphan {
    /// Whether it still has processes.
    pub is_alive: bool,
    absence: Option<Absence>,
    heard_until: Nanos,
}

impl Orphan {
    /// Must be called before anything is added to the journal.
    pub fn examine(known: &Known, machine: &dyn Machine) -> Self {
        let (clock, boot_time) = (&known.clock, machine.boot_time());
        let last_wall = clock.latest.saturating_add(clock.ahead());
        let is_same_boot = match &clock.boot_id {
            Some(id) => *id == machine.boot_id(),
            None => boot_time <= last_wall,
        };
        let session_until = Some(last_wall.saturating_add(LINGERING));
        let heard_until = known.heard_until;
        if !is_same_boot {
            let absence = if boot_time > last_wall {
                Absence { session_until, session_from: None, rebooted: Some(boot_time) }
            } else {
                Absence::default()
            };
            return Self { is_alive: false, absence: Some(absence), heard_until };
        }

        // A journal that names no boot is in wall time.
        let offset = if clock.boot_id.is_some() { clock.at(0) } else { boot_time };
        let lingered_until = clock.latest.saturating_sub(offset).saturating_add(LINGERING);
        let oldest = oldest_process_of(known);
        let was_set =
            boot_time.saturating_sub(offset).abs_diff(clock.ahead()) > SMALLEST_STEP as u64;
        let absence = if oldest.unwrap_or(machine.since_boot()) <= lingered_until {
            None
        } else if was_set {
            Some(Absence::default())
        } else {
            let session_from = oldest.map(|started| started.saturating_add(boot_time));
            Some(Absence { session_until, session_from, rebooted: None })
        };
        Self { is_alive: oldest.is_some(), absence, heard_until }
    }

    /// What the journal must say before the next scan, which has to be of everything.
    pub fn records(&self, now: Nanos) -> Vec<Record> {
        let gap = Record::Gap { since: self.heard_until, time: now };
        std::iter::once(gap).chain(self.absence.map(Record::Absent)).collect()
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
    let mut folders = vec![cgroup.clone()];
    while let Some(folder) = folders.pop() {
        let members = std::fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        let processes =
            members.lines().filter_map(|pid| guard_sys::process::stat(pid.parse().ok()?));
        starts.extend(processes.map(|process| (process.starttime as Nanos).saturating_mul(tick)));
        for child in folder.read_dir().into_iter().flatten().flatten() {
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(child.path());
            }
        }
    }
    starts.into_iter().min()
}
