//! Which session a task belongs to, and the life of its processes.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use guard_common::record::kind;
use guard_common::session::{Cell, Process, Session};

use crate::helpers::{Step, cgroup_at, unknown_zero};
use crate::kernel::{Cgroup, DirectTask, Task};
use crate::maps::{NOTES, PROCESSES, SESSIONS, TOKENS, cell, entry, set_cell};
use crate::report::Report;

/// Every hook on the machine starts here, so it costs the same for any number of sessions.
#[inline(always)]
pub fn current_session() -> Option<&'static Session> {
    let mut levels = cell(Cell::Levels);
    for _ in 0..size_of::<u64>() {
        if levels == 0 {
            break;
        }
        // The shallowest comes first, so a task that is not this deep is in no session.
        let cgroup = cgroup_at(levels & 0xff);
        if cgroup == 0 {
            break;
        }
        if let Some(session) = entry(SESSIONS.get_ptr_mut(cgroup)) {
            return Some(session);
        }
        levels >>= 8;
    }
    None
}

/// The id of the guarded cgroup that holds `task`, or zero.
#[inline(always)]
pub fn guarded_cgroup_of(task: Task) -> u64 {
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
    let mut climb = Climb { cgroup: task.cgroup(), found: unknown_zero() };
    climb.repeat(1024);
    climb.found
}

#[inline(always)]
pub fn current_tgid() -> u32 {
    (bpf_get_current_pid_tgid() >> 32) as u32
}

#[inline(always)]
pub fn current_tid() -> u32 {
    bpf_get_current_pid_tgid() as u32
}

/// A process that was there before the session has no rights of its own.
#[inline(always)]
pub fn current_process(session: &Session) -> Process {
    match entry(PROCESSES.get_ptr_mut(current_tgid())) {
        Some(process) if process.cgroup == session.cgroup => *process,
        _ => Process { cgroup: session.cgroup, ..Process::default() },
    }
}

program! {
    /// Run once by the controller's main thread, to tell the kernel programs who it is.
    fn introduce(_) {
        let task = Task::current();
        set_cell(Cell::ControllerThread, current_tid().into());
        set_cell(Cell::PidLevel, task.pid_level().into());
        set_cell(Cell::CgroupLevel, task.cgroup().level().into());
        true
    }
}

program! {
    /// `(struct task_struct *parent, struct task_struct *child)`
    fn sched_process_fork(arguments) {
        let Some(session) = current_session() else { return true };
        let child: DirectTask = arguments.get(1);
        if child.tid() != child.tgid() {
            return true;
        }
        let mut process = current_process(session);
        process.flags &= !Process::LEADS;
        let _ = PROCESSES.insert(child.tgid(), process, 0);
        // Another thread can change the cgroup that clone3 names after `task_alloc` has looked.
        if child.any().cgroup_set() != Task::current().cgroup_set()
            && guarded_cgroup_of(child.any()) != session.cgroup
            && let Some(report) = Report::begin(kind::ESCAPE, &process)
        {
            report.record().other_pid = child.visible_tid();
            report.send(true);
        }
        true
    }
}

program! {
    /// `(struct task_struct *task)`
    fn sched_process_exit(_) {
        if u64::from(current_tid()) == cell(Cell::ControllerThread) {
            set_cell(Cell::ControllerThread, 0);
        }
        let Some(session) = current_session() else { return true };
        let task = DirectTask::current();
        let _ = NOTES.remove(task.visible_tid());
        let _ = TOKENS.remove(current_tid());
        if Task::current().live_threads() != 0 {
            return true;
        }
        let process = current_process(session);
        // Several threads can see none left alive; only one of them removes the entry.
        if PROCESSES.remove(current_tgid()).is_ok()
            && process.flags & Process::LEADS != 0
            && let Some(report) = Report::begin(kind::EXIT, &process)
        {
            report.record().number = task.exit_code().into();
            report.send(false);
        }
        true
    }
}
