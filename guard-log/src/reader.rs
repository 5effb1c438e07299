//! Finds the logs that the caller may read, and reads them without disturbing the writer.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use guard_sys::clock::timestamp;
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use crate::error::{Error, Result};
use crate::files::{self, DATABASE, Generation, Locations};
use crate::session::LoggedSession;

const MOST_TRIES: usize = 20;

/// Names one user's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    /// This folder holds the database.
    pub folder: PathBuf,
}

impl Log {
    /// `None` when nothing has been recorded there.
    fn at(folder: &Path) -> Result<Option<Self>> {
        match File::open(folder.join(DATABASE)) {
            Ok(_) => Ok(Some(Self { folder: folder.to_owned() })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                guard_sys::state::refuse_if_guarded("read the log")?;
                Err(Error::NotOpen(folder.to_owned()))
            }
            Err(error) => Err(Error::in_file(folder, error)),
        }
    }

    /// Every user's log for root, else the caller's own.
    fn visible(locations: &Locations) -> Result<Vec<Self>> {
        guard_sys::state::refuse_if_guarded("read the log")?;
        let own = rustix::process::geteuid();
        let mut uids = vec![own.as_raw()];
        if own.is_root() {
            let folders = fs::read_dir(&locations.users).into_iter().flatten().flatten();
            uids = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect();
            uids.sort_unstable();
        }
        uids.iter().filter_map(|uid| Self::at(&locations.folder(*uid)).transpose()).collect()
    }

    /// Opens the copies of logs in these folders. Without any, it opens this machine's logs: every
    /// user's for root, else the caller's own.
    pub(crate) fn open_all(copies: &[PathBuf]) -> Result<Vec<Self>> {
        if copies.is_empty() {
            return Self::visible(&Locations::default());
        }
        let open =
            |folder: &PathBuf| Self::at(folder)?.ok_or_else(|| Error::NoDatabase(folder.clone()));
        copies.iter().map(open).collect()
    }

    /// Runs `work` on the log as it is now. If a checkpoint got in the way it is run again, so it
    /// must have no effects.
    pub fn read<T>(&self, mut work: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
        let folder = File::open(&self.folder)?;
        // The lock only saves retries, so it is not worth a long wait.
        for _ in 0..200 {
            if folder.try_lock_shared().is_ok() {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        for _ in 0..MOST_TRIES {
            let before = Generation::of(&self.folder);
            let outcome = self.connect(&before).and_then(|database| work(&database));
            if Generation::of(&self.folder) == before {
                return outcome.map_err(|cause| Error::InLog {
                    folder: self.folder.clone(),
                    cause: Box::new(cause),
                });
            }
        }
        Err(Error::ChangingTooFast)
    }

    fn connect(&self, generation: &Generation) -> Result<Connection> {
        // SQLite's own tools remove the write-ahead log, and a reader cannot make a new one.
        let options = if generation.has_write_ahead() { "" } else { "?immutable=1" };
        let path = std::path::absolute(self.folder.join(DATABASE))?;
        let escaped: String =
            path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database = files::connect(Path::new(&format!("file:{escaped}{options}")), flags)?;
        if files::schema_version(&database)? == 0 {
            return Err(Error::NotALog);
        }
        database.execute_batch("BEGIN")?;
        Ok(database)
    }

    fn sessions(&self) -> Result<Vec<LoggedSession>> {
        self.read(LoggedSession::load_all)
    }

    fn time_of(&self, id: u64) -> Result<Option<Timestamp>> {
        let select = "SELECT time FROM records WHERE id = ?";
        let time = self.read(|database| {
            Ok(database.query_row(select, [id], |row| row.get(0)).optional()?)
        })?;
        Ok(time.map(timestamp))
    }
}

/// Says when the event with this id, as `guard-ebpf log` shows it, happened. Ids count up for each
/// user.
pub fn time_of(uid: u32, id: u64) -> Result<Timestamp> {
    let log = Log::at(&Locations::default().folder(uid))?;
    let time = log.map(|log| log.time_of(id)).transpose()?.flatten();
    time.ok_or(Error::NoSuchEvent(id))
}

/// The sessions of some logs, oldest first.
pub fn sessions(logs: &[Log]) -> Result<Vec<(Log, LoggedSession)>> {
    let mut all = Vec::new();
    for log in logs {
        all.extend(log.sessions()?.into_iter().map(|session| (log.clone(), session)));
    }
    all.sort_by_key(|(_, session)| (session.started, session.totals.first_record));
    Ok(all)
}

/// The latest session of the project that holds `cwd`, else the latest of all.
pub fn latest<'a>(
    sessions: &'a [(Log, LoggedSession)],
    cwd: &Path,
) -> Option<&'a (Log, LoggedSession)> {
    sessions.iter().rfind(|(_, session)| session.holds(cwd)).or(sessions.last())
}

/// The one session whose id begins so.
pub fn named<'a>(
    sessions: &'a [(Log, LoggedSession)],
    beginning: &str,
) -> Result<&'a (Log, LoggedSession)> {
    let mut found = sessions.iter().filter(|(_, session)| session.id.starts_with(beginning));
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Error::NoSuchSession(beginning.to_owned())),
        _ => Err(Error::AmbiguousSession(beginning.to_owned())),
    }
}
