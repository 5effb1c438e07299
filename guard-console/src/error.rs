//! Why the console cannot start, or cannot do what it was asked.

use std::io;
use std::path::{Path, PathBuf};

use guard_sys::text::inert_path;

/// An error says what went wrong in words for the person.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The port is taken, or is not this user's to take.
    #[error("cannot listen on 127.0.0.1:{0}: {1}")]
    Listen(u16, io::Error),
    /// The kernel lacks the diagnostics of TCP sockets.
    #[error("this kernel cannot say who connects (it needs CONFIG_INET_DIAG): {0}")]
    CallersUnknown(io::Error),
    /// The controller is from a release that does not close the console to sessions.
    #[error("the running controller cannot keep sessions away from a console; restart it: {0}")]
    NotClosed(guard_protocol::Error),
    /// A file cannot be read or written.
    #[error("{}: {}", inert_path(.0), .1)]
    File(PathBuf, String),
    /// Somebody else has written the file since it was opened.
    #[error("{} has changed since you opened it, so nothing was saved", inert_path(.0))]
    ChangedMeanwhile(PathBuf),
    /// A file that was to be made is there already.
    #[error("{} exists already, so nothing was saved", inert_path(.0))]
    Exists(PathBuf),
    /// The request cannot be met, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The page has sent something else than the call takes.
    #[error("the request is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    /// A system call has failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The person's account cannot be looked up.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    /// The controller is not there, or has refused.
    #[error(transparent)]
    Controller(#[from] guard_protocol::Error),
    /// The log cannot be read.
    #[error(transparent)]
    Log(#[from] guard_log::Error),
    /// The undo history cannot be read, or an undo cannot be made.
    #[error(transparent)]
    Undo(#[from] guard_undo::Error),
    /// A policy or a shell text cannot be used.
    #[error(transparent)]
    Policy(#[from] guard_policy::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, why: impl ToString) -> Self {
        Self::File(path.to_owned(), why.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
