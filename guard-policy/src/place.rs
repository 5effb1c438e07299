//! A place is a path that the policy gives a meaning, with all that lies below it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bytes::path_bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Absolute, with symlinks resolved. It need not exist.
    pub path: PathBuf,
    pub kind: PlaceKind,
    /// The last name is a prefix, as in `~/.claude.json*`.
    pub prefix: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PlaceKind {
    /// The root of a project or of one of its worktrees.
    Project,
    /// A git folder or common folder, also outside the project.
    GitFolder,
    Disposable,
    /// A folder in a project that git ignores, and that only its name marks as build output.
    Scratch,
    /// A folder in a project that undo should hold and does not.
    Unsaved,
    /// From `[files] writable`, or a grant.
    Writable,
    /// Adding is free. What is there may change if undo holds it.
    ToolState,
    /// Tool state whose changes are logged.
    AgentSettings,
    Protected,
    Hidden,
    /// An exception below a hidden place.
    Readable,
}

impl Place {
    pub fn new(path: PathBuf, kind: PlaceKind) -> Self {
        Self { path, kind, prefix: false }
    }

    /// Whether a path is the place, or lies in it.
    pub fn holds(&self, path: &Path) -> bool {
        let own = path_bytes(&self.path);
        path_bytes(path).strip_prefix(&**own).is_some_and(|rest| {
            self.prefix || rest.first().is_none_or(|next| *next == b'/') || own == "/"
        })
    }
}
