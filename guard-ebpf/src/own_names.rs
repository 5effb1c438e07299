//! Lets a session add names where nothing that exists may change, and change what it has added.

use guard_common::fence::rights::{
    CHANGE, IN_OWN_FOLDERS, KEPT, MKDIR, NEW_FOLDER, OWN_NAMES, SAVED, SOCKETS,
};
use guard_common::session::Session;

use crate::kernel::{Dentry, S_IFDIR, S_IFSOCK};
use crate::maps::ADDED;
use crate::places::{Place, slot};

/// A change that is allowed here gains these rights, so that it is remembered and reported.
pub const GAINED: u32 = KEPT | SAVED;

checked_once! {
    /// Whether a change that `needs` more rights than its place gives is allowed all the same.
    pub fn allows_change(session: &Session, dentry: Dentry, place: Place, needs: u64) -> bool {
        let has = |rights: u32| place.rights & rights != 0;
        let is_added = |dentry: Dentry| ADDED.get_ptr(slot(session, dentry)).is_some();
        match dentry.inode().map(|inode| inode.kind()) {
            Some(S_IFSOCK) if has(SOCKETS) => true,
            Some(_) if has(OWN_NAMES) => is_added(dentry),
            Some(kind) => has(IN_OWN_FOLDERS) && (kind == S_IFDIR || !has(NEW_FOLDER)) && is_added(dentry),
            None if has(OWN_NAMES) => true,
            None if has(NEW_FOLDER) => needs == u64::from(MKDIR),
            None => has(IN_OWN_FOLDERS) && is_added(dentry.parent()),
        }
    }
}

/// The rights at a new name, for a file of this kind.
#[inline(always)]
pub fn for_kind(place: Place, kind: u16) -> Place {
    if kind == S_IFSOCK && place.rights & SOCKETS != 0 {
        return Place { rights: place.rights | CHANGE, ..place };
    }
    place
}
