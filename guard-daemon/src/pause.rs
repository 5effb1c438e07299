//! Keeps sessions still while a controller without a gate is replaced.

use std::time::{Duration, Instant};

use guard_kernel::gate::Gate;
use guard_sys::cgroup::Cgroup;

use crate::saved::SavedSession;

/// A command that waits for a person never comes to rest.
const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The guarded cgroups that have been frozen. Dropping it thaws them.
pub struct Pause(Vec<Cgroup>);

impl Pause {
    /// A gate holds commands until the next controller comes. The kernel programs of a release
    /// without a gate refuse them, so then the sessions are frozen until the value is dropped.
    pub fn unless_gate_runs() -> Self {
        if Gate::is_running() {
            return Self(Vec::new());
        }
        let guarded = SavedSession::all().into_iter().map(|session| session.cgroup);
        let cgroups: Vec<Cgroup> =
            guarded.filter(|cgroup| cgroup.exists() && !cgroup.is_frozen()).collect();
        for cgroup in &cgroups {
            cgroup.set_frozen(true);
        }
        let deadline = Instant::now() + PATIENCE;
        while !cgroups.iter().all(Cgroup::has_frozen) && Instant::now() < deadline {
            std::thread::sleep(LOOK_AGAIN);
        }
        Self(cgroups)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        for cgroup in &self.0 {
            let is_frozen_by_refusal =
                SavedSession::read(cgroup.id).is_ok_and(|saved| saved.frozen);
            cgroup.set_frozen(is_frozen_by_refusal);
        }
    }
}
