//! Where a log lies, who may open it, and how writers and readers share it.
//!
//! Whoever can read a file can hold a read lock on it, so with SQLite's own locks a user could
//! stop root's writer. The database is therefore opened without them, and without shared memory:
//! each connection keeps a private index of the write-ahead log. Writers take turns through a
//! lock file that only root can open. A reader's view stays good until the next checkpoint; it
//! asks writers to put that off by locking the folder, and notices if one went ahead anyway.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use guard_sys::state;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rustix::fs::XattrFlags;
use rustix::io::Errno;

use crate::error::{Error, Result};

pub const DATABASE: &str = "log.db";
pub const WRITE_AHEAD: &str = "log.db-wal";
pub const SCHEMA_VERSION: u32 = 1;

/// Says where the writer keeps its files, and where the journal listens.
#[derive(Clone, Debug)]
pub struct Locations {
    /// This folder holds a folder for each uid.
    pub users: PathBuf,
    /// This folder holds what a controller could not store before it ended.
    pub backlogs: PathBuf,
    /// Journald takes messages on this socket.
    pub journal_socket: PathBuf,
}

impl Default for Locations {
    fn default() -> Self {
        Self {
            users: state::user_folder(0).with_file_name(""),
            backlogs: Path::new(state::RUNTIME).join("log-backlog"),
            journal_socket: "/run/systemd/journal/socket".into(),
        }
    }
}

impl Locations {
    /// Puts everything below one folder, for tests and benchmarks.
    pub fn below(folder: &Path) -> Self {
        Self {
            users: folder.join("users"),
            backlogs: folder.join("backlogs"),
            journal_socket: folder.join("journal"),
        }
    }

    /// Returns the folder of this user's log.
    pub fn folder(&self, uid: u32) -> PathBuf {
        self.users.join(uid.to_string()).join("log")
    }
}

/// Makes a folder with this mode, and its missing parents open to all, whatever the umask.
pub fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) = folder.parent().filter(|parent| !parent.exists()) {
        make_folder(parent, 0o755)?;
    }
    match fs::DirBuilder::new().mode(mode).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode))),
    }
}

/// Lets one user besides the owner enter and list a folder. Without ACLs that user needs sudo.
pub fn admit(folder: &Path, uid: u32) -> io::Result<()> {
    const VERSION: u32 = 2;
    const NOBODY: u32 = u32::MAX;
    // Tag, rights and id of the owner, the user, the group, the mask and all others.
    let entries: [(u16, u16, u32); 5] = [
        (0x01, 7, NOBODY),
        (0x02, 5, uid),
        (0x04, 0, NOBODY),
        (0x10, 5, NOBODY),
        (0x20, 0, NOBODY),
    ];
    let mut acl = VERSION.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    match rustix::fs::setxattr(folder, "system.posix_acl_access", &acl, XattrFlags::empty()) {
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn connect(name: &Path, flags: OpenFlags) -> Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags_and_vfs(name, flags, "unix-none")?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // In this mode SQLite keeps the index of the write-ahead log on the heap.
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY")?;
    Ok(database)
}

/// 0 for a database that is still empty.
pub fn schema_version(database: &Connection) -> Result<u32> {
    let version = database.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if version > SCHEMA_VERSION {
        return Err(Error::LaterFormat { found: version, known: SCHEMA_VERSION });
    }
    Ok(version)
}

/// Changes with each checkpoint, and when another program rewrites or replaces the database.
#[derive(Debug, PartialEq)]
pub struct Generation {
    database: Option<(u64, i64, i64)>,
    write_ahead_header: Option<Vec<u8>>,
}

impl Generation {
    pub fn of(folder: &Path) -> Self {
        let database = folder.join(DATABASE).metadata().ok();
        let write_ahead_header = File::open(folder.join(WRITE_AHEAD)).ok().map(|file| {
            let mut header = Vec::with_capacity(32);
            // What could be read is enough to tell one generation from another.
            let _ = file.take(32).read_to_end(&mut header);
            header
        });
        let database = database.map(|file| (file.ino(), file.mtime(), file.mtime_nsec()));
        Self { database, write_ahead_header }
    }

    pub fn has_write_ahead(&self) -> bool {
        self.write_ahead_header.is_some()
    }
}
