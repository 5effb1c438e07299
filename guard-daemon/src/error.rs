//! What can go wrong in the controller.

use std::io;
use std::path::PathBuf;

use guard_sys::text::inert_path;

use crate::config::FILE;

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The controller was started by another user than root.
    #[error("the controller needs root")]
    NotRoot,
    /// The config has this mistake on this line.
    #[error("{FILE}:{0}: {1}")]
    Config(usize, String),
    /// A path in the config is relative.
    #[error("{FILE}: {} is not an absolute path", .0.display())]
    RelativePath(PathBuf),
    /// This file has a format of this version, which this release does not know.
    #[error("{} has version {}, and this release reads 1", .0.display(), .1)]
    UnknownVersion(PathBuf, u32),
    /// One of the guard's own files is not as the guard writes it, for this reason.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Damaged(PathBuf, String),
    /// The kernel programs could not be loaded.
    #[error("cannot load the kernel programs (`guard-ebpf doctor` says more): {0}")]
    Load(guard_kernel::Error),
    /// A session was asked for without a project.
    #[error("a session needs a project")]
    NoProject,
    /// This project is on NFS.
    #[error("{} is on NFS, where a session can change nothing: use a local copy", inert_path(.0))]
    ProjectOnNfs(PathBuf),
    /// A grant names this path, which no grant opens.
    #[error("{} is protected or hidden: only `[files]` in the policy changes that", inert_path(.0))]
    Sealed(PathBuf),
    /// An agent has asked for a change of phase that only a person may make.
    #[error("only a person outside the session can do that")]
    PersonOnly,
    /// The caller has no open question with this id.
    #[error("there is no open question {0}: see `guard-ebpf pending`")]
    NoQuestion(u32),
    /// A standing approval was given for something else than a command.
    #[error("only a command can be approved for good")]
    NotACommand,
    /// A standing approval was given for a command that the question does not show exactly.
    #[error(
        "this command holds a secret, is very long or is not text, so it cannot be stored: use --session"
    )]
    NotStorable,
    /// The undo history could not be started.
    #[error(transparent)]
    Undo(#[from] guard_undo::Error),
    /// A policy cannot be used.
    #[error(transparent)]
    Policy(#[from] guard_policy::Error),
    /// A kernel map or the gate has failed.
    #[error(transparent)]
    Kernel(#[from] guard_kernel::Error),
    /// A connection has failed.
    #[error(transparent)]
    Protocol(#[from] guard_protocol::Error),
    /// A file, a cgroup or a user cannot be used.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    /// The machine has no thread or descriptor to spare.
    #[error(transparent)]
    Io(#[from] io::Error),
}
