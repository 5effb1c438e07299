//! Keeps the ledger of what sessions wrote: in the workspace, on the disk, and through a crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use guard_policy::{Change, Class, Stamp};
use guard_protocol::event::{FileEvent, FileOperation};
use guard_sys::clock::since_boot;
use guard_sys::rights::{UserRights, as_root};
use guard_sys::state;
use parking_lot::Mutex;

use super::change_journal::ChangeJournal;
use super::core::Core;

/// A change that waited longer for a controller does not count as the session's, because the
/// person may have edited the file since.
const LONGEST_DELAY_NANOSECONDS: u64 = 120_000_000_000;

pub struct LedgerKeeper {
    core: Arc<Core>,
    /// A session without a history has none, and stores no ledger.
    journal: Option<Mutex<ChangeJournal>>,
    /// Whether there has been a change that the stored ledger lacks.
    is_stale: AtomicBool,
}

impl LedgerKeeper {
    pub fn new(core: Arc<Core>) -> Self {
        let journal = ChangeJournal::at(core.saved(|saved| saved.journal_file()));
        let journal = core.history.is_some().then(|| Mutex::new(journal));
        Self { core, journal, is_stale: false.into() }
    }

    /// Reads the stored ledgers, and what a controller that was killed had not stored yet.
    pub fn load(&self, rights: &UserRights) {
        self.merge_stored(rights);
        let Some(journal) = &self.journal else { return };
        let unsaved = journal.lock().read();
        for (time, change) in unsaved {
            if is_recent(time) {
                self.core.workspace.note(change);
                self.is_stale.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Takes a change that the kernel let through at `time`. `replaced` is what a rename replaces.
    pub fn note(&self, event: &FileEvent, replaced: Option<Stamp>, time: u64) {
        if !is_recent(time) {
            return;
        }
        for change in changes_of(event, replaced) {
            if let Some(journal) = &self.journal {
                journal.lock().append(time, &change);
            }
            self.core.workspace.note(change);
            self.is_stale.store(true, Ordering::Relaxed);
        }
    }

    /// Stores the ledger, if it has changed. It merges first, because another session may work on
    /// the same project.
    pub fn save(&self, rights: &UserRights) {
        let Some(journal) = &self.journal else { return };
        if !self.is_stale.swap(false, Ordering::Relaxed) {
            return;
        }
        self.merge_stored(rights);
        let saved_length = journal.lock().length();
        let (ledger, info) = (self.core.workspace.ledger(), &self.core.info);
        for project in &info.projects {
            if let Err(error) =
                state::store(&state::ledger_file(info.account.uid, project), &ledger)
            {
                log::warn!("later sessions will take this one's files for the person's: {error}");
                return;
            }
        }
        journal.lock().drop_first(saved_length);
    }

    /// Stops the journal, which no later controller will need.
    pub fn close(&self) {
        if let Some(journal) = &self.journal {
            journal.lock().close();
        }
    }

    fn merge_stored(&self, _: &UserRights) {
        for project in &self.core.info.projects {
            let stored = as_root(|| state::read_ledger(self.core.info.account.uid, project));
            self.core.workspace.load_ledger(&stored);
        }
    }
}

fn is_recent(time: u64) -> bool {
    since_boot().saturating_sub(time) < LONGEST_DELAY_NANOSECONDS
}

fn changes_of(event: &FileEvent, replaced: Option<Stamp>) -> Vec<Change> {
    let (path, before) = (event.path.clone(), event.before);
    match (event.operation, event.to.clone()) {
        (FileOperation::Create, _) => vec![Change::Created(path)],
        (FileOperation::Link, Some(to)) => vec![Change::Created(to)],
        (FileOperation::Write, _) => vec![Change::Wrote { path, before }],
        (FileOperation::Unlink | FileOperation::Rmdir, _) if event.class != Class::Disposable => {
            vec![Change::Wrote { path: path.clone(), before }, Change::Removed(path)]
        }
        (FileOperation::Rename, Some(to)) => {
            let mut changes = Vec::new();
            // Editors save by moving the old file aside, or a new one onto it.
            if path.parent() == to.parent() {
                changes.push(Change::Wrote { path: path.clone(), before });
            }
            if replaced.is_some() {
                changes.push(Change::Wrote { path: to.clone(), before: replaced });
            }
            changes.push(Change::Renamed { from: path, to });
            changes
        }
        _ => Vec::new(),
    }
}
