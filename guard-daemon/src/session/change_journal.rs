//! The ledger as it was at one instant, and every change since. Without them, the successor of a
//! controller that was killed would take a build's own files for the person's. The stored ledger
//! cannot serve as that instant: it is compared with the disk, where a build goes on meanwhile.
//!
//! The file lies in /run, which is memory. A change that misses it only makes the judge stricter.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use guard_policy::Change;
use guard_sys::files::{self, remove_if_present};
use guard_sys::rights::as_root;
use serde::{Deserialize, Serialize};

/// It grows to this only while the ledger cannot be stored.
const MOST_BYTES: u64 = 128 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum JournalEntry {
    /// What `LedgerSnapshot::encode` gave.
    Snapshot(Vec<u8>),
    /// What one operation on a file has changed.
    Operation(Vec<Change>),
}

pub struct ChangeJournal {
    path: PathBuf,
    file: Option<File>,
    length: u64,
}

impl ChangeJournal {
    /// It takes no change until it has been read.
    pub fn at(path: PathBuf) -> Self {
        Self { path, file: None, length: 0 }
    }

    /// Returns the entries that are in it, each with its time.
    pub fn read(&mut self) -> Vec<(u64, JournalEntry)> {
        let bytes = as_root(|| std::fs::read(&self.path)).unwrap_or_default();
        let (mut entries, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((entry, further)) = postcard::take_from_bytes(rest) {
            entries.push(entry);
            rest = further;
        }
        // A last entry that is only half there goes.
        self.start_over(&bytes[..bytes.len() - rest.len()]);
        entries
    }

    pub fn append(&mut self, time: u64, entry: &JournalEntry) {
        if self.length < MOST_BYTES
            && let Some(file) = &mut self.file
            && let Ok(bytes) = postcard::to_allocvec(&(time, entry))
        {
            match file.write_all(&bytes) {
                Ok(()) => self.length += bytes.len() as u64,
                Err(_) => self.length = MOST_BYTES,
            }
        }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Puts one entry in the place of those that were in it when it had this length.
    pub fn replace_first(&mut self, length: u64, time: u64, entry: &JournalEntry) {
        let Some(file) = &self.file else { return };
        let mut rest = vec![0; self.length.saturating_sub(length) as usize];
        if file.read_exact_at(&mut rest, length).is_err() {
            rest.clear();
        }
        let first = postcard::to_allocvec(&(time, entry)).unwrap_or_default();
        self.start_over(&[first, rest].concat());
    }

    pub fn close(&mut self) {
        self.file = None;
        if let Err(error) = as_root(|| remove_if_present(&self.path)) {
            log::warn!("cannot remove {}: {error}", self.path.display());
        }
    }

    fn start_over(&mut self, content: &[u8]) {
        let open = || {
            files::replace(&self.path, content, 0o600)?;
            File::options().read(true).append(true).mode(0o600).open(&self.path)
        };
        let opened =
            as_root(open).inspect_err(|error| log::warn!("{}: {error}", self.path.display()));
        (self.file, self.length) = (opened.ok(), content.len() as u64);
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_successor_reads_the_snapshot_and_what_came_after_it_up_to_a_torn_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("changes");
        let change =
            JournalEntry::Operation(vec![Change::Created(OsStr::from_bytes(b"/p/\xff").into())]);
        let snapshot = JournalEntry::Snapshot(b"ledger".into());
        let mut journal = ChangeJournal::at(path.clone());
        assert!(journal.read().is_empty());
        journal.append(1, &change);
        let saved = journal.length();
        journal.append(2, &change);
        journal.replace_first(saved, 1, &snapshot);
        journal.append(3, &change);
        journal.append(4, &change);
        journal.file.unwrap().set_len(journal.length - 1).unwrap();

        let read = ChangeJournal::at(path).read();
        assert_eq!(
            format!("{read:?}"),
            format!("{:?}", [(1, &snapshot), (2, &change), (3, &change)])
        );
    }
}
