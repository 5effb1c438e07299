//! Completes the ledger with what only the disk can tell.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gix::ObjectId;

use super::Workspace;
use super::ledger::{LedgerEntry, Recent};
use crate::Stamp;
use crate::processes::files_being_written;
use crate::repo::{Repos, blob_ids};

/// A change is noted before it happens; after this long the file is open or the change is over.
const QUIET: Duration = Duration::from_millis(500);
/// How long a removed file's entry waits for the file to be created again.
const VACANT: Duration = Duration::from_secs(10);
const LARGEST_HASHED: u64 = 16 << 20;
const MOST_BLOBS: usize = 100_000;

/// What has become of a file that a session changed.
enum State {
    /// With a descriptor in /proc that holds it.
    Open(PathBuf),
    Left(Stamp),
    Gone,
}

/// What git says of a file as it was before a session changed it.
pub(super) struct Origin {
    pub path: PathBuf,
    /// What the ledger knew of the change when git was asked.
    recent: Recent,
    /// The file held nothing that git did not.
    pub was_clean: bool,
}

impl Workspace {
    /// Records how sessions left the files that they have finished writing, so that a later edit
    /// shows as the person's. Call it about once a second; it returns at once when idle.
    ///
    /// `members` lists the session's processes. `catch_up` must note all changes that have begun, or
    /// a session's own write could be taken for the person's.
    pub fn settle(&self, members: impl Fn() -> Vec<u32>, catch_up: impl FnOnce()) {
        // Reading git can take long, and what is noted meanwhile has yet to get its origin.
        let began = Instant::now();
        self.settle_origins();
        let quiet = |entry: &LedgerEntry| entry.recent.noted.is_none_or(|at| at + QUIET < began);
        let mut open_files = None;
        let look = |(path, seen): (PathBuf, LedgerEntry)| {
            let still_held = |fd: &PathBuf| fd.read_link().is_ok_and(|file| file == path);
            let find_holder = || {
                open_files
                    .get_or_insert_with(|| files_being_written(&members()))
                    .get(&path)
                    .cloned()
            };
            let holder = (seen.own
                && path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()))
            .then(|| seen.recent.holder.clone().filter(still_held).or_else(find_holder));
            // Only a stamp that is taken after the file was closed is the last one.
            let state = match holder.flatten() {
                Some(holder) => State::Open(holder),
                None => path
                    .symlink_metadata()
                    .map_or(State::Gone, |metadata| State::Left(Stamp::of(&metadata))),
            };
            (path, seen.recent.noted, state)
        };
        let found: Vec<_> = self.pending(quiet).into_iter().map(look).collect();
        if !found.is_empty() {
            catch_up();
        }
        for (path, noted, state) in found {
            self.seal(&path, noted, state);
        }
    }

    /// Does nothing if the file has changed since `noted`.
    fn seal(&self, path: &Path, noted: Option<Instant>, state: State) {
        let mut ledger = self.lock_ledger();
        let unchanged = |entry: &&mut LedgerEntry| entry.recent.noted == noted;
        let Some(entry) = ledger.entries.get_mut(path).filter(unchanged) else { return };
        match state {
            State::Open(holder) => entry.recent.holder = Some(holder),
            State::Left(stamp) => {
                entry.after = entry.after.or(Some(stamp));
                entry.recent = Recent::default();
                ledger.pending.remove(path);
            }
            // The person's file may come back from a stash or a backup at any time.
            State::Gone if noted.is_some_and(|at| at.elapsed() < VACANT) => {}
            State::Gone => {
                if entry.own || entry.has_new_name {
                    ledger.entries.remove(path);
                }
                ledger.pending.remove(path);
            }
        }
    }

    fn pending(&self, wanted: impl Fn(&LedgerEntry) -> bool) -> Vec<(PathBuf, LedgerEntry)> {
        let ledger = self.lock_ledger();
        let entries = ledger.pending.iter().filter_map(|path| ledger.entries.get_key_value(path));
        entries
            .filter(|(_, entry)| wanted(entry))
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect()
    }

    /// Finds out which files held nothing of the person's when a session began to write them.
    pub(super) fn find_origins(&self) -> Vec<Origin> {
        let unsettled = |entry: &LedgerEntry| {
            !entry.own && (entry.recent.before.is_some() || entry.recent.recreated)
        };
        let (mut repos, mut origins) = (self.repos(), Vec::new());
        for (path, LedgerEntry { recent, .. }) in self.pending(unsettled) {
            // Git does not merge into a file that has edits.
            let was_clean = repos.around(&path).is_some_and(|repo| {
                recent.before.is_some_and(|before| repo.committed_with(&path, before))
                    || recent.recreated && repo.is_merging()
            });
            origins.push(Origin { path, recent, was_clean });
        }
        origins
    }

    /// Records what `find_origins` finds. The index tells, so this must run before each git command
    /// changes it.
    pub(super) fn settle_origins(&self) {
        for Origin { path, recent, was_clean } in self.find_origins() {
            // What was noted while git was read is left for the next time.
            if let Some(entry) = self.lock_ledger().entries.get_mut(&path)
                && entry.recent.before == recent.before
            {
                entry.own |= was_clean && !entry.recent.foreign;
                entry.recent.before = None;
                entry.recent.recreated &= !recent.recreated;
            }
        }
    }

    /// Returns the sessions' files whose present content is not among the ledger's blobs.
    pub(super) fn unhashed_own_files(&self) -> Vec<PathBuf> {
        let ledger = self.lock_ledger();
        let unhashed = ledger.entries.iter().filter(|(_, entry)| entry.own && !entry.recent.hashed);
        unhashed.map(|(path, _)| path.clone()).collect()
    }

    /// Remembers the content that git is about to store, to know the sessions' commits and stashes.
    pub(super) fn remember_own_content(&self) {
        let mut repos = self.repos();
        for path in self.unhashed_own_files() {
            let Ok(now) = path.symlink_metadata() else { continue };
            let ids = if self.owns(&path, &now) {
                ids_worth_remembering(&path, &now, &mut repos)
            } else {
                Vec::new()
            };
            let mut ledger = self.lock_ledger();
            if ledger.blobs.len() < MOST_BLOBS {
                ledger.blobs.extend(ids);
            }
            if let Some(entry) = ledger.entries.get_mut(&path) {
                entry.recent.hashed = entry.after.is_some();
            }
        }
    }

    /// The next write of each of these files puts the person's work into it.
    pub(super) fn expect_persons_work(&self, files: &[PathBuf]) {
        let mut ledger = self.lock_ledger();
        for path in files {
            ledger.entries.entry(path.clone()).or_default().recent.foreign = true;
        }
    }
}

/// Returns the ids that git could give a file, unless it is too large to hash before a command.
pub(super) fn ids_worth_remembering(
    path: &Path,
    now: &Metadata,
    repos: &mut Repos,
) -> Vec<ObjectId> {
    if now.len() > LARGEST_HASHED {
        return Vec::new();
    }
    repos.around(path).map_or_else(|| blob_ids(path, now), |repo| repo.blob_ids(path, now))
}
