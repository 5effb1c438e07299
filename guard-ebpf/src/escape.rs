//! Keeps `clone3` from starting a child outside the session, which it can without opening a file.

use guard_common::record::{kind, part, refusal};
use guard_common::session::Session;

use crate::helpers::{Step, copy_from_user, unknown_zero};
use crate::kernel::{Dentry, Task};
use crate::process::{current_process, current_session};
use crate::report::Report;

const CLONE_INTO_CGROUP: u64 = 1 << 33;
/// Where `struct clone_args` has the descriptor of the cgroup.
const CGROUP_OFFSET: u64 = 80;

program! {
    /// `(struct task_struct *child, unsigned long clone_flags)`
    fn task_alloc(arguments) {
        if arguments.get::<u64>(1) & CLONE_INTO_CGROUP == 0 {
            return true;
        }
        let Some(session) = current_session() else { return true };
        // In audit mode the fork itself is reported.
        if session.flags & Session::AUDIT != 0 || lies_in(named_cgroup(), session.cgroup) {
            return true;
        }
        if let Some(report) = Report::begin(kind::ESCAPE, &current_process(session)) {
            report.record().refusal = refusal::PLACE;
            report.add_path(part::CWD, Task::current().cwd());
            report.send(true);
        }
        false
    }
}

#[inline(always)]
fn named_cgroup() -> Dentry {
    let mut descriptor = 0u32;
    let address = Task::first_argument().wrapping_add(CGROUP_OFFSET);
    copy_from_user((&raw mut descriptor).cast(), size_of::<u32>() as u32, address);
    Task::current().two_descriptors(descriptor as usize)[0].dentry()
}

/// A cgroup's id is the inode number of its folder.
#[inline(always)]
fn lies_in(folder: Dentry, cgroup: u64) -> bool {
    struct Climb {
        folder: Dentry,
        cgroup: u64,
        found: u64,
    }
    impl Step for Climb {
        #[inline(always)]
        fn step(&mut self, _: u32) -> bool {
            if self.folder.inode().is_some_and(|inode| inode.id().inode == self.cgroup) {
                self.found = 1;
                return false;
            }
            let parent = self.folder.parent();
            let is_top = parent == self.folder;
            self.folder = parent;
            !is_top
        }
    }
    let mut climb = Climb { folder, cgroup, found: unknown_zero() };
    climb.repeat(1024);
    climb.found != 0
}
