//! The processes of a session: those in its cgroup, and the strays that have left it and stay guarded.

use std::ffi::OsString;
use std::path::Path;

use guard_kernel::Table;
use guard_sys::cgroup::{self, Cgroup};

/// Strays that fork while others are being frozen are caught in a later round.
const MOST_ROUNDS: usize = 100;

#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub cgroup: &'a Cgroup,
    /// The kernel's table of all sessions' strays.
    pub strays: &'a dyn Table<u32, u64>,
}

impl Members<'_> {
    pub fn holds(self, pid: u32) -> bool {
        self.strays.get(pid) == Some(self.cgroup.id) || self.cgroup.holds(pid)
    }

    /// Those that are outside the cgroup now.
    pub fn strays(self) -> Vec<u32> {
        let own = self.strays.entries().into_iter().filter(|(_, left)| *left == self.cgroup.id);
        let is_outside = |pid: &u32| {
            cgroup::of_process(*pid)
                .is_some_and(|now| !now.starts_with(&self.cgroup.folder) || !self.cgroup.exists())
        };
        own.map(|(pid, _)| pid).filter(is_outside).collect()
    }

    pub fn processes(self) -> Vec<u32> {
        [self.cgroup.processes(), self.strays()].concat()
    }

    pub fn is_any_left(self) -> bool {
        self.cgroup.is_populated() || !self.strays().is_empty()
    }

    /// A stray can share its cgroup with outsiders, so it is frozen in a new one below that.
    pub fn freeze(self) {
        self.cgroup.set_frozen(true);
        for _ in 0..MOST_ROUNDS {
            let moved = self.strays().into_iter().filter(|pid| self.freeze_stray(*pid).is_some());
            if moved.count() == 0 {
                break;
            }
        }
    }

    /// Returns `None` if it was frozen already, or has ended.
    fn freeze_stray(self, pid: u32) -> Option<()> {
        let present = cgroup::of_process(pid).filter(|folder| !self.is_freezer(folder))?;
        let freezer = Cgroup::create(&present.join(self.freezer_name())).ok()?;
        freezer.set_frozen(true);
        freezer.admit(pid).inspect_err(|_| freezer.remove()).ok()
    }

    pub fn thaw(self) {
        self.cgroup.set_frozen(false);
        self.thaw_strays();
    }

    fn thaw_strays(self) {
        for pid in self.strays() {
            let folder = cgroup::of_process(pid).filter(|folder| self.is_freezer(folder));
            if let Some(freezer) = folder.and_then(|folder| Cgroup::open(&folder).ok()) {
                freezer.dissolve();
            }
        }
    }

    /// Stops following the strays, when the session is over.
    pub fn release_strays(self) {
        self.thaw_strays();
        self.strays.retain(&|_, left| left != self.cgroup.id);
    }

    fn freezer_name(self) -> OsString {
        format!("guard-ebpf-frozen-{}", self.cgroup.id).into()
    }

    fn is_freezer(self, folder: &Path) -> bool {
        folder.ends_with(self.freezer_name())
    }
}
