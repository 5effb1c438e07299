//! Follows the logs as they grow, and keeps a reader's place between runs.

use std::io::ErrorKind;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::error::{Error, Result};
use crate::reader::Log;
use crate::selection::Selection;
use crate::stream::{Cursor, Stream};

/// A follower looks this often for logs that did not exist before.
const LOOK_AROUND: Duration = Duration::from_secs(1);
/// A transaction is many writes, so a follower waits this long after the first.
const SETTLE: Duration = Duration::from_millis(50);

/// Waits for a selection's logs to grow.
pub struct LogFollower<'a> {
    selection: &'a Selection,
    /// It is `None` when the user has used up the machine's allowance. The logs are then polled.
    inotify: Option<OwnedFd>,
    watched: Vec<Log>,
}

/// Says why a wait has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEnd {
    /// The stream may have more records.
    MayHaveGrown,
    /// Nobody reads the output any more.
    OutputClosed,
}

impl<'a> LogFollower<'a> {
    /// Prepares to follow the selection's logs, and those that appear later.
    pub fn new(selection: &'a Selection) -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { selection, inotify, watched: Vec::new() }
    }

    /// Waits until a stream that has reached its end can go on, or until the other end of `output`,
    /// a pipe or a socket to which the records go, is closed.
    pub fn wait(&mut self, stream: &mut Stream, output: BorrowedFd) -> Result<WaitEnd> {
        let logs = loop {
            let logs = self.selection.current_logs()?;
            let Some(inotify) = &self.inotify else {
                std::thread::sleep(LOOK_AROUND);
                break logs;
            };
            if logs != self.watched {
                self.watch(&logs);
                break logs;
            }
            let mut waits =
                [PollFd::new(inotify, PollFlags::IN), PollFd::new(&output, PollFlags::empty())];
            let ready = poll(&mut waits, LOOK_AROUND.try_into().ok().as_ref()).unwrap_or(0);
            if !waits[1].revents().is_empty() {
                return Ok(WaitEnd::OutputClosed);
            }
            if ready > 0 {
                std::thread::sleep(SETTLE);
                // The events only serve to end the wait.
                while rustix::io::read(inotify, &mut [0u8; 4096]).is_ok() {}
                break logs;
            }
        };
        stream.resume(&logs);
        Ok(WaitEnd::MayHaveGrown)
    }

    fn watch(&mut self, logs: &[Log]) {
        for log in logs {
            if let Some(inotify) = &self.inotify
                && inotify::add_watch(inotify, &log.folder, WatchFlags::MODIFY).is_err()
            {
                self.inotify = None;
            }
        }
        self.watched = logs.to_vec();
    }
}

/// Keeps a cursor in a file, so that a later run goes on where this one stopped.
pub struct CursorFile {
    path: PathBuf,
    saved: Option<Cursor>,
}

impl CursorFile {
    /// Uses the file at `path`, which need not exist.
    pub fn new(path: PathBuf) -> Self {
        Self { path, saved: None }
    }

    /// Reads the cursor. A missing or empty file means the start of the logs.
    pub fn read(&self) -> Result<Cursor> {
        let cursor = match std::fs::read_to_string(&self.path) {
            Ok(text) if !text.trim().is_empty() => text.parse(),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Cursor::default()),
        };
        cursor.map_err(|cause| Error::in_file(&self.path, cause))
    }

    /// Saves the cursor if it has moved. The caller delivers the records first, so that after a
    /// crash one may come twice but is never missed.
    pub fn save(&mut self, cursor: &Cursor) -> Result<()> {
        if self.saved.as_ref() != Some(cursor) {
            guard_sys::files::replace(&self.path, format!("{cursor}\n").as_bytes(), 0o600)
                .map_err(|cause| Error::CursorNotSaved { path: self.path.clone(), cause })?;
            self.saved = Some(cursor.clone());
        }
        Ok(())
    }
}
