//! The thread that keeps a runaway session from taking the machine along.

use std::sync::Arc;

use guard_sys::rights;

use super::core::Core;
use super::disk_watch::DiskWatch;
use super::process_limit::ProcessLimit;
use super::refusals::Refusals;

/// Returns when the limit on processes is in force. The thread ends with the session.
pub fn start(core: Arc<Core>, refusals: Arc<Refusals>) -> std::io::Result<()> {
    let mut processes = ProcessLimit::new(core.clone());
    processes.follow_policy();
    rights::spawn("limits", move || {
        let Ok(rights) = rights::assume(&core.info.account) else {
            return log::error!("session {} has no watch on its disks", core.info.id);
        };
        let mut disks = DiskWatch::new(core.clone(), refusals, &rights);
        while !core.has_ended() {
            processes.follow_policy();
            processes.tell_if_met();
            std::thread::park_timeout(disks.look(&rights));
        }
    })
}
