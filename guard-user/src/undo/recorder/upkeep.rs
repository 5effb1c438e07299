//! What a recorder does for the store as a whole.

use std::io::Result;
use std::time::Instant;

use super::{RETRY, Recorder, Setup};
use crate::undo::entry::Reason;
use crate::undo::prune;

impl Recorder {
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
            self.setup.lookout.tell_once(Reason::NoRoom.words(), message);
        }
        Ok(())
    }

    pub(super) fn prune(&mut self, needed: u64) -> Result<()> {
        let Setup { store, limits, lookout, .. } = &self.setup;
        let dropped = prune::prune(store, &mut self.tracker.objects, limits, needed)?;
        if dropped > 0 {
            let sessions = crate::log::describe::count(dropped as u64, "older session");
            lookout.tell(format!("undo dropped {sessions} to stay within max_total_size"));
        }
        Ok(())
    }
}
