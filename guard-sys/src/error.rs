//! What can go wrong in this crate.

use std::io;
use std::path::{Path, PathBuf};

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An operation on a file or a cgroup failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// A verb, such as "write".
        action: &'static str,
        /// What it was done to.
        path: PathBuf,
        /// The kernel's answer.
        cause: io::Error,
    },
    /// The user database could not be read.
    #[error("cannot look up a user: {0}")]
    UserDatabase(nix::Error),
    /// No user has this name.
    #[error("there is no user named {0}")]
    NoUserNamed(String),
    /// No user has this uid.
    #[error("there is no user with uid {0}")]
    NoUserWithUid(u32),
    /// The machine has no unified cgroup hierarchy.
    #[error(
        "cgroup v2 is not mounted, and v1 is not enough: boot with systemd.unified_cgroup_hierarchy=1"
    )]
    NoCgroupV2,
    /// A cgroup's name has `.` or `..` in it.
    #[error("{} is not the name of a cgroup", .0.display())]
    BadCgroupName(PathBuf),
    /// The root cgroup was named.
    #[error("the root cgroup holds the whole machine: name one below it")]
    RootCgroup,
    /// No cgroup has this folder.
    #[error("there is no cgroup {}", .0.display())]
    NoCgroup(PathBuf),
    /// A cgroup cannot be made, because this folder above it is missing.
    #[error("the parent cgroup {} does not exist", .0.display())]
    NoParentCgroup(PathBuf),
    /// No cgroup belongs to this systemd unit.
    #[error("the unit {} is not running", .0.display())]
    UnitNotRunning(PathBuf),
    /// Several systemd managers have a unit of one name.
    #[error("several units are named {}: give a path, such as {}", unit.display(), example.display())]
    AmbiguousUnit {
        /// The name.
        unit: PathBuf,
        /// The cgroup of one of them.
        example: PathBuf,
    },
    /// A guarded process tried to do this, which only a person may.
    #[error("only a person outside the guarded session can {0}")]
    InsideSession(&'static str),
}

impl Error {
    /// For `map_err` after an `action` on `path`.
    pub fn of_file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.to_owned(), cause }
    }
}
