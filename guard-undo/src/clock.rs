//! A journal's own clock, and how it relates to the wall clock.
//!
//! A journal's times are the time since the boot plus an offset that is fixed for each boot, so they
//! never go back. The offset makes them equal to the wall clock until somebody sets that.

use crate::journal::JournalEntry;
use crate::machine::{Machine, SMALLEST_STEP};
use crate::path_state::Nanos;

/// The clock as a journal's entries describe it.
#[derive(Default)]
pub struct JournalClock {
    /// The boot in which the journal was last written. Early journals do not say.
    pub boot_id: Option<String>,
    /// The latest time in the journal.
    pub latest: Nanos,
    offset: Nanos,
    started: Nanos,
    steps: Vec<Step>,
}

/// At some time between `since` and `until`, the wall clock was set.
struct Step {
    since: Nanos,
    until: Nanos,
    /// How far it was ahead of the journal's clock afterwards.
    ahead: Nanos,
}

impl JournalClock {
    /// Takes the journal's entries, in the order in which they were written.
    pub fn apply(&mut self, entry: &JournalEntry) {
        let time = match entry {
            JournalEntry::Started(header) if self.latest == 0 => {
                self.started = header.started;
                header.started
            }
            JournalEntry::Boot { id, offset, time } => {
                (self.boot_id, self.offset) = (Some(id.clone()), *offset);
                *time
            }
            JournalEntry::ClockSet { since, time, ahead } => {
                self.steps.push(Step { since: *since, until: *time, ahead: *ahead });
                *time
            }
            JournalEntry::Touch(touch) => touch.time,
            JournalEntry::Delivered { until: time }
            | JournalEntry::Closed { time, .. }
            | JournalEntry::Gap { time, .. }
            | JournalEntry::Scan { time, .. }
            | JournalEntry::Checkpoint { time, .. }
            | JournalEntry::Undo { time, .. } => *time,
            _ => return,
        };
        self.latest = self.latest.max(time);
    }

    /// The entries that bring the clock up to date with the machine. They go before any others.
    pub fn news(&self, machine: &dyn Machine) -> Vec<JournalEntry> {
        let (id, since_boot) = (machine.boot_id(), machine.since_boot());
        let mut entries = Vec::new();
        let mut offset = self.offset;
        if self.boot_id.as_ref() != Some(&id) {
            offset = machine.boot_time().max(self.latest.saturating_sub(since_boot));
            entries.push(JournalEntry::Boot {
                id,
                offset,
                time: since_boot.saturating_add(offset),
            });
        }
        let ahead = machine.boot_time().saturating_sub(offset);
        if ahead.abs_diff(self.ahead()) > SMALLEST_STEP as u64 {
            let time = since_boot.saturating_add(offset);
            entries.push(JournalEntry::ClockSet { since: self.latest, time, ahead });
        }
        entries
    }

    /// A time of the present boot, on this clock.
    pub fn at(&self, since_boot: Nanos) -> Nanos {
        since_boot.saturating_add(self.offset)
    }

    /// When the session began.
    pub fn started(&self) -> Nanos {
        self.started
    }

    /// How far the wall clock was ahead of this one when the journal was last written.
    pub fn ahead(&self) -> Nanos {
        self.steps.last().map_or(0, |step| step.ahead)
    }

    /// What the wall clock showed at `time`.
    pub fn wall(&self, time: Nanos) -> Nanos {
        let step = self.steps.iter().rfind(|step| step.since < time);
        time.saturating_add(step.map_or(0, |step| step.ahead))
    }

    /// The latest time that the wall clock is known to have shown.
    pub fn highest_wall(&self) -> Nanos {
        let ends = self.steps.iter().map(|step| step.since).chain([self.latest]);
        ends.map(|time| self.wall(time)).max().unwrap_or(self.latest)
    }

    /// Each time between the session's start and `now` at which the wall clock may have shown `wall`.
    pub fn occurrences(&self, wall: Nanos, now: Nanos) -> Vec<Nanos> {
        let starts = self.steps.iter().map(|step| (step.since, step.ahead));
        let starts = std::iter::once((self.started, 0)).chain(starts);
        let ends = self.steps.iter().map(|step| step.until.min(now)).chain([now]);
        let mut times = Vec::new();
        for ((start, ahead), end) in starts.zip(ends) {
            let time = wall.saturating_sub(ahead);
            if (start..=end).contains(&time) {
                times.push(time);
            }
        }
        times.sort_unstable();
        times
    }

    /// Stands in for a wall time that has no occurrence: one before the session, one that a step
    /// skipped, or one still to come.
    pub fn nearest(&self, wall: Nanos) -> Nanos {
        if wall < self.started {
            return wall;
        }
        let skipping = self.steps.iter().find(|step| step.since.saturating_add(step.ahead) > wall);
        skipping.map_or(wall.saturating_sub(self.ahead()), |step| step.since)
    }
}
