//! One user's store: `index` and `data/` for content, and a folder in `sessions/` for each session.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Result};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use guard_sys::account::Account;

use crate::frames::{Frames, Lock, PATIENCE, sync_folder};
use crate::journal::{Header, JournalEntry, StoredPath, next_entries};
use crate::limits::Limits;
use crate::machine::{Machine, ThisMachine};
use crate::path_state::Nanos;

#[derive(Clone, Debug)]
pub struct Store {
    pub folder: PathBuf,
    pub machine: Arc<dyn Machine>,
}

/// A session's folder, named by its rank and its id. Its recorder holds a lock on it.
#[derive(Clone, Debug)]
pub struct StoredSession {
    pub folder: PathBuf,
    /// Greater than that of every earlier session. It is the start, unless the clock was set back.
    pub rank: Nanos,
    pub id: String,
}

fn private_folder(path: &Path) -> Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

impl Store {
    pub fn of_user(uid: u32) -> Self {
        Self::at(guard_sys::state::user_folder(uid).join("undo"))
    }

    /// The store in any folder.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, machine: Arc::new(ThisMachine) }
    }

    /// Root's part: the folder, given to its owner. Only root can write the folders above it.
    pub fn create_for(&self, owner: &Account) -> Result<()> {
        let above: Vec<_> = self.folder.ancestors().skip(1).take_while(|up| !up.exists()).collect();
        for folder in above.into_iter().rev() {
            private_folder(folder)?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
        }
        private_folder(&self.folder)?;
        std::os::unix::fs::lchown(&self.folder, Some(owner.uid), Some(owner.gid))
    }

    /// Held while reading content or saving it, up to the entry that names it.
    pub fn lock(&self) -> Result<Lock> {
        Lock::shared(&self.folder, PATIENCE)
    }

    /// Held while dropping content.
    pub fn lock_out_others(&self) -> Result<Lock> {
        Lock::exclusive(&self.folder, Duration::from_secs(2))
    }

    /// Newest first.
    pub fn sessions(&self) -> Result<Vec<StoredSession>> {
        let listing = match fs::read_dir(self.folder.join("sessions")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let session = |item: fs::DirEntry| {
            let name = item.file_name();
            let (rank, id) = name.to_str()?.split_once('-')?;
            Some(StoredSession { folder: item.path(), rank: rank.parse().ok()?, id: id.into() })
        };
        let mut sessions: Vec<_> = listing.filter_map(|item| session(item.ok()?)).collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.rank));
        Ok(sessions)
    }

    /// Finds the session's folder, or makes it.
    pub fn session_for(&self, header: &Header) -> Result<StoredSession> {
        let sessions = self.sessions()?;
        if let Some(known) = sessions.iter().find(|known| known.id == header.id) {
            return Ok(known.clone());
        }
        let after_newest = sessions.first().map_or(0, |newest| newest.rank.saturating_add(1));
        let rank = header.started.max(after_newest);
        let folder = self.folder.join(format!("sessions/{rank}-{}", header.id));
        for needed in [&self.folder.join("data"), &self.folder.join("sessions"), &folder] {
            private_folder(needed)?;
        }
        Ok(StoredSession { folder, rank, id: header.id.clone() })
    }

    /// Free bytes, less a reserve: the history must not be what fills a disk.
    pub fn room_on_disk(&self) -> u64 {
        let Ok(disk) = rustix::fs::statvfs(&self.folder) else { return 0 };
        if disk.f_blocks == 0 {
            // A filesystem without a size, such as ramfs.
            return u64::MAX;
        }
        let reserve = (disk.f_blocks.saturating_mul(disk.f_frsize) / 50).min(256 << 20);
        disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(reserve)
    }
}

impl StoredSession {
    pub fn journal_path(&self) -> PathBuf {
        self.folder.join("journal")
    }

    /// The journal's header, or if that is lost, what the rest of the journal tells of it.
    pub fn header(&self) -> Option<Header> {
        let first = next_entries(&mut Frames::open(&self.journal_path(), false).ok()?).ok()??;
        if let Some(JournalEntry::Started(header)) = first.into_iter().next() {
            return Some(header);
        }
        let mut projects = Vec::new();
        for entry in self.entries().ok()? {
            match entry {
                JournalEntry::Started(header) => return Some(header),
                JournalEntry::Baseline { root, .. } => projects.push(root),
                _ => {}
            }
        }
        Some(Header {
            id: self.id.clone(),
            started: self.rank,
            command: String::new(),
            projects,
            cgroup: StoredPath(PathBuf::new()),
            max_file_size: Limits::default().max_file_size,
        })
    }

    pub fn entries(&self) -> Result<Vec<JournalEntry>> {
        let mut journal = Frames::open(&self.journal_path(), false)?;
        let mut entries = Vec::new();
        while let Some(frame) = next_entries(&mut journal)? {
            entries.extend(frame);
        }
        Ok(entries)
    }

    /// Waits until the journal can be found after a power cut.
    pub fn sync_names(&self) -> Result<()> {
        for folder in self.folder.ancestors().take(3) {
            sync_folder(folder)?;
        }
        Ok(())
    }

    pub fn claim(&self) -> Result<Lock> {
        Lock::exclusive(&self.folder, Duration::from_secs(10))
    }

    pub fn is_being_recorded(&self) -> bool {
        Lock::shared(&self.folder, Duration::ZERO)
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
