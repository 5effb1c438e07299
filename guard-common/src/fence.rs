//! The file guard's marks. They form a tree of names for each filesystem, so a path need not
//! exist to be marked, and a bind mount is judged by its source.

use bytemuck::{Pod, Zeroable};

/// A path with more folders above it in its filesystem is refused.
pub const MAX_DEPTH: u64 = 1024;
/// All sessions together can have this many marks.
pub const MAX_MARKS: u32 = 131_072;
/// As a pattern's head length, it says that the pattern is a whole name.
pub const WHOLE_NAME: u8 = 255;
/// The most bytes in a pattern's head, and in its tail.
pub const PATTERN_PART_BYTES: usize = 32;

/// What a session may do at a path, and what the kernel should note about it.
pub mod rights {
    /// The session may read.
    pub const READ: u32 = 1;
    /// Content, mode, owner, ACL, or a further hard link.
    pub const WRITE: u32 = 1 << 1;
    /// The session may make a file.
    pub const CREATE: u32 = 1 << 2;
    /// The session may make a folder.
    pub const MKDIR: u32 = 1 << 3;
    /// The session may delete.
    pub const REMOVE: u32 = 1 << 4;
    /// The session may rename.
    pub const MOVE: u32 = 1 << 5;
    /// The session may make any change.
    pub const CHANGE: u32 = WRITE | CREATE | MKDIR | REMOVE | MOVE;

    /// Git may make any change.
    pub const GIT_MAY: u32 = 1 << 6;
    /// No approval opens it.
    pub const SEALED: u32 = 1 << 7;
    /// The session's phase forbids changes.
    pub const LOCKED: u32 = 1 << 8;
    /// A name pattern can set or clear `LOCKED`.
    pub const BY_NAME: u32 = 1 << 9;

    /// The kernel reports changes.
    pub const REPORT_CHANGES: u32 = 1 << 10;
    /// The kernel reports deletes.
    pub const REPORT_DELETES: u32 = 1 << 11;
    /// The first read in each folder.
    pub const REPORT_READS: u32 = 1 << 12;
    /// Deletes count toward a bulk delete.
    pub const COUNTED: u32 = 1 << 13;
    /// Changes count toward the phase's limit on files.
    pub const RATIONED: u32 = 1 << 14;
    /// Undo is told of every change, and a file with a `Coverage` may change only as that allows.
    pub const SAVED: u32 = 1 << 15;
    /// Adding is free. What was there before may change only as a `Coverage` allows.
    pub const KEPT: u32 = 1 << 16;

    /// Whatever the other bits say, a session may add this name, and change what it has so added.
    pub const OWN_NAMES: u32 = 1 << 17;
    /// The same, for a folder only. It holds for the children of a mark, and not further down.
    pub const NEW_FOLDER: u32 = 1 << 18;
    /// The same, for the names in a folder that the session has so added.
    pub const IN_OWN_FOLDERS: u32 = 1 << 19;
    /// A socket holds no data, so it may be made, linked and deleted.
    pub const SOCKETS: u32 = 1 << 20;

    /// Three bits from here up tell the controller the path's class. Those around them are about secrets.
    pub const CLASS_SHIFT: u32 = 24;
}

/// Holds the [`rights`] at one path and below it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Mark {
    /// For the marked path itself.
    pub own: u32,
    /// For whatever lies below it and has no mark.
    pub below: u32,
    /// A process that holds one of these bits may change both.
    pub grants: u32,
    /// This is non-zero if a path below it has a mark.
    pub has_children: u32,
    /// The lengths of the children that match by prefix. The lowest bit stands for the longest, `BLOCK_BYTES`.
    pub prefix_lengths: u64,
}
