//! One user's records on their way to the database, and what becomes of them while it fails.

use std::fs;
use std::path::Path;

use guard_sys::random;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files;
use crate::record::{Kind, LogRecord};
use crate::session::LoggedSession;

/// How much is held back while the database cannot be written.
const MOST_RECORDS: usize = 2000;
const MOST_BYTES: usize = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Backlog {
    pub records: Vec<LogRecord>,
    pub sessions: FxHashMap<String, LoggedSession>,
    /// How many of the first records the journal has been told about.
    pub journaled: usize,
}

impl Backlog {
    /// Adds to the session's gap of the same cause, if that has not been stored yet.
    pub fn add_gap(&mut self, session: &str, lost: u64, cause: &str) {
        let gap = LogRecord::gap(session, lost, cause);
        let same = |record: &&mut LogRecord| {
            record.kind == Kind::Gap && record.session == session && record.subject == gap.subject
        };
        match self.records.iter_mut().find(same) {
            Some(earlier) => earlier.detail.count = Some(earlier.detail.count.unwrap_or(0) + lost),
            None => self.records.push(gap),
        }
    }

    /// After a failed write: keeps refusals and the like for another try, and turns the other
    /// records into gaps. Returns how many were given up.
    pub fn shed(&mut self, cause: &str) -> u64 {
        let mut lost: FxHashMap<String, u64> = FxHashMap::default();
        let (mut count, mut bytes) = (0, 0);
        self.records.retain_mut(|record| {
            record.id = 0;
            let fits = count < MOST_RECORDS && bytes + record.subject.len() <= MOST_BYTES;
            let keep = matches!(record.kind, Kind::Gap | Kind::End) || fits && !record.is_routine();
            if keep {
                (count, bytes) = (count + 1, bytes + record.subject.len());
            } else {
                *lost.entry(std::mem::take(&mut record.session)).or_default() += 1;
            }
            keep
        });
        self.journaled = self.records.len();
        for (session, count) in &lost {
            self.add_gap(session, *count, cause);
        }
        lost.values().sum()
    }

    /// Leaves the records in `folder`, which is in memory, for whichever controller writes next.
    pub fn hand_over(&mut self, folder: &Path, uid: u32) -> Result<()> {
        files::make_folder(folder, 0o700)?;
        let name = format!("{}{:016x}", prefix(uid), random());
        guard_sys::files::replace(&folder.join(name), &serde_json::to_vec(self)?, 0o600)?;
        *self = Self::default();
        Ok(())
    }

    pub fn take_over(&mut self, folder: &Path, uid: u32) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if !entry.file_name().as_encoded_bytes().starts_with(prefix(uid).as_bytes()) {
                continue;
            }
            let left = fs::read(entry.path())
                .ok()
                .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
            // Of several controllers, only one can remove the file.
            if let Some(left) = left
                && fs::remove_file(entry.path()).is_ok()
            {
                self.journaled += left.records.len();
                self.records.splice(..0, left.records);
                self.sessions.extend(left.sessions);
            }
        }
    }
}

/// Begins with the version of the format.
fn prefix(uid: u32) -> String {
    format!("v1-{uid}-")
}
