//! Counts deletes of the person's project files, and knows which files are the session's own.

use guard_common::exec::FileId;
use guard_common::record::refusal;
use guard_common::session::{DeleteCounts, Process, Session, TALLY_BUCKETS, TALLY_SHIFT};

use crate::helpers::{Step, add, now, opaque, unknown_zero};
use crate::kernel::{Dentry, Inode, S_IFREG, is_spare};
use crate::maps::{MADE, TALLIES, VACATED, entry};
use crate::places::path_key;
use crate::process::current_process;

/// In `VACATED`, a file that is gone has this device. Its inode is the time at which it was
/// counted, or zero.
const GONE: u64 = 0;
/// How long a bulk delete that a person has approved may take.
const FREE_NANOSECONDS: u64 = 60_000_000_000;

#[inline(always)]
fn tally(session: &Session) -> Option<&'static mut DeleteCounts> {
    entry(TALLIES.get_ptr_mut(session.cgroup))
}

#[inline(always)]
fn is_persons(inode: Inode) -> bool {
    inode.kind() == S_IFREG && MADE.get_ptr(inode.id()).is_none()
}

#[inline(always)]
fn bucket(tally: &mut DeleteCounts, time: u64) -> &mut u64 {
    &mut tally.buckets[opaque(time >> TALLY_SHIFT) as usize % TALLY_BUCKETS]
}

/// The deletes of the last minute. Unrolled, its branches would be too many for the verifier.
#[inline(always)]
fn recent(tally: &DeleteCounts, time: u64) -> u64 {
    struct Sum<'a>(&'a DeleteCounts, u64, u64);
    impl Step for Sum<'_> {
        #[inline(always)]
        fn step(&mut self, turn: u32) -> bool {
            self.2 += DeleteCounts::if_recent(
                self.0.buckets[opaque(turn.into()) as usize % TALLY_BUCKETS],
                self.1,
            );
            true
        }
    }
    let mut sum = Sum(tally, time, unknown_zero());
    sum.repeat(TALLY_BUCKETS as u32);
    sum.2
}

#[inline(always)]
pub fn count_churn(session: &Session) {
    if let Some(tally) = tally(session) {
        add(&mut tally.churn, 1);
    }
}

checked_once! {
    /// A project file is about to leave the project. Returns the refusal, if any.
    pub fn rule_on_delete(session: &Session, dentry: Dentry) -> u8 {
        let (Some(inode), Some(tally)) = (dentry.inode(), tally(session)) else { return refusal::NONE };
        // A spare would count the delete again.
        if is_spare() || inode.links() > 1 || !is_persons(inode) {
            return refusal::NONE;
        }
        let (time, process) = (now(), current_process(session));
        let counts = process.flags & (Process::GIT | Process::APPROVED) == 0
            && session.bulk_limit != 0
            && time >= tally.free_until;
        if counts && process.flags & Process::PREJUDGED == 0 {
            if tally.latched != 0 {
                return refusal::BULK;
            }
            let period = time >> TALLY_SHIFT;
            let current = bucket(tally, time);
            if *current >> 32 != period {
                *current = period << 32;
            }
            // Counting first keeps parallel deleters from all seeing room for one more.
            add(current, 1);
            if recent(tally, time) > session.bulk_limit.into() {
                if tally.free_until != DeleteCounts::NEXT_TIME {
                    tally.latched = 1;
                    return refusal::BULK;
                }
                tally.free_until = time + FREE_NANOSECONDS;
            }
        }
        let left = FileId { device: GONE, inode: if counts { time } else { 0 } };
        let _ = VACATED.insert(path_key(session, dentry), left, 0);
        refusal::NONE
    }
}

/// Its inode number is about to be free for a file of the person's.
#[inline(always)]
pub fn forget(inode: Inode) {
    if inode.links() <= 1 {
        let _ = MADE.remove(inode.id());
    }
}

/// A file is being renamed within the project, perhaps as an editor's backup.
#[inline(always)]
pub fn note_moved_aside(session: &Session, from: Dentry, inode: Inode) {
    if is_persons(inode) {
        let _ = VACATED.insert(path_key(session, from), inode.id(), 0);
    }
}

checked_once! {
    /// `inode` takes the name `dentry` in the project. In the place of a file of the person's it is
    /// a new version of that file, which was then saved and not deleted. Returns whether it is.
    pub fn note_arrival(session: &Session, dentry: Dentry, inode: Inode, is_new: u64) -> bool {
        let path = path_key(session, dentry);
        let Some(&mut left) = entry(VACATED.get_ptr_mut(path)) else {
            if is_new != 0 {
                let _ = MADE.insert(inode.id(), 1, 0);
            }
            return false;
        };
        let _ = VACATED.remove(path);
        let _ = MADE.remove(inode.id());
        if left.device == GONE {
            refund(session, left.inode);
        } else if left != inode.id() {
            let _ = MADE.insert(left, 1, 0);
        }
        true
    }
}

/// `inode` is renamed onto the existing file `replaced`.
#[inline(always)]
pub fn note_replacement(inode: Inode, replaced: Inode) {
    if is_persons(replaced) {
        let _ = MADE.remove(inode.id());
    }
    forget(replaced);
}

/// Takes back the count of a delete that was made at `time`, unless that has expired.
#[inline(always)]
fn refund(session: &Session, time: u64) {
    let Some(tally) = tally(session) else { return };
    // The controller counts a judged command's deletes just before they happen.
    if !take_one(tally, time) {
        take_one(tally, time.wrapping_sub(1 << TALLY_SHIFT));
    }
}

#[inline(always)]
fn take_one(tally: &mut DeleteCounts, time: u64) -> bool {
    let counted = bucket(tally, time);
    let has_one = *counted >> 32 == time >> TALLY_SHIFT && *counted & 0xffff_ffff != 0;
    if has_one {
        add(counted, u64::MAX);
    }
    has_one
}
