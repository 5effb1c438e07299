//! What can go wrong in this crate.

use std::io;
use std::path::PathBuf;

use guard_common::digest::BLOCK_BYTES;
use guard_common::session::MAX_PATTERN_SHAPES;

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed while this was being done.
    #[error("cannot {0}: {1}")]
    Call(String, io::Error),
    /// The verifier did not accept a program.
    #[error("the kernel refused the program {program}: {cause}\n{log}")]
    Rejected {
        /// Its name.
        program: String,
        /// The kernel's answer.
        cause: io::Error,
        /// The verifier's last lines.
        log: String,
    },
    /// The kernel lacks this function or field.
    #[error("this kernel has no {0}")]
    Missing(String),
    /// Programs attach, and their refusals have no effect.
    #[error("neither BPF LSM nor fmod_ret can refuse an operation on this kernel")]
    NoWayToRefuse,
    /// The built programs are not as the loader expects.
    #[error("the kernel programs' object is damaged: {0}")]
    Object(String),
    /// A map could not be made, opened or written.
    #[error("cannot use a kernel map: {0:?}")]
    Map(aya::maps::MapError),
    /// The map of marks is full.
    #[error("too many paths are marked")]
    TooManyMarks,
    /// A path's last name is too long to match as a prefix.
    #[error("{}*: a name may have at most {BLOCK_BYTES} bytes before `*`", .0.display())]
    LongPrefix(PathBuf),
    /// A name pattern has a part of more than this many bytes.
    #[error("the pattern {0} has a part of more than {1} bytes")]
    LongPattern(String, usize),
    /// A name pattern is only `*`.
    #[error("the pattern {0} names no file")]
    EmptyPattern(String),
    /// A phase's name patterns come in too many lengths.
    #[error("a phase takes name patterns of at most {MAX_PATTERN_SHAPES} shapes")]
    TooManyShapes,
    /// No fanotify group could be made.
    #[error("cannot use fanotify, which needs CONFIG_FANOTIFY and root outside a container: {0}")]
    NoFanotify(nix::Error),
    /// No filesystem takes a mark that holds execs.
    #[error("fanotify cannot hold execs: the kernel needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS")]
    NoPermissionEvents,
    /// The gate ended at its start, with these last words.
    #[error("the gate did not start: {0}")]
    GateFailed(String),
    /// The gate has ended.
    #[error("the gate has ended")]
    GateGone,
    /// One of the guard's own files or cgroups cannot be used.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
}

impl From<aya::maps::MapError> for Error {
    fn from(error: aya::maps::MapError) -> Self {
        Self::Map(error)
    }
}

impl Error {
    /// For `map_err`. `action` completes "cannot".
    pub(crate) fn of_call<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Call(action.to_owned(), cause.into())
    }

    pub(crate) fn object(cause: impl ToString) -> Self {
        Self::Object(cause.to_string())
    }
}
