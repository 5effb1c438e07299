//! Keeps the ledger of what sessions wrote: in the workspace, on the disk, and through a crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use guard_policy::{Change, Class, Stamp};
use guard_protocol::event::{FileEvent, FileOperation};
use guard_sys::clock::since_boot;
use guard_sys::rights::{UserRights, as_root};
use guard_sys::state;
use parking_lot::Mutex;

use super::change_journal::{ChangeJournal, JournalEntry};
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
    /// The time of the last operation that an earlier controller took. If that was killed just
    /// then, the kernel hands the operation over again.
    last_inherited: AtomicU64,
}

impl LedgerKeeper {
    pub fn new(core: Arc<Core>) -> Self {
        let journal = ChangeJournal::at(core.saved(|saved| saved.journal_file()));
        let journal = core.history.is_some().then(|| Mutex::new(journal));
        Self { core, journal, is_stale: false.into(), last_inherited: 0.into() }
    }

    /// Reads the stored ledgers, and what a controller that was killed had not stored yet.
    pub fn load(&self, rights: &UserRights) {
        self.merge_stored(rights);
        let entries = self.journal.as_ref().map(|journal| journal.lock().read());
        for (time, entry) in entries.into_iter().flatten().filter(|(time, _)| is_recent(*time)) {
            match entry {
                JournalEntry::Snapshot(bytes) => self.core.workspace.restore_snapshot(&bytes),
                JournalEntry::Operation(changes) => {
                    self.last_inherited.store(time, Ordering::Relaxed);
                    self.apply(changes);
                }
            }
        }
    }

    /// Takes a change that the kernel let through at `time`. `replaced` is what a rename replaces.
    pub fn note(&self, event: &FileEvent, replaced: Option<Stamp>, time: u64) {
        let changes = changes_of(event, replaced);
        let is_repeat = time == self.last_inherited.load(Ordering::Relaxed);
        if changes.is_empty() || is_repeat || !is_recent(time) {
            return;
        }
        // The lock keeps a snapshot from falling between the journal's entry and the ledger's.
        let mut journal = self.journal.as_ref().map(Mutex::lock);
        if let Some(journal) = &mut journal {
            journal.append(time, &JournalEntry::Operation(changes.clone()));
        }
        self.apply(changes);
    }

    fn apply(&self, changes: Vec<Change>) {
        for change in changes {
            self.core.workspace.note(change);
        }
        self.is_stale.store(true, Ordering::Relaxed);
    }

    /// Stores the ledger, if it has changed. It merges first, because another session may work on
    /// the same project.
    pub fn save(&self, rights: &UserRights) {
        let Some(journal) = &self.journal else { return };
        if !self.is_stale.swap(false, Ordering::Relaxed) {
            return;
        }
        self.merge_stored(rights);
        let (ledger, info) = (self.core.workspace.ledger(), &self.core.info);
        let (length, snapshot) = {
            let journal = journal.lock();
            (journal.length(), self.core.workspace.snapshot())
        };
        // Only a later save can tell how the session has left a file that it is still changing.
        self.is_stale.fetch_or(snapshot.has_fresh_changes, Ordering::Relaxed);
        let entry = JournalEntry::Snapshot(snapshot.encode());
        journal.lock().replace_first(length, since_boot(), &entry);
        for project in &info.projects {
            if let Err(error) =
                state::store(&state::ledger_file(info.account.uid, project), &ledger)
            {
                log::warn!("later sessions will take this one's files for the person's: {error}");
            }
        }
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
