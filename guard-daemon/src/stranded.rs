//! Sessions that no controller runs. An earlier controller's pinned programs keep them fenced
//! until root detaches them.

use std::path::Path;

use guard_kernel::Pins;
use guard_protocol::Stranded;
use guard_sys::cgroup::Cgroup;

use crate::Error;
use crate::saved::{self, SavedSession};

/// What `release` has freed.
pub struct Released {
    pub sessions: Vec<SavedSession>,
    /// The cgroups whose record could not be read.
    pub unreadable: Vec<Cgroup>,
}

impl Released {
    pub fn cgroups(&self) -> Vec<Cgroup> {
        let readable = self.sessions.iter().map(|session| &session.cgroup);
        self.unreadable.iter().chain(readable).cloned().collect()
    }
}

/// The cgroups that still exist and whose record is damaged, missing or from another release.
/// Only root can read records, so for anyone else there are none.
pub fn unreadable() -> Vec<Stranded> {
    if !rustix::process::geteuid().is_root() {
        return Vec::new();
    }
    let stranded = |id| {
        let why =
            format!("its session's record cannot be read ({})", SavedSession::read(id).err()?);
        Some(Stranded { cgroup: Cgroup::find(id)?, why })
    };
    saved::cgroup_ids().into_iter().filter_map(stranded).collect()
}

/// Frees `only` one cgroup, or all, unless a controller `serves` the cgroup with that id.
pub fn release(only: Option<&Path>, serves: impl Fn(u64) -> bool) -> Result<Released, Error> {
    let is_wanted =
        |cgroup: &Cgroup| only.is_none_or(|folder| cgroup.folder == folder) && !serves(cgroup.id);
    let unreadable = unreadable().into_iter().map(|stranded| stranded.cgroup).filter(is_wanted);
    let sessions = SavedSession::all().into_iter().filter(|session| is_wanted(&session.cgroup));
    let released = Released { unreadable: unreadable.collect(), sessions: sessions.collect() };
    for cgroup in released.cgroups() {
        for pins in Pins::all() {
            saved::release_cgroup(&cgroup, &pins);
        }
    }
    for session in &released.sessions {
        session.clear_up();
    }
    for cgroup in &released.unreadable {
        // Whether the guard froze it is lost with the record.
        cgroup.set_frozen(false);
        saved::remove_files(cgroup.id)?;
    }
    Ok(released)
}

/// Removes the unreadable records of cgroups that are gone. No session may be starting.
pub fn forget_ended() -> Result<(), Error> {
    for id in saved::cgroup_ids() {
        if SavedSession::read(id).is_err() && Cgroup::find(id).is_none() {
            saved::remove_files(id)?;
        }
    }
    Ok(())
}
