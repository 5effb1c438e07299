//! Follows a session's processes when they leave its cgroup, as one does that asks systemd for a scope.

use guard_common::record::kind;
use guard_common::session::{Cell, Process, Session};

use crate::helpers::{Step, unknown_zero};
use crate::kernel::{Cgroup, Task};
use crate::maps::{SESSIONS, STRAYS, cell, entry, set_cell};
use crate::report::Report;

/// Whether any process has strayed since the programs were loaded. Until then nobody pays for a lookup.
#[inline(always)]
pub fn has_strays() -> bool {
    cell(Cell::HasStrays) != 0
}

/// The session from which the current process has strayed.
#[inline(always)]
pub fn session_left_by_current() -> Option<&'static mut Session> {
    /// The verifier checks it once.
    #[unsafe(no_mangle)]
    #[inline(never)]
    extern "C" fn cgroup_left_by_current() -> u64 {
        cgroup_left_by(Task::current())
    }
    if has_strays() { entry(SESSIONS.get_ptr_mut(cgroup_left_by_current())) } else { None }
}

#[inline(always)]
fn cgroup_left_by(task: Task) -> u64 {
    entry(STRAYS.get_ptr_mut(task.visible_pid())).map_or(0, |cgroup| *cgroup)
}

/// The session of any task. Descent counts for more than the present cgroup, which may be another session's.
#[inline(always)]
pub fn session_of(task: Task) -> Option<&'static mut Session> {
    entry(SESSIONS.get_ptr_mut(cgroup_left_by(task)))
        .or_else(|| entry(SESSIONS.get_ptr_mut(guarded_cgroup_around(task.cgroup()))))
}

/// The id of the guarded cgroup that is or holds `cgroup`, or zero.
#[inline(always)]
pub fn guarded_cgroup_around(cgroup: Cgroup) -> u64 {
    struct Climb {
        cgroup: Cgroup,
        found: u64,
    }
    impl Step for Climb {
        #[inline(always)]
        fn step(&mut self, _: u32) -> bool {
            let id = self.cgroup.id();
            if SESSIONS.get_ptr(id).is_some() {
                self.found = id;
                return false;
            }
            self.cgroup = self.cgroup.parent();
            id != 0
        }
    }
    let mut climb = Climb { cgroup, found: unknown_zero() };
    climb.repeat(1024);
    climb.found
}

/// Keeps `task` in the session if `cgroup` lies outside it. One for which there is no room is reported,
/// and the controller kills it.
#[inline(always)]
pub fn follow(session: &Session, task: Task, cgroup: Cgroup) {
    if guarded_cgroup_around(cgroup) == session.cgroup {
        return;
    }
    set_cell(Cell::HasStrays, 1);
    let pid = task.visible_pid();
    if STRAYS.insert(pid, session.cgroup, 0).is_err()
        && let Some(report) =
            Report::begin(kind::ESCAPE, &Process { cgroup: session.cgroup, ..Process::default() })
    {
        report.record().other_pid = pid;
        report.send(true);
    }
}

program! {
    /// `(struct cgroup *to, struct task_struct *task, bool)`. It runs before the move, while no fork can.
    fn cgroup_attach_task(arguments) {
        let task: Task = arguments.get(1);
        if let Some(session) = session_of(task) {
            follow(session, task, arguments.get(0));
        }
        true
    }
}
