//! What the kernel programs report through the rings.

use bytemuck::{Pod, Zeroable};

use crate::exec::FileStamp;
use crate::session::Process;

/// The room for a record's paths and arguments.
pub const BODY_BYTES: usize = 16 * 1024;

/// Holds the values of [`Record::kind`].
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
    /// `other_pid` has left the cgroup, and there is no room to follow it.
    pub const ESCAPE: u8 = 6;
    /// A file was opened for reading.
    pub const READ: u8 = 7;
    /// A file was made.
    pub const CREATE: u8 = 8;
    /// A folder was made.
    pub const MKDIR: u8 = 9;
    /// A file was opened for writing, or truncated.
    pub const WRITE: u8 = 10;
    /// A file's mode, owner or attributes were changed.
    pub const ATTRIBUTES: u8 = 11;
    /// A file was deleted.
    pub const UNLINK: u8 = 12;
    /// A folder was removed.
    pub const RMDIR: u8 = 13;
    /// The path was renamed to the target.
    pub const RENAME: u8 = 14;
    /// The target was made a hard link to the path.
    pub const LINK: u8 = 15;
    /// A `Destination` follows the paths. `number` is the key under which its repeats are counted.
    pub const CONNECT: u8 = 16;
    /// A connection to the local server with the bit in `number`. The socket's name follows the paths.
    pub const SERVER: u8 = 17;
    /// A call on a D-Bus with the key in `number`.
    pub const BUS_CALL: u8 = 18;
}

/// Holds the values of [`Record::refusal`].
pub mod refusal {
    /// Nothing was refused.
    pub const NONE: u8 = 0;
    /// The session lacks the right at this place.
    pub const PLACE: u8 = 1;
    /// The path has too many folders above it.
    pub const TOO_DEEP: u8 = 2;
    /// The session has deleted too many of the person's files.
    pub const BULK: u8 = 3;
    /// The session's phase forbids the change.
    pub const PHASE: u8 = 4;
    /// The phase's limit on changed files is used up.
    pub const QUOTA: u8 = 5;
    /// Undo could not take the change back.
    pub const UNCOVERED: u8 = 6;
    /// The file is a secret that does not belong to the program.
    pub const SECRET: u8 = 7;
    /// Added when the new name of a rename or a link is at fault.
    pub const OF_TARGET: u8 = 0x80;
}

/// The order of the paths in a record's body.
pub mod part {
    /// The process stands in this folder.
    pub const CWD: usize = 0;
    /// The operation is on this path.
    pub const PATH: usize = 1;
    /// A rename or a link gives this new name.
    pub const TARGET: usize = 2;
}

/// A body follows it. Each path there is its names from the last up to the filesystem's root,
/// each ended by a zero byte. Arguments come after the paths.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Record {
    /// This is one of [`kind`].
    pub kind: u8,
    /// This is one of [`refusal`].
    pub refusal: u8,
    /// Whether `stamp` is set.
    pub existed: u8,
    /// Whether the path or the target lacks its first folders, for want of room.
    pub cut: u8,
    /// At the path, or where the refusal arose.
    pub rights: u32,
    /// Nanoseconds since boot.
    pub time: u64,
    /// The process that acted had this state.
    pub process: Process,
    /// The [`kind`] says what this number means.
    pub number: u64,
    /// The file had this stamp beforehand.
    pub stamp: FileStamp,
    /// Of the file that a rename replaces; all zero if there is none.
    pub replaced: FileStamp,
    /// These are the inodes of stdin and stdout, where they are pipes.
    pub pipes: [u64; 2],
    /// The process has this id in the controller's namespace.
    pub pid: u32,
    /// Its parent has this id.
    pub parent_pid: u32,
    /// It runs as this user.
    pub uid: u32,
    /// The [`kind`] says which other process this is.
    pub other_pid: u32,
    /// Each path lies on the filesystem with this device number.
    pub devices: [u32; 3],
    /// Where each path ends in the body.
    pub ends: [u32; 3],
}
