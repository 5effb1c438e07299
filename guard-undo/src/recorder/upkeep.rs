//! What a recorder does for the store as a whole.

use std::io::Result;
use std::time::{Duration, Instant};

use super::{RETRY, Recorder, Setup};
use crate::objects::Scrub;
use crate::path_state::{Nanos, UnsavedReason};
use crate::prune;

/// Scrubbing begins once the agent has had time to start.
const FIRST_SCRUB: Duration = Duration::from_secs(5);
/// A power cut loses at most about this much of the journal.
const SYNC_INTERVAL: Duration = Duration::from_secs(5);

/// Work that is done between scans.
pub struct Upkeep {
    /// `None` until the data files that are due have been listed.
    scrubs: Option<Vec<Scrub>>,
    next_scrub: Option<Instant>,
    /// The latest time in the journal when it was last synced, and when that was.
    synced: (Nanos, Instant),
}

impl Upkeep {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { scrubs: None, next_scrub: Some(now + FIRST_SCRUB), synced: (0, now) }
    }
}

impl Recorder {
    fn next_sync(&self) -> Option<Instant> {
        let (latest, when) = self.upkeep.synced;
        (self.tracker.known.clock.latest > latest).then(|| when + SYNC_INTERVAL)
    }

    /// When `keep_up` next has something to do.
    pub(super) fn next_upkeep(&self) -> Option<Instant> {
        [self.next_sync(), self.upkeep.next_scrub].into_iter().flatten().min()
    }

    /// Syncs the history and checks one data file, if it is time to.
    pub(super) fn keep_up(&mut self) -> Result<()> {
        let began = Instant::now();
        if self.next_sync().is_some_and(|due| due <= began) {
            let _turn = self.tracker.take_turn()?;
            self.tracker.sync()?;
            self.upkeep.synced = (self.tracker.known.clock.latest, Instant::now());
        }
        if self.upkeep.next_scrub.take_if(|due| *due <= began).is_none() {
            return Ok(());
        }
        let _turn = self.tracker.take_turn()?;
        let objects = &mut self.tracker.objects;
        if let Some(scrub) = self.upkeep.scrubs.get_or_insert_with(|| objects.due_for_scrub()).pop()
        {
            if !objects.scrub(&scrub)? {
                // A scan saves again each file whose copy is spoilt.
                self.next_full_scan.get_or_insert(Instant::now() + RETRY);
            }
            // It takes a twentieth of the time at most.
            self.upkeep.next_scrub = Some(Instant::now() + began.elapsed() * 20);
        }
        Ok(())
    }

    /// If files went unsaved for lack of room, drops old sessions and tries them again.
    pub(super) fn make_room(&mut self) -> Result<()> {
        let needed = self.tracker.known.bytes_without_room();
        if needed == 0 || self.last_pruned.is_some_and(|last| last.elapsed() < 6 * RETRY) {
            return Ok(());
        }
        self.last_pruned = Some(Instant::now());
        let disk_is_full = self.settings().max_used < self.setup.limits.max_total_size;
        if !disk_is_full && self.prune(needed).is_ok() {
            self.record(true)?;
        }
        let store = self.setup.store.folder.display();
        let message = if disk_is_full {
            format!(
                "the disk that holds {store} is full, so undo cannot save every file; still guarding"
            )
        } else {
            format!(
                "{store} has reached max_total_size, so undo cannot save every file; still guarding"
            )
        };
        if self.tracker.known.bytes_without_room() > 0 {
            self.setup.hooks.tell_once(UnsavedReason::NoRoom.words(), message);
        }
        Ok(())
    }

    pub(super) fn prune(&mut self, needed: u64) -> Result<()> {
        let Setup { store, limits, hooks, .. } = &self.setup;
        let dropped = prune::prune(store, &mut self.tracker.objects, limits, needed)?;
        if dropped > 0 {
            let sessions = guard_sys::text::count(dropped as u64, "older session");
            hooks.tell(format!("undo dropped {sessions} to stay within max_total_size"));
        }
        Ok(())
    }
}
