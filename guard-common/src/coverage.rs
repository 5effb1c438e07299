//! What a session may do to the files that undo does not hold.

use bytemuck::{Pod, Zeroable};

/// The most files and folders that all sessions together can have marked.
pub const MAX_COVERAGE: u32 = 131_072;

/// The changes that a `Coverage` can allow.
pub mod allows {
    /// Writing at the end.
    pub const APPEND: u64 = 1;
    /// Reading and writing in place, as a database does.
    pub const UPDATE: u64 = 1 << 1;
    /// A new name in a project, or a new mode. Undo can take these back without a copy.
    pub const RENAME: u64 = 1 << 2;
    /// Deleting, overwriting, and moving or linking to where undo does not look.
    pub const DESTROY: u64 = 1 << 3;
    /// This allows every change to a file.
    pub const ANYTHING: u64 = APPEND | UPDATE | RENAME | DESTROY;
    /// Of a folder in a `KEPT` place: undo holds every file in it that has no `Coverage`.
    pub const CHANGES_INSIDE: u64 = 1 << 4;
}

/// Keyed by `SessionFile`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Coverage {
    /// The session may make these changes, which are bits of [`allows`].
    pub allows: u64,
    /// Inode numbers are used again, and btrfs repeats them. So an entry holds only for the kind of
    /// thing that it was made for: a file of at least this size, or with `FOLDER` a folder,
    pub least_size: u64,
    /// and only in a place that has these rights.
    pub rights: u64,
}

impl Coverage {
    /// As `least_size`, this says that the entry is for a folder.
    pub const FOLDER: u64 = u64::MAX;
}
