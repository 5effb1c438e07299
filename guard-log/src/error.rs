//! What can go wrong in this crate.

use std::io;
use std::path::{Path, PathBuf};

use guard_sys::text::{inert, inert_path};
use rusqlite::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The logs hold no session.
    #[error("no session has been recorded yet")]
    NoSessions,
    /// No session's id begins with this text.
    #[error("there is no session {}; see `guard-ebpf log sessions`", inert(.0))]
    NoSuchSession(String),
    /// Several sessions' ids begin with this text.
    #[error("several sessions begin with {}; give more of the id", inert(.0))]
    AmbiguousSession(String),
    /// No record has this id.
    #[error("the log has no event {0}")]
    NoSuchEvent(u64),
    /// This folder was named as a copy of a log, and holds none.
    #[error("there is no log.db in {}", inert_path(.0))]
    NoDatabase(PathBuf),
    /// The caller may not read the log in this folder.
    #[error("the log in {} is not open to you; try sudo", inert_path(.0))]
    NotOpen(PathBuf),
    /// The database has none of a log's tables.
    #[error("it is not a guard-ebpf log")]
    NotALog,
    /// A later release has written the log.
    #[error("the log has format {found}, from a later guard-ebpf; this one knows format {known}")]
    LaterFormat {
        /// The log has this format.
        found: u32,
        /// This release reads formats up to this one.
        known: u32,
    },
    /// A checkpoint got in the way of every attempt to read.
    #[error("the log is changing too fast to be read; try again")]
    ChangingTooFast,
    /// A record's detail cannot be read.
    #[error("record {id} is damaged; run `guard-ebpf log verify`: {cause}")]
    DamagedRecord {
        /// The record has this id.
        id: u64,
        /// The parser gave this answer.
        cause: serde_json::Error,
    },
    /// Reading one log failed.
    #[error("the log in {}: {cause}", inert_path(folder))]
    InLog {
        /// The log lies here.
        folder: PathBuf,
        /// This went wrong.
        cause: Box<Error>,
    },
    /// Reading a file that the caller named failed.
    #[error("{}: {cause}", inert_path(path))]
    InFile {
        /// The file lies here.
        path: PathBuf,
        /// This went wrong.
        cause: Box<Error>,
    },
    /// This text is in none of the forms of a time.
    #[error("`{}` is not a time; try 2h, yesterday, 14:30 or 2025-03-01T14:30", inert(.0))]
    NotATime(String),
    /// A time lies outside the calendar.
    #[error(transparent)]
    TimeOutOfRange(#[from] jiff::Error),
    /// A pattern cannot be compiled.
    #[error("--grep takes a regular expression: {0}")]
    BadPattern(regex::Error),
    /// A pattern cannot be searched for its literal texts.
    #[error(transparent)]
    PatternSyntax(Box<regex_syntax::Error>),
    /// A relative path has no folder to start from.
    #[error("the current folder is gone; give --path an absolute path")]
    NoCurrentFolder,
    /// A text is not a cursor.
    #[error("this is not a cursor from `guard-ebpf log --json`")]
    NotACursor,
    /// A cursor's file cannot be written.
    #[error("cannot save the cursor in {}: {cause}", inert_path(path))]
    CursorNotSaved {
        /// The file lies here.
        path: PathBuf,
        /// The kernel gave this answer.
        cause: io::Error,
    },
    /// The output of `journalctl` cannot be used.
    #[error("journalctl: {0}")]
    Journalctl(Box<Error>),
    /// A line of the journal's heads cannot be read.
    #[error("line {line}: {cause}")]
    UnreadableLine {
        /// The line has this number.
        line: usize,
        /// Reading gave this answer.
        cause: io::Error,
    },
    /// A line of the journal's heads is not JSON.
    #[error("line {line} is not from `journalctl --output json`: {cause}")]
    NotJournalOutput {
        /// The line has this number.
        line: usize,
        /// The parser gave this answer.
        cause: serde_json::Error,
    },
    /// The selected records do not fit on one page.
    #[error(
        "a page holds at most {events} events and {megabytes} MB of text; `report` with --since or --until shows a part"
    )]
    TableTooLarge {
        /// A page holds this many events.
        events: usize,
        /// A page holds this much text.
        megabytes: usize,
    },
    /// SQLite has failed.
    #[error("{}", causes(.0).join(": "))]
    Database(rusqlite::Error),
    /// A column holds a value of the wrong type.
    #[error("{}", causes(.0).join(": "))]
    Column(rusqlite::types::FromSqlError),
    /// Stored JSON cannot be read or written.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// The policy for a replay cannot be loaded.
    #[error(transparent)]
    Policy(#[from] guard_policy::Error),
    /// The caller is in a session, or has no account.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    /// An operation on a file failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Returns the messages of an error and of its causes, outermost first.
fn causes(error: &dyn std::error::Error) -> Vec<String> {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect()
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<rusqlite::types::FromSqlError> for Error {
    fn from(error: rusqlite::types::FromSqlError) -> Self {
        Self::Column(error)
    }
}

impl Error {
    pub(crate) fn in_file(path: &Path, cause: impl Into<Self>) -> Self {
        Self::InFile { path: path.to_owned(), cause: Box::new(cause.into()) }
    }

    /// Says whether SQLite found the database's file damaged.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::InLog { cause, .. } => cause.is_damage(),
            Self::Database(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            ),
            _ => false,
        }
    }

    /// Returns the message of the innermost cause alone.
    pub(crate) fn root_cause(&self) -> String {
        match self {
            Self::InLog { cause, .. } => cause.root_cause(),
            Self::Database(error) => causes(error).pop().unwrap_or_default(),
            other => other.to_string(),
        }
    }
}
