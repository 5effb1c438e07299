//! What can go wrong in this crate.

use std::io;
use std::path::PathBuf;

use guard_sys::text::{inert, inert_path};

use crate::path_state::UnsavedReason;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No session has been recorded.
    #[error("there is no history yet; it begins with `guard-ebpf run` or `attach`")]
    NoHistory,
    /// No session's id begins with this text.
    #[error("there is no history of session {}; see `guard-ebpf changes --sessions`", inert(.0))]
    NoSuchSession(String),
    /// Several sessions' ids begin with this text.
    #[error("more than one session's id begins with {}", inert(.0))]
    AmbiguousSession(String),
    /// The session with this id ended before its projects were saved.
    #[error("session {0} has no baseline: it was stopped early, or the disk was full")]
    NoBaseline(String),
    /// A path that was asked for is not in the session's history.
    #[error(
        "the history of session {session} does not hold {}{}",
        inert_path(path),
        left_out.map(|reason| format!(" ({})", reason.words())).unwrap_or_default()
    )]
    UnknownPath {
        /// The session has this id.
        session: String,
        /// This path was asked for.
        path: PathBuf,
        /// The history leaves out a folder above it, for this reason.
        left_out: Option<UnsavedReason>,
    },
    /// This text names no moment.
    #[error(
        "`{}` is neither a time nor an event; try 14:05, 10m, or an id from `guard-ebpf changes` or `log`",
        inert(.0)
    )]
    NotAMoment(String),
    /// The wall clock showed this time more than once, with changes in between.
    #[error(
        "the clock was set, and showed {0} more than once; give an id from `guard-ebpf changes --steps`"
    )]
    AmbiguousTime(String),
    /// No step has this id.
    #[error("there is no {0}; see `guard-ebpf changes --steps`")]
    NoSuchStep(String),
    /// The step with this id cannot be taken back alone, because of later changes to these paths.
    #[error("later changes conflict with {0}, so nothing was changed; `--to {0}` takes them back too:{list}", list = listed(.1))]
    Conflict(String, Vec<PathBuf>),
    /// The undo would now do more than the preview that the person agreed to.
    #[error("the project changed while you were asked, so nothing was done; try again")]
    ChangedSincePreview,
    /// The caller's own store cannot be listed.
    #[error("cannot read {}: {cause}", folder.display())]
    UnreadableStore {
        /// The store lies here.
        folder: PathBuf,
        /// The kernel gave this answer.
        cause: io::Error,
    },
    /// A session's journal or the store's index cannot be read.
    #[error("cannot read the history: {0}")]
    UnreadableHistory(io::Error),
    /// The recorder's thread ended before it had taken the baseline.
    #[error("the undo history stopped unexpectedly: receiving on a closed channel")]
    RecorderStopped,
    /// The log cannot say when an event happened.
    #[error(transparent)]
    Log(#[from] guard_log::Error),
    /// The caller's account cannot be looked up.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    /// An operation on the store or on a project failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| format!("\n  {}", inert_path(path))).collect()
}
