//! Holds a session to its phase's limit on changed files.

use aya_ebpf::bindings::BPF_NOEXIST;
use guard_common::digest::mix;
use guard_common::quota::{Charge, Name};
use guard_common::session::Session;

use crate::helpers::add;
use crate::kernel::{Dentry, is_spare};
use crate::maps::{QUOTAS, entry};
use crate::places::slot;

#[inline(always)]
fn key(session: &Session, dentry: Dentry) -> u64 {
    mix(session.quota, slot(session, dentry))
}

#[inline(always)]
fn charge(key: u64) -> Option<&'static mut Charge> {
    entry(QUOTAS.get_ptr_mut(key))
}

/// Takes `files` from what is left, unless that would fall below `floor`.
#[inline(always)]
fn take(session: &Session, files: i64, floor: i64) -> bool {
    let Some(left) = charge(session.quota) else { return true };
    // Taking first keeps parallel writers from all seeing room for one more.
    let fits = add(&mut left.value, -files as u64) as i64 - files >= floor;
    if !fits {
        add(&mut left.value, files as u64);
    }
    fits
}

#[inline(always)]
fn give_back(session: &Session) {
    take(session, -1, i64::MIN);
}

/// Notes a name that has been paid for. Returns false if the map is full.
#[inline(always)]
fn enter(session: &Session, key: u64, name: u64) -> bool {
    let entry = Charge { quota: session.quota, value: name };
    QUOTAS.insert(key, entry, BPF_NOEXIST.into()).is_ok() || {
        give_back(session);
        charge(key).is_some()
    }
}

#[inline(always)]
pub fn may_edit(session: &Session, dentry: Dentry) -> bool {
    may_change(session, dentry, Name::Old as u64, 0)
}

checked_once! {
    /// The file is charged as this `Name`. A private draft has an `overdraft` of one, because tools
    /// such as `sed -i` save a counted file through one.
    pub fn may_change(session: &Session, dentry: Dentry, name: u64, overdraft: i64) -> bool {
        let key = key(session, dentry);
        is_spare()
            || charge(key).is_some()
            || take(session, 1, -overdraft) && enter(session, key, name)
    }
}

checked_once! {
    /// A file that the stay has made ceases to count when it goes.
    pub fn may_remove(session: &Session, dentry: Dentry) -> bool {
        if is_spare() {
            return true;
        }
        let key = key(session, dentry);
        let Some(known) = charge(key) else {
            return take(session, 1, 0) && enter(session, key, Name::Old as u64);
        };
        if known.value == Name::New as u64 && QUOTAS.remove(key).is_ok() {
            give_back(session);
        }
        true
    }
}

checked_once! {
    /// For a rename between two counted places. Either both names are charged, or neither.
    pub fn may_rename(session: &Session, from: Dentry, to: Dentry) -> bool {
        if is_spare() {
            return true;
        }
        let (from, to) = (key(session, from), key(session, to));
        let source = charge(from).map_or(0, |known| known.value);
        let target = charge(to).map_or(0, |known| known.value);
        let further = i64::from(source == 0) + i64::from(target == 0);
        let freed = i64::from(source == Name::New as u64);
        if !take(session, further - freed, if further == 0 { i64::MIN } else { 0 }) {
            return false;
        }
        if source == 0 {
            enter(session, from, Name::Old as u64);
        } else if freed != 0 {
            let _ = QUOTAS.remove(from);
        }
        target != 0 || enter(session, to, Name::Old as u64)
    }
}
