//! Builds records and sends them to the controller.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::bpf_get_current_uid_gid;
use guard_common::fence::MAX_DEPTH;
use guard_common::record::{BODY_BYTES, Record, part};
use guard_common::session::{Cell, Process};

use crate::helpers::{Step, add, copy_from_kernel, copy_from_user, now, opaque, output, swap};
use crate::kernel::{Dentry, DirectTask, Named, Task};
use crate::maps::{ROUTINE, ROUTINE_BYTES, SCRATCH, URGENT, cell_mut, entry};

/// A program can be preempted, so a buffer for each CPU would not be its own.
pub const SCRATCH_SLOTS: u32 = 64;
pub const PIECE_BYTES: u64 = BODY_BYTES as u64 / 2;
const NAME_MAX: u64 = 255;

#[repr(C)]
pub struct Scratch {
    claimed: u64,
    used: u64,
    record: Record,
    body: [u8; BODY_BYTES + NAME_MAX as usize + 1],
}

/// A claimed buffer. Sending it gives it back.
pub struct Report(*mut Scratch);

impl Report {
    #[inline(always)]
    pub fn begin(kind: u8, process: &Process) -> Option<Self> {
        let scratch = claim(kind, process);
        (!scratch.is_null()).then_some(Self(scratch))
    }

    #[inline(always)]
    fn scratch(&self) -> &'static mut Scratch {
        // SAFETY: `claim` gave this program the only use of the buffer.
        unsafe { &mut *self.0 }
    }

    #[inline(always)]
    pub fn record(&self) -> &'static mut Record {
        &mut self.scratch().record
    }

    /// Adds the working folder and then `path`.
    #[inline(always)]
    pub fn add_paths(&self, path: Dentry) {
        self.add_path(part::CWD, Task::current().cwd());
        self.add_path(part::PATH, path);
    }

    /// Paths must be added in the order of their parts.
    #[inline(always)]
    pub fn add_path(&self, part: usize, dentry: impl Named) {
        let scratch = self.scratch();
        // A deep working folder must leave room for the paths that matter.
        let room = if part == part::CWD { BODY_BYTES / 4 } else { BODY_BYTES } as u64;
        scratch.record.cut &= u8::from(part == part::TARGET);
        Names { scratch: self.0, dentry, room }.repeat(2 * MAX_DEPTH as u32);
        scratch.record.devices[part] = dentry.device();
        scratch.record.ends[part] = scratch.used as u32;
    }

    /// Adds up to `PIECE_BYTES` of the current task's memory, unless long paths have taken the room.
    #[inline(always)]
    pub fn add_memory(&self, address: u64, length: u64) -> bool {
        let scratch = self.scratch();
        let (used, length) = (opaque(scratch.used), opaque(length).min(PIECE_BYTES));
        if used > BODY_BYTES as u64 - PIECE_BYTES {
            return false;
        }
        let to = scratch.body.as_mut_ptr().wrapping_add(used as usize);
        if copy_from_user(to, length as u32, address) {
            scratch.used = used + length;
        }
        true
    }

    /// Adds up to `NAME_MAX` bytes of the kernel's memory.
    #[inline(always)]
    pub fn add_bytes(&self, from: *const u8, length: u64) {
        let scratch = self.scratch();
        let (used, length) = (opaque(scratch.used), opaque(length) & NAME_MAX);
        if used < BODY_BYTES as u64 {
            copy_from_kernel(
                scratch.body.as_mut_ptr().wrapping_add(used as usize),
                length as u32,
                from,
            );
            scratch.used = used + length;
        }
    }

    #[inline(always)]
    pub fn send(self, urgent: bool) -> bool {
        send(self.scratch(), urgent)
    }
}

#[inline(never)]
fn claim(kind: u8, process: &Process) -> *mut Scratch {
    let Some(scratch) = free_slot().or_else(free_slot) else {
        count_loss();
        return core::ptr::null_mut();
    };
    let task = DirectTask::current();
    scratch.used = 0;
    scratch.record = Record::default();
    let record = &mut scratch.record;
    record.kind = kind;
    record.process = *process;
    record.time = now();
    record.uid = bpf_get_current_uid_gid() as u32;
    record.pid = task.visible_pid();
    record.parent_pid = Task::current().parent().visible_pid();
    scratch
}

#[inline(always)]
fn free_slot() -> Option<&'static mut Scratch> {
    let turn = add(cell_mut(Cell::NextScratch)?, 1);
    let scratch = entry(SCRATCH.get_ptr_mut(turn as u32 % SCRATCH_SLOTS))?;
    (swap(&mut scratch.claimed, 1) == 0).then_some(scratch)
}

#[inline(never)]
fn send(scratch: &mut Scratch, urgent: bool) -> bool {
    let length = size_of::<Record>() as u64 + opaque(scratch.used).min(scratch.body.len() as u64);
    let data = (&raw const scratch.record).cast();
    let sent = if urgent {
        output(&URGENT, data, length, 0)
    } else {
        // An awake controller collects on a timer, which saves a wake-up for each record.
        let asleep = cell_mut(Cell::Asleep).is_some_and(|asleep| swap(asleep, 0) != 0);
        let filling = ROUTINE.query(BPF_RB_AVAIL_DATA.into()) > u64::from(ROUTINE_BYTES / 4);
        let wake = if asleep || filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
        output(&ROUTINE, data, length, wake.into())
    };
    swap(&mut scratch.claimed, 0);
    if !sent {
        count_loss();
    }
    sent
}

#[inline(always)]
fn count_loss() {
    if let Some(lost) = cell_mut(Cell::Lost) {
        add(lost, 1);
    }
}

/// Copies one name of a path in each turn.
struct Names<D> {
    scratch: *mut Scratch,
    dentry: D,
    room: u64,
}

impl<D: Named> Step for Names<D> {
    #[inline(always)]
    fn step(&mut self, turn: u32) -> bool {
        let scratch = Report(self.scratch).scratch();
        let parent = self.dentry.above();
        if parent == self.dentry {
            return false;
        }
        let used = opaque(scratch.used);
        if used >= BODY_BYTES as u64 || used >= self.room || u64::from(turn) + 1 == 2 * MAX_DEPTH {
            scratch.record.cut = 1;
            return false;
        }
        // A name is followed by a zero byte, which ends it in the record too.
        let (name, length) = self.dentry.text();
        let length = (u64::from(length) & NAME_MAX) + 1;
        let to = scratch.body.as_mut_ptr().wrapping_add(used as usize);
        copy_from_kernel(to, length as u32, name);
        scratch.used = used + length;
        self.dentry = parent;
        true
    }
}
