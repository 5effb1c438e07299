//! Lets tests use a store in any folder, on a machine whose clocks they move, and look inside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_policy::Place;
use guard_protocol::event::SessionInfo;
use guard_sys::account::Account;

use crate::catalog::{Catalog, RecordedSession};
use crate::error::{Error, Result};
use crate::frames::Frames;
use crate::journal::{JournalEntry, append_entries};
pub use crate::machine::{Machine, ThisMachine};
use crate::objects::Objects;
pub use crate::path_state::{Nanos, SECOND, now};
use crate::scan_hooks::SessionScanHooks;
use crate::store::Store;
use crate::timeline::Timeline;
use crate::watch::Watcher;
use crate::{History, IsDisposable, Limits, Tell, Undo, UndoResult};

/// Describes a store for a test.
pub struct TestStore {
    /// The store lies here.
    pub folder: PathBuf,
    /// It belongs to this user.
    pub owner: Account,
    /// It takes its time from this machine.
    pub machine: Arc<dyn Machine>,
    /// A session may watch this many folders.
    pub most_watches: usize,
}

impl TestStore {
    fn store(&self) -> Store {
        Store { folder: self.folder.clone(), machine: self.machine.clone() }
    }

    /// Works as [`History::start`] does.
    pub fn start(
        &self,
        session: Arc<SessionInfo>,
        places: &[Place],
        limits: Limits,
        is_disposable: IsDisposable,
        tell: Tell,
    ) -> Result<History> {
        let watcher = Watcher::with_limit(self.most_watches);
        let hooks = SessionScanHooks::new(watcher, is_disposable, tell);
        History::start_with(self.store(), session, places, limits, hooks)
    }

    /// Lists the sessions as their owner sees them from the folder `cwd`.
    pub fn catalog(&self, cwd: &Path) -> Result<Catalog> {
        Catalog::of(vec![(self.owner.clone(), self.store())], cwd.to_owned(), self.owner.uid)
    }

    /// Returns the latest session's journal.
    pub fn latest_journal(&self) -> Result<TestJournal> {
        let sessions = self.catalog(Path::new("/"))?.sessions;
        sessions.into_iter().next().map(TestJournal).ok_or(Error::NoHistory)
    }

    /// Checks each data file that is due for that, and says of each whether it is sound.
    pub fn scrub(&self) -> Result<Vec<bool>> {
        let mut objects = Objects::open(&self.folder)?;
        objects.refresh()?;
        objects.due_for_scrub().iter().map(|scrub| Ok(objects.scrub(scrub)?)).collect()
    }
}

/// Reads a session's journal as it is, without a look at the project.
pub struct TestJournal(RecordedSession);

impl TestJournal {
    fn timeline(&self) -> Result<Timeline> {
        Ok(Timeline::new(self.0.stored.entries()?))
    }

    /// Returns the journal's file.
    pub fn path(&self) -> PathBuf {
        self.0.stored.journal_path()
    }

    /// Says whether a recorder holds the session.
    pub fn is_being_recorded(&self) -> bool {
        self.0.stored.is_being_recorded()
    }

    /// Says whether a change has left a file with this content.
    pub fn has_saved(&self, content: &[u8]) -> Result<bool> {
        let (timeline, hash) = (self.timeline()?, blake3::hash(content));
        let states = timeline.paths.values().flatten().filter_map(|change| change.after.as_ref());
        Ok(states.filter_map(|state| state.content()).any(|saved| hash == *saved))
    }

    /// Says how far the wall clock is ahead of the journal's.
    pub fn clock_ahead(&self) -> Result<Nanos> {
        Ok(self.0.clock()?.ahead())
    }

    /// Returns the latest time in the journal, on its own clock.
    pub fn latest_time(&self) -> Result<Nanos> {
        Ok(self.timeline()?.clock.latest)
    }

    /// Returns the time of the last step, on the journal's clock.
    pub fn last_step_time(&self) -> Result<Option<Nanos>> {
        Ok(self.timeline()?.steps.last().map(|step| step.time))
    }

    /// Says whether the journal confirms that every event before `time` has arrived.
    pub fn confirms_delivery(&self, time: Nanos) -> Result<bool> {
        let confirms = |entry: &JournalEntry| matches!(entry, JournalEntry::Delivered { until } if *until >= time);
        Ok(self.0.stored.entries()?.iter().any(confirms))
    }

    /// Rewrites the journal without those confirmations.
    pub fn drop_confirmations(&self) -> Result<()> {
        let mut entries = self.0.stored.entries()?;
        entries.retain(|entry| !matches!(entry, JournalEntry::Delivered { .. }));
        Ok(append_entries(&mut Frames::open(&self.path(), false)?, &entries)?)
    }
}

/// Carries out an undo in which something happens between the plan and its first action.
pub fn undo_with_interruption(undo: Undo, happen: impl FnOnce()) -> Result<UndoResult> {
    undo.carry_out_after(None, happen)
}
