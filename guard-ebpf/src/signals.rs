//! Keeps signals and ptrace inside the session and its signal group.

use guard_common::record::{kind, part, refusal};
use guard_common::session::{Cell, Process, Session};

use crate::kernel::{Task, is_spare};
use crate::maps::{PROCESSES, cell, entry};
use crate::process::{current_process, current_session, current_tid};
use crate::report::Report;
use crate::strays::session_of;

const SIGCHLD: u32 = 17;
const SIGCONT: u32 = 18;
const SIGURG: u32 = 23;
const SIGWINCH: u32 = 28;
const PTRACE_MODE_ATTACH: u64 = 2;

program! {
    /// `(struct task_struct *target, struct kernel_siginfo *, int signal, const struct cred *)`
    fn task_kill(arguments) {
        let signal = arguments.get::<u64>(2) as u32;
        if signal == SIGURG {
            // The controller's test that this way of hooking can refuse at all.
            return cell(Cell::Probing) == 0 || u64::from(current_tid()) != cell(Cell::ControllerThread);
        }
        matches!(signal, 0 | SIGCHLD | SIGWINCH) || may_reach(arguments.get(0), signal)
    }
}

program! {
    /// `(struct task_struct *target, unsigned int mode)`
    fn ptrace_access_check(arguments) {
        arguments.get::<u64>(1) & PTRACE_MODE_ATTACH == 0 || may_reach(arguments.get(0), 0)
    }
}

/// `signal` is zero for ptrace.
#[inline(always)]
fn may_reach(target: Task, signal: u32) -> bool {
    let Some(session) = current_session() else { return true };
    let audit = session.flags & Session::AUDIT != 0;
    let theirs =
        entry(PROCESSES.get_ptr_mut(target.tgid())).map_or(Process::default(), |theirs| *theirs);
    if theirs.flags & Process::HELD != 0 && matches!(signal, 0 | SIGCONT) {
        return false;
    }
    let process = current_process(session);
    // A tool has its secrets in its memory.
    let is_tool = signal == 0 && theirs.tool != 0 && theirs.command != process.command;
    if !is_tool
        && session_of(target).is_some_and(|theirs| theirs.signal_group == session.signal_group)
    {
        return true;
    }
    if process.flags & Process::UNFENCED != 0 || audit && is_spare() {
        return true;
    }
    if let Some(report) = Report::begin(kind::SIGNAL, &process) {
        let record = report.record();
        record.refusal = if is_tool { refusal::SECRET } else { refusal::PLACE };
        record.number = signal.into();
        record.other_pid = target.visible_pid();
        report.add_path(part::CWD, Task::current().cwd());
        report.send(true);
    }
    audit
}
