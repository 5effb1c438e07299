//! What `log --follow` and `log --cursor-file` need: a start, a way to wait, and a saved cursor.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use guard_log::reader::{self, Log};
use guard_log::stream::Cursor;
use guard_sys::text::inert_path;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::log_select::Selection;

/// How often to look for logs that did not exist before.
const LOOK_AROUND_MS: u16 = 1000;

pub fn start_of_latest_session(selection: &Selection) -> Result<Cursor> {
    let latest = reader::latest(&selection.sessions, &std::env::current_dir().unwrap_or_default());
    let mut cursor = Cursor::default();
    for log in &selection.logs {
        let session = latest.filter(|(holder, _)| holder == log).map(|(_, session)| session);
        cursor.skip(log, session.map(|session| session.tally.first_record.saturating_sub(1)))?;
    }
    Ok(cursor)
}

pub struct Waiter {
    /// `None` when the user has used up the machine's allowance; the logs are then polled.
    changes: Option<Inotify>,
    watched: Vec<Log>,
}

impl Waiter {
    pub fn new() -> Self {
        let changes = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        Self { changes, watched: Vec::new() }
    }

    /// Returns all the logs once one of them may have grown.
    pub fn changed_logs(&mut self, list: impl Fn() -> Result<Vec<Log>>) -> Result<Vec<Log>> {
        loop {
            let logs = list()?;
            let Some(changes) = &self.changes else {
                std::thread::sleep(Duration::from_millis(LOOK_AROUND_MS.into()));
                return Ok(logs);
            };
            if logs != self.watched {
                if logs
                    .iter()
                    .any(|log| changes.add_watch(&log.folder, AddWatchFlags::IN_MODIFY).is_err())
                {
                    self.changes = None;
                }
                self.watched.clone_from(&logs);
                return Ok(logs);
            }
            let stdout = io::stdout();
            let mut waits = [
                PollFd::new(changes.as_fd(), PollFlags::POLLIN),
                PollFd::new(stdout.as_fd(), PollFlags::empty()),
            ];
            let ready = poll(&mut waits, LOOK_AROUND_MS).unwrap_or(0);
            if waits[1].any() == Some(true) {
                return Err(io::Error::from(ErrorKind::BrokenPipe).into());
            }
            if ready > 0 {
                // A transaction is many writes.
                std::thread::sleep(Duration::from_millis(50));
                while changes.read_events().is_ok() {}
                return Ok(logs);
            }
        }
    }
}

pub struct CursorFile<'a> {
    path: Option<&'a Path>,
    saved: Option<Cursor>,
}

impl<'a> CursorFile<'a> {
    pub fn new(path: Option<&'a Path>) -> Self {
        Self { path, saved: None }
    }

    pub fn read(path: &Path) -> Result<Cursor> {
        let cursor = match std::fs::read_to_string(path) {
            Ok(text) if !text.trim().is_empty() => text.parse(),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Cursor::default()),
        };
        cursor.with_context(|| inert_path(path))
    }

    /// The output goes first, so that after a crash a record may come twice but is never missed.
    pub fn save(&mut self, out: &mut impl Write, cursor: &Cursor) -> Result<()> {
        out.flush()?;
        let Some(path) = self.path.filter(|_| self.saved.as_ref() != Some(cursor)) else {
            return Ok(());
        };
        let replace = || -> Result<()> {
            let folder = std::path::absolute(path)?.with_file_name("");
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(format!("{cursor}\n").as_bytes())?;
            draft.persist(path)?;
            Ok(())
        };
        self.saved = Some(cursor.clone());
        replace().with_context(|| format!("cannot save the cursor in {}", inert_path(path)))
    }
}
