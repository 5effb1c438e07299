//! What the kernel programs report through the rings.

use bytemuck::{Pod, Zeroable};

use crate::exec::FileStamp;
use crate::session::Process;

/// The room for a record's paths and arguments.
pub const BODY_BYTES: usize = 16 * 1024;

pub mod kind {
    /// A piece of the arguments of the command in `number`, if they do not fit in its `EXEC`, which follows.
    pub const ARGUMENTS: u8 = 1;
    /// An exempt program started as the command in `number`.
    pub const EXEC: u8 = 2;
    /// The command in `number` started unjudged and is held, or was killed if `refusal` is set.
    pub const LATE: u8 = 3;
    /// `number` is the wait status.
    pub const EXIT: u8 = 4;
    /// `number` is the signal, or zero for ptrace; `other_pid` is the target.
    pub const SIGNAL: u8 = 5;
    /// `other_pid` was forked into a cgroup outside the session. It is zero if that was refused.
    pub const ESCAPE: u8 = 6;
    pub const READ: u8 = 7;
    pub const CREATE: u8 = 8;
    pub const MKDIR: u8 = 9;
    pub const WRITE: u8 = 10;
    pub const ATTRIBUTES: u8 = 11;
    pub const UNLINK: u8 = 12;
    pub const RMDIR: u8 = 13;
    pub const RENAME: u8 = 14;
    pub const LINK: u8 = 15;
}

pub mod refusal {
    pub const NONE: u8 = 0;
    pub const PLACE: u8 = 1;
    pub const TOO_DEEP: u8 = 2;
    pub const BULK: u8 = 3;
    pub const PHASE: u8 = 4;
    pub const QUOTA: u8 = 5;
    pub const UNCOVERED: u8 = 6;
    /// Added when the new name of a rename or a link is at fault.
    pub const OF_TARGET: u8 = 0x80;
}

/// The order of the paths in a record's body.
pub mod part {
    pub const CWD: usize = 0;
    pub const PATH: usize = 1;
    pub const TARGET: usize = 2;
}

/// A body follows it. Each path there is its names from the last up to the filesystem's root,
/// each ended by a zero byte. Arguments come after the paths.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Record {
    pub kind: u8,
    pub refusal: u8,
    /// Whether `stamp` is set.
    pub existed: u8,
    /// Whether the path or the target lacks its first folders, for want of room.
    pub cut: u8,
    /// At the path, or where the refusal arose.
    pub rights: u32,
    /// Nanoseconds since boot.
    pub time: u64,
    pub process: Process,
    pub number: u64,
    pub stamp: FileStamp,
    /// Of the file that a rename replaces; all zero if there is none.
    pub replaced: FileStamp,
    pub pipes: [u64; 2],
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub other_pid: u32,
    pub devices: [u32; 3],
    /// Where each path ends in the body.
    pub ends: [u32; 3],
}
