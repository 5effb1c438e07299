//! Refuses the changes that undo could not take back.

use guard_common::coverage::{Coverage, allows};
use guard_common::fence::rights::{COUNTED, KEPT, SAVED};
use guard_common::record::refusal;
use guard_common::session::{Process, Session, SessionFile};

use crate::fence::Ruling;
use crate::helpers::Step;
use crate::kernel::{Dentry, Inode, S_IFDIR, is_spare};
use crate::maps::{ADDED, COVERAGE, entry};
use crate::places::{Place, slot};
use crate::process::current_process;

/// How many folders above a moved file are marked at once. The controller marks the rest.
const MOST_HOLDERS: u32 = 64;

/// What may be done to a file or folder in a place with these rights, if it has been said.
#[inline(always)]
fn allowed(session: &Session, inode: Inode, rights: u32) -> Option<u64> {
    let known =
        entry(COVERAGE.get_ptr_mut(SessionFile { cgroup: session.cgroup, file: inode.id() }))?;
    let is_same = if inode.kind() == S_IFDIR {
        known.least_size == Coverage::FOLDER
    } else {
        inode.size() >= known.least_size
    };
    (is_same && u64::from(rights) & known.rights == known.rights).then_some(known.allows)
}

/// Turns an allowed change into a refusal, unless what it `needs` is allowed for this file.
#[inline(always)]
pub fn check(session: &Session, ruling: &mut Ruling, dentry: Dentry, place: Place, needs: u64) {
    if !ruling.refuses()
        && place.rights & (SAVED | KEPT) != 0
        && is_loss(session, dentry, place, needs)
    {
        ruling.refusal = refusal::UNCOVERED;
    }
}

checked_once! {
    fn is_loss(session: &Session, dentry: Dentry, place: Place, needs: u64) -> bool {
        let Some(inode) = dentry.inode() else { return false };
        let (size, is_folder) = (inode.size(), inode.kind() == S_IFDIR);
        let is_kept = place.rights & KEPT != 0;
        if size == 0 && !is_folder || is_kept && ADDED.get_ptr(slot(session, dentry)).is_some() {
            return false;
        }
        let is_allowed = match allowed(session, inode, place.rights) {
            Some(changes) => changes & needs != 0,
            None => !is_kept || !is_folder && is_in_saved_folder(session, dentry),
        };
        !is_allowed && !was_judged(session, place)
    }
}

#[inline(always)]
fn is_in_saved_folder(session: &Session, dentry: Dentry) -> bool {
    let folder = dentry.parent().inode().and_then(|folder| allowed(session, folder, KEPT));
    folder.is_some_and(|changes| changes & allows::CHANGES_INSIDE != 0)
}

/// The judge counts what git and `rm` would lose in a project. In a tool's folder only an
/// approval of that very path opens it.
#[inline(always)]
fn was_judged(session: &Session, place: Place) -> bool {
    const JUDGED: u32 = Process::GIT | Process::APPROVED | Process::PREJUDGED;
    let process = current_process(session);
    let in_project = place.rights & KEPT == 0 || place.rights & COUNTED != 0;
    process.flags & Process::UNFENCED != 0
        || process.grants & place.grants != 0
        || in_project && process.flags & JUDGED != 0
}

/// What a session adds in a kept place stays its own to change.
#[inline(always)]
pub fn note_added(session: &Session, ruling: &Ruling, dentry: Dentry, rights: u32) {
    if !ruling.refuses() && rights & KEPT != 0 && !is_spare() {
        add(session, dentry);
    }
}

/// A new file may have the inode number of one that has gone.
#[inline(always)]
pub fn forget(session: &Session, inode: Inode) {
    let _ = COVERAGE.remove(SessionFile { cgroup: session.cgroup, file: inode.id() });
}

checked_once! {
    fn add(session: &Session, dentry: Dentry) -> bool {
        ADDED.insert(slot(session, dentry), 1, 0).is_ok()
    }
}

checked_once! {
    /// An unsaved file, or a folder with one, moves to `to`. The folders above it there must not
    /// leave the project either. Returns whether it was one.
    pub fn follow_move(session: &Session, inode: Inode, to: Dentry) -> bool {
        let is_unsaved = allowed(session, inode, SAVED).is_some_and(|changes| changes & allows::DESTROY == 0);
        if is_unsaved {
            Holders { cgroup: session.cgroup, below: to }.repeat(MOST_HOLDERS);
        }
        is_unsaved
    }
}

/// Marks one folder in each turn, going up.
struct Holders {
    cgroup: u64,
    below: Dentry,
}

impl Step for Holders {
    #[inline(always)]
    fn step(&mut self, _: u32) -> bool {
        const BPF_NOEXIST: u64 = 1;
        self.below = self.below.parent();
        let Some(folder) = self.below.inode() else { return false };
        let key = SessionFile { cgroup: self.cgroup, file: folder.id() };
        let holder = Coverage { allows: allows::RENAME, least_size: Coverage::FOLDER, rights: 0 };
        // The folders above one that is marked already are marked too.
        COVERAGE.insert(&key, &holder, BPF_NOEXIST).is_ok()
    }
}
