//! Which session a task belongs to, and the life of its processes.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use guard_common::record::kind;
use guard_common::session::{Cell, Process, Session};

use crate::helpers::cgroup_at;
use crate::kernel::{DirectTask, Task, is_spare};
use crate::maps::{NOTES, PROCESSES, SESSIONS, STRAYS, TOKENS, cell, entry, set_cell};
use crate::report::Report;
use crate::strays::{follow, has_strays, session_left_by_current};

/// Every hook on the machine starts here, so it costs the same for any number of sessions.
#[inline(always)]
pub fn current_session() -> Option<&'static Session> {
    if let Some(session) = session_left_by_current() {
        return Some(session);
    }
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
        set_cell(Cell::UserNamespace, task.user_namespace());
        set_cell(Cell::NetworkNamespace, task.network_namespace());
        true
    }
}

program! {
    /// `(struct task_struct *parent, struct task_struct *child)`
    fn sched_process_fork(arguments) {
        let child: DirectTask = arguments.get(1);
        // An entry that was copied from an earlier controller can have outlived its process.
        if has_strays() && !is_spare() {
            let _ = STRAYS.remove(child.visible_tid());
        }
        let Some(session) = current_session() else { return true };
        if child.tid() != child.tgid() {
            return true;
        }
        let mut process = current_process(session);
        process.flags &= !Process::LEADS;
        let _ = PROCESSES.insert(child.tgid(), process, 0);
        // With `clone3` a child can begin in another cgroup.
        if child.any().cgroup_set() != Task::current().cgroup_set() || session_left_by_current().is_some() {
            follow(session, child.any(), child.any().cgroup());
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
        if has_strays() {
            let _ = STRAYS.remove(task.visible_pid());
        }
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
