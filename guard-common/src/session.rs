//! What the kernel knows about sessions and their processes.

use bytemuck::{Pod, Zeroable};

use crate::exec::FileId;

/// Indexes into the `CELLS` array, which holds what is true for the whole machine.
#[derive(Clone, Copy)]
pub enum Cell {
    /// The depths at which guarded cgroups lie, one in each byte, ended by a zero.
    Levels,
    /// The kernel's id of the controller's main thread; zero once it has ended.
    ControllerThread,
    /// The controller's pid namespace lies this deep.
    PidLevel,
    /// The controller's cgroup lies this deep.
    CgroupLevel,
    /// The latest command got this id.
    LastCommand,
    /// Records for which a ring had no room.
    Lost,
    /// Set while the controller has no timer running to collect routine records.
    Asleep,
    /// Set while the controller tests that a hook can refuse.
    Probing,
    /// Starts the digest of a command's arguments.
    Seed,
    /// Counts the claims of the buffers in which records are built.
    NextScratch,
    /// Until this time since boot, the gate expects a controller to come back.
    Lease,
    /// Set once a process has left a guarded cgroup.
    HasStrays,
    /// Set once a session has connected to systemd's resolver.
    HasVarlink,
    /// The address of the controller's user namespace.
    UserNamespace,
    /// The address of the controller's network namespace.
    NetworkNamespace,
}

/// The `CELLS` array has this many entries.
pub const CELL_COUNT: u32 = Cell::NetworkNamespace as u32 + 1;
/// This many sessions can run at once.
pub const MAX_SESSIONS: u32 = 1024;
/// A session's name patterns can have this many pairs of lengths.
pub const MAX_PATTERN_SHAPES: usize = 32;

/// Keyed by the id of the guarded cgroup.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Session {
    /// The session guards the cgroup with this id.
    pub cgroup: u64,
    /// Starts the keys of its marks. A new seed swaps all of them at once.
    pub seed: u64,
    /// The same for sessions of one user and project, which may signal each other.
    pub signal_group: u64,
    /// The key of the phase's count of changed files; zero if it has no limit.
    pub quota: u64,
    /// These are bits such as [`Session::AUDIT`].
    pub flags: u32,
    /// Zero for no limit.
    pub bulk_limit: u32,
    /// The lengths of head and tail in the session's name patterns, ended by zeros.
    pub shapes: [[u8; 2]; MAX_PATTERN_SHAPES],
}

impl Session {
    /// Report refusals without making them.
    pub const AUDIT: u32 = 1;
    /// Let commands run unjudged while there is no controller.
    pub const OPEN_ON_LOSS: u32 = 2;
}

/// Keyed by the kernel's own process id. Forks inherit it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Process {
    /// The process belongs to the session of the cgroup with this id.
    pub cgroup: u64,
    /// The exec whose code it runs; zero if that came before the session.
    pub command: u64,
    /// These are bits such as [`Process::GIT`].
    pub flags: u32,
    /// Bits that open the marks that carry them, after an approval.
    pub grants: u32,
    /// Means something to the controller alone.
    pub trust: u32,
    /// The tag of the tool that it is, or zero. A held process is no tool yet, and has its pid in
    /// the controller's namespace here.
    pub tool: u32,
}

impl Process {
    /// May change what only git may change.
    pub const GIT: u32 = 1;
    /// The controller has judged and counted its deletes beforehand.
    pub const PREJUDGED: u32 = 2;
    /// A person approved it: its deletes and its children's do not count.
    pub const APPROVED: u32 = 4;
    /// A person let it change the machine. The guard's own files stay closed.
    pub const UNFENCED: u32 = 8;
    /// Stopped before its first instruction, to be judged late.
    pub const HELD: u32 = 16;
    /// It made the exec itself, so its exit is the command's.
    pub const LEADS: u32 = 32;
    /// A copy of the tracepoint's program has seen its latest exec, so a spare has nothing to do.
    pub const STARTED: u32 = 64;
    /// Each of these bits makes it the client of one kind of local server.
    pub const CLIENT: u32 = 0xffff_ff00;
    /// The flags that an exec keeps.
    pub const LASTING: u32 = Self::APPROVED | Self::UNFENCED;
}

/// A file as one session knows it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SessionFile {
    /// The session guards the cgroup with this id.
    pub cgroup: u64,
    /// The entry is about this file.
    pub file: FileId,
}

/// A session's deletes are counted in this many buckets.
pub const TALLY_BUCKETS: usize = 16;
/// A bucket covers 2^32 ns, so fourteen and the current one cover a minute.
pub const TALLY_SHIFT: u32 = 32;
/// This many buckets count as recent.
pub const TALLY_WINDOW: u64 = 15;

/// A session's counts of deletes. Keyed like `Session`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct DeleteCounts {
    /// In disposable places.
    pub churn: u64,
    /// Of the person's files: the bucket's time in the high half, the count in the low half.
    pub buckets: [u64; TALLY_BUCKETS],
    /// Non-zero from the first refusal until a person approves.
    pub latched: u64,
    /// Until this time since boot, nothing counts. It can also be [`DeleteCounts::NEXT_TIME`].
    pub free_until: u64,
}

impl DeleteCounts {
    /// As `free_until`, it frees the minute that begins when the limit is next exceeded.
    pub const NEXT_TIME: u64 = 1;

    /// A bucket's deletes, if they lie in the minute before `now`.
    #[inline(always)]
    pub fn if_recent(bucket: u64, now: u64) -> u64 {
        if (bucket >> 32) + TALLY_WINDOW > now >> TALLY_SHIFT { bucket & 0xffff_ffff } else { 0 }
    }
}
